import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { getCacheDirectory } from "../../shared/adapters/local/cache-directory.ts";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import { Project } from "./project.ts";

const executor = { name: "dataproc_serverless" };

/**
 * Creates a project whose Cloud Storage always returns `statusCode`, or has no credentials if it is
 * undefined.
 */
async function createDeployedProject(statusCode?: number) {
  const project = new Project({ executor, storage: { path: "gs://datasets/set" } });
  project.write("deployment.json", JSON.stringify(DEPLOYMENT));
  project.env.ROOTLAST_DEPLOYMENT = project.path("deployment.json");
  if (statusCode === undefined) {
    Object.assign(project.env, {
      GOOGLE_APPLICATION_CREDENTIALS: undefined,
      STORAGE_EMULATOR_HOST: undefined,
      CLOUDSDK_CONFIG: project.directory,
      HOME: project.directory,
      ROOTLAST_CACHE: getCacheDirectory(),
    });
    return project;
  }
  const server = createServer((_, response) => {
    response.writeHead(statusCode, { "content-type": "application/json" });
    response.end(JSON.stringify({ error: { code: statusCode, message: "Injected error." } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  project.env.STORAGE_EMULATOR_HOST = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return project;
}

it("rejects a config whose default image or job file does not exist", async () => {
  const project = await createDeployedProject(404);
  expect((await project.expectExit(2, "plan")).stderr).toContain("no default image");

  const job = { executor, run: { run_id: "job" }, job: { pyspark: "gs://configs/job.py" } };
  project.write("config.yaml", JSON.stringify(job));
  const { output } = await project.expectExit(2, "plan");
  expect(output).toContain("job.py does not exist");
  expect(output).not.toMatch(/not looked up|could not be read/);
});

it.each([undefined, 401, 403, 503])(
  "still plans when Cloud Storage is inaccessible (%s)",
  async (statusCode) => {
    const { stdout } = await (await createDeployedProject(statusCode)).expectExit(0, "plan");
    expect(stdout).toMatch(/Google Cloud could not be read[^]*a placeholder is used/);
  },
);
