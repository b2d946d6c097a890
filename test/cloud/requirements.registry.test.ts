// Builds images with the fakes of Cloud Build and Docker, which run the image's real scripts.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { installSpark } from "../../scripts/tools/cloud.ts";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { listObjects } from "../../shared/ports/object-operations.ts";
import { Project } from "../cli/project.ts";
import { INDEX_PASSWORD, startPrivateIndex } from "../cli/wheels.ts";
import { serveBuilds, serveRegistry } from "../servers/cloud-build.ts";
import { startGoogleApis } from "../servers/google-apis.ts";
import { BUCKETS, DEPLOYMENT } from "./deployment.ts";
import { buildConfig, createRunHelpers, getConfigUri } from "./runs.ts";
import { startStack } from "./stack.ts";

const WORKER = join(REPOSITORY, "worker");

async function startDeployment() {
  const [stack, apis] = await Promise.all([startStack(), startGoogleApis()]);
  const directory = mkdtempSync(join(tmpdir(), "rootlast-image-"));
  onTestFinished(async () => {
    for (const server of [stack, apis]) await server.close();
    rmSync(directory, { recursive: true });
  });
  stack.dataproc.runSpark = false;
  const venv = join(directory, "venv");
  // The Spark environment's Python has the same version as the image's.
  const env = { ...process.env, PATH: `${installSpark().bin}:${process.env.PATH}` };
  execFileSync("sh", [join(WORKER, "image/install.sh"), venv], { env });
  const push = serveRegistry(apis.routes, DEPLOYMENT);
  const builds = serveBuilds(apis.routes, DEPLOYMENT, {
    directory,
    env: () => ({ IMAGE_VENV: venv, IMAGE_WORKER: WORKER }),
    push,
  });
  const baseImage = push(`${DEPLOYMENT.image_repository}/worker:base`);
  return {
    stack,
    venv,
    builds,
    baseImage,
    env: { ...stack.env, GOOGLE_APIS_EMULATOR_HOST: apis.host },
  };
}

it("builds one image for a lock, which later runs and uploaded configs find", async () => {
  const { stack, venv, builds, baseImage, env } = await startDeployment();
  const { objects } = stack.context;
  const runs = createRunHelpers(stack);
  const index = await startPrivateIndex();
  index.publish("1.0", 1);
  const sections = { requirements: "./requirements.txt" };
  const project = new Project({ ...buildConfig("first", sections), generator: "narrowband" });
  Object.assign(project.env, env, { ROOTLAST_PYTHON: undefined });
  project.write("requirements.txt", `-r base.txt\n--extra-index-url ${index.url}\n`);
  project.write("base.txt", "private-library\ntomli-w\n");
  await project.expectExit(0, "image", "qualify", baseImage, "--default");

  /** Copies the project to the config bucket, without the credentials and with CRLF. */
  async function uploadProject(runId: string) {
    const config = JSON.stringify(buildConfig(runId, sections));
    for (const name of ["requirements.txt", "base.txt"]) {
      const text = project
        .read(name)
        .replace(/reader:.*@/, "")
        .replaceAll("\n", "\r\n");
      await objects.write(getConfigUri(`${runId}/${name}`), Buffer.from(text), null);
    }
    await objects.write(getConfigUri(`${runId}/config.conf`), Buffer.from(config), null);
    return getConfigUri(`${runId}/config.conf`);
  }
  const getImage = async (runId: string) =>
    (await runs.waitForBatch(runId)).request.batch.runtimeConfig.containerImage;

  const rejected = await project.expectExit(2, "run", await uploadProject("early"));
  expect(rejected.stderr).toContain("`rootlast image build CONFIG`");

  await project.expectExit(0, "plan", "config.yaml");
  await project.expectExit(0, "run", "config.yaml");
  const image = await getImage("first");
  expect(image).not.toBe(baseImage);
  expect(builds).toHaveLength(3);
  const script = "import tomli_w, private_library; print(private_library.EDITION)";
  expect(execFileSync(join(venv, "bin/python"), ["-c", script], { encoding: "utf8" })).toBe("1\n");

  index.publish("2.0", 2);
  await project.expectExit(0, "run", "config.yaml");
  await project.expectExit(0, "replay", "first", "0");
  await project.expectExit(0, "run", await uploadProject("uploaded"));
  expect(await getImage("uploaded")).toBe(image);
  expect(runs.getRun("uploaded").codes[0].lock.packages["private-library"]).toBe("1.0");
  expect((await project.expectExit(0, "image", "build", "config.yaml")).stdout).toBe(`${image}\n`);

  project.write("base.txt", "private-library>=2\n");
  expect((await project.expectExit(2, "run", "config.yaml")).stderr).toContain("--new-code");
  expect(builds).toHaveLength(3);

  const prefixes = Object.values(BUCKETS).map((bucket) => `gs://${bucket}/`);
  const stored = (await listObjects(objects, prefixes)).map(async ({ uri }) =>
    Buffer.from((await objects.read(uri))?.bytes ?? []).toString(),
  );
  expect(JSON.stringify([await Promise.all(stored), builds])).not.toContain(INDEX_PASSWORD);
}, 900_000);
