import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { createClient } from "../../shared/client/index.ts";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { Project } from "../cli/project.ts";
import type { ModelBatch } from "../servers/batch-model.ts";
import { BUCKETS, DEPLOYMENT, IMAGE } from "./deployment.ts";
import { buildConfig, getDatasetUri, createRunHelpers } from "./runs.ts";
import { type Stack, startStack } from "./stack.ts";
import { readPlan, createFakeWorker } from "./fake-worker.ts";

let stack: Stack;
let runs: ReturnType<typeof createRunHelpers>;

beforeAll(async () => {
  stack = await startStack();
  stack.dataproc.runSpark = false;
  runs = createRunHelpers(stack);
  return stack.close;
});

function createProject(...args: Parameters<typeof buildConfig>) {
  const project = new Project(buildConfig(...args));
  Object.assign(project.env, stack.env);
  return project;
}

async function runJsonCommand(project: Project, code: number, ...args: string[]) {
  return JSON.parse((await project.expectExit(code, ...args, "--json")).stdout);
}

async function completeBatch(batch: ModelBatch, workIndices?: number[]) {
  const { objects } = stack.context;
  stack.dataproc.model.start(batch);
  await createFakeWorker(await readPlan(batch, objects), objects).finish(workIndices);
  stack.dataproc.model.end(batch);
}

describe("with a deployment", () => {
  it("sends the planned request, with code from outside the config's directory, and reads the dataset", async () => {
    const project = createProject("sent", { generator: "../generator.py:generate" });
    project.write("generator.py", readFileSync("examples/own-generator/tones.py"));
    project.write("configs/custom.conf", project.read("config.yaml"));
    const { run, ...request } = await runJsonCommand(project, 0, "plan", "configs/custom.conf");
    // A warning about the end of the runtime's support depends on today's date.
    expect(run.notes.filter((note) => !note.startsWith("Support for runtime"))).toEqual([]);

    stack.dataproc.runSpark = true;
    const { stdout } = await project.expectExit(0, "run", "configs/custom.conf");
    const batch = await runs.waitForBatch("sent");
    stack.dataproc.runSpark = false;
    expect(batch.request).toEqual(request);
    expect(stdout).toMatch(new RegExp(`Batch +${batch.id}\nConsole +https://.*${batch.id}`));
    expect(stdout).toMatch(/rootlast status sent\n.*rootlast cancel sent\n/s);

    expect((await project.expectExit(0, "wait", "sent")).stdout).toContain("Published sent");
    expect(await runJsonCommand(project, 0, "run", "configs/custom.conf")).toMatchObject({
      state: "published",
    });
    expect(runs.listBatches("sent")).toHaveLength(1);
    expect(await runJsonCommand(project, 0, "verify", getDatasetUri("sent"))).toMatchObject({
      records: 6,
    });
    expect(await runJsonCommand(project, 0, "show", `${getDatasetUri("sent")}/`)).toMatchObject({
      record_count: 6,
    });
    expect(await runJsonCommand(project, 0, "replay", "sent", "1")).toMatchObject({ samples: 2 });

    await expect.poll(() => runs.getRun("sent")?.owes).toBe(false);
    expect((await project.expectExit(0, "logs", "sent")).stdout).toContain("rootlast: 3 shards in");
    expect((await runJsonCommand(project, 0, "gc", "sent", "--delete")).bytes).toBeGreaterThan(0);
    expect(await runJsonCommand(project, 0, "gc", "sent")).toMatchObject({ objects: [] });
    await project.expectExit(0, "verify", getDatasetUri("sent"));
  });

  it("validates before uploading, and maps the deployment's rejection to the user's file and line", async () => {
    const listUploads = () => runs.listObjectUris(`gs://${BUCKETS.configs}/uploads/`);
    const before = await listUploads();
    const invalidProject = createProject("invalid", { generator: "./generator.py:nothing" });
    expect((await invalidProject.expectExit(2, "run")).stderr).toContain("nothing");
    expect(await listUploads()).toEqual(before);

    const image_uri = IMAGE.replace(/.{4}$/, "ffff");
    const executor = { name: "dataproc_serverless", dataproc: { image_uri } };
    const project = createProject("unqualified", { executor });
    const { error } = await runJsonCommand(project, 2, "run");
    expect(error.problems).toMatchObject([
      { file: project.path("config.yaml"), line: 4, path: "executor.dataproc.image_uri" },
    ]);
    expect(runs.getRun("unqualified")).toBeUndefined();

    const job = { pyspark: `gs://${BUCKETS.configs}/absent.py` };
    project.write("job.yaml", JSON.stringify({ run: { run_id: "absent" }, job }));
    expect((await project.expectExit(2, "run", "job.yaml")).stderr).toContain(
      "absent.py does not exist",
    );
  });

  it("cancels, resumes with new code, and shows a cost only once usage is known", async () => {
    const project = createProject("resumed");
    project.env.ROOTLAST_DEPLOYMENT = undefined;
    const flag = `--deployment=${stack.env.ROOTLAST_DEPLOYMENT}`;
    expect((await project.expectExit(0, "run", flag)).stdout).toContain(
      `rootlast cancel resumed ${flag}`,
    );
    expect((await project.expectExit(0, "status", "resumed", flag)).stdout).toMatch(
      /Cost +unknown/,
    );
    await project.expectExit(4, "wait", "resumed", "--timeout", "1s", flag);
    expect((await runs.waitForBatch("resumed")).state).toBe("PENDING");

    expect(await runJsonCommand(project, 0, "cancel", "resumed", "--wait", flag)).toMatchObject({
      state: "cancelled",
    });
    await project.expectExit(3, "run", flag);
    project.editGenerator();
    const withoutConfig = await project.expectExit(2, "resume", "resumed", "--new-code", flag);
    expect(withoutConfig.stderr).toContain("Add the config's path");
    expect((await project.expectExit(2, "resume", "resumed", ".", flag)).stderr).toContain(
      "--new-code",
    );

    const resumed = project.start(["resume", "resumed", ".", "--new-code", "--wait", flag]);
    await completeBatch(await runs.waitForBatch("resumed", 2));
    expect(await resumed.exited).toMatchObject({ code: 0 });
    await stack.runSweep();
    expect(runs.getRun("resumed")?.codes).toHaveLength(2);
    const listed = await project.expectExit(0, "list", "--state", "published", flag);
    expect(listed.stdout).toMatch(/resumed +published +serverless +3\/3 shards +<?\$/);
  });

  it("retries polling errors during a wait", async () => {
    const project = createProject("retried");
    const warnings: string[] = [];
    const client = createClient({
      home: project.path("home"),
      log: (_, text) => warnings.push(text),
    });
    await client.submit(project.directory, { overrides: { run: { seed: 3 } } });
    await completeBatch(await runs.waitForBatch("retried"));
    await runs.waitForTerminalState("retried");

    const { store } = stack.firestore;
    const get = store.get;
    store.get = () => {
      throw new Error("injected error");
    };
    const waitPromise = client.wait("retried");
    await expect.poll(() => warnings.length).toBeGreaterThan(0);
    store.get = get;
    expect(await waitPromise).toMatchObject({ state: "published", spec: { task: { seed: "3" } } });
    await client.close();
  });
});

