import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { createDeploymentContext } from "../../shared/app/deployment-context.ts";
import { serveRegistry } from "../servers/cloud-build.ts";
import { startFirestore } from "../servers/firestore.ts";
import { startGoogleApis } from "../servers/google-apis.ts";
import { startStorage } from "../servers/storage.ts";
import { BUCKETS, DEPLOYMENT } from "./deployment.ts";

/** Starts the fake services that `rootlast image` and `rootlast doctor` call. */
export async function startAdminEnvironment() {
  const directory = mkdtempSync(join(tmpdir(), "rootlast-admin-"));
  const servers = await Promise.all([startStorage(), startFirestore(), startGoogleApis()]);
  const [storage, firestore, apis] = servers;
  await Promise.all(Object.values(BUCKETS).map(storage.createBucket));
  Object.assign(process.env, {
    STORAGE_EMULATOR_HOST: storage.url,
    FIRESTORE_EMULATOR_HOST: firestore.host,
    GOOGLE_APIS_EMULATOR_HOST: apis.host,
    ROOTLAST_DEPLOYMENT: join(directory, "deployment.json"),
  });
  writeFileSync(process.env.ROOTLAST_DEPLOYMENT, JSON.stringify(DEPLOYMENT));

  return {
    directory,
    apis,
    pushImage: serveRegistry(apis.routes, DEPLOYMENT),
    context: createDeploymentContext(DEPLOYMENT, () => {}),
    runCli: (args, env = {}) =>
      new Promise((resolve) => {
        const options = { cwd: directory, env: { ...process.env, ...env } };
        const cliPath = join(REPOSITORY, "bin/rootlast.js");
        execFile(process.execPath, [cliPath, ...args], options, (error, stdout, stderr) =>
          resolve({ code: error?.code ?? 0, stdout, stderr }),
        );
      }),
    async close() {
      for (const server of servers) await server.close();
      rmSync(directory, { recursive: true });
    },
  };
}