it("runs on Dataproc with no deployment, alongside a local run with the same ID", async () => {
  const { project: name, region, service_account } = DEPLOYMENT;
  const staging_uri = `gs://${BUCKETS.staging}/direct`;
  const dataproc = { project: name, region, service_account, staging_uri, image_uri: IMAGE };
  const project = createProject("direct", { executor: { name: "dataproc_serverless", dataproc } });
  project.env.ROOTLAST_DEPLOYMENT = undefined;
  const { model } = stack.dataproc;
  await project.expectExit(0, "run", "--local");

  const submitted = await runJsonCommand(project, 0, "run");
  await completeBatch(model.find(submitted.batches[0].id)!, [0, 2]);
  const status = await project.expectExit(0, "status", "direct", "--json");
  expect(status.stderr).toContain("--local");
  const { batches, progress } = JSON.parse(status.stdout);
  expect([progress.missing, batches[1].work_count]).toEqual(["1", 1]);

  await completeBatch(model.find(batches[1].id)!);
  expect(await runJsonCommand(project, 0, "wait", "direct")).toMatchObject({
    root: `${getDatasetUri("direct")}/root.json`,
    owes: false,
  });
  expect(runs.getRun("direct")).toBeUndefined();
  expect((await runJsonCommand(project, 0, "verify", getDatasetUri("direct"))).uri).toBe(
    getDatasetUri("direct"),
  );
  expect((await runJsonCommand(project, 0, "status", "direct", "--local")).root).toContain(
    project.directory,
  );

  const firstPage = await runJsonCommand(project, 0, "list", "--limit", "1");
  const secondPage = await runJsonCommand(
    project,
    0,
    "list",
    "--limit",
    "1",
    "--after",
    firstPage.next,
  );
  const executors = [firstPage, secondPage].map((page) => page.runs[0].spec.executor.name);
  expect([...executors, secondPage.next]).toEqual(["dataproc_serverless", "local", null]);
});

it("plan rejects an image whose worker lacks plan version 2, and names the rebuild", async () => {
  const { objects } = stack.context;
  const content = await objects.read(getQualifiedImageUri(DEPLOYMENT.images_uri));
  const record = JSON.parse(Buffer.from(content!.bytes).toString());
  record.image = IMAGE.replace(/[\da-f]{64}$/, "9".repeat(64));
  record.description.contract_versions = [1];
  const recordUri = getQualifiedImageUri(DEPLOYMENT.images_uri, record.image);
  await objects.write(recordUri, Buffer.from(JSON.stringify(record)), null);
  const project = createProject("old-image");
  const setImage = ["--set", `executor.dataproc.image_uri=${record.image}`];
  expect((await project.expectExit(0, "validate", ...setImage)).output).toContain("rootlast plan");
  expect((await project.expectExit(2, "plan", ...setImage)).stderr).toMatch(
    /needs contract version 2[^]*Rebuild the image/,
  );
});
