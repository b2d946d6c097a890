import { describe, expect, test } from "vitest";
import { createDirectEnvironment } from "../../shared/app/environments.ts";
import {
  computeRunKey,
  createBatchRef,
  getOwnerId,
  parseBatchRunKey,
} from "../../shared/domain/run/identity.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

const JOB = { job: { pyspark: "file:///opt/job.py" }, run: { run_id: "a" } };

/** Two deployments that share Dataproc and Cloud Storage, each with its own database. */
function createDeployments() {
  const dev = createHarness();
  const prod = createHarness({ deployment: { prefix: "prod", staging_uri: "gs://staging/prod" } });
  Object.assign(prod.context, { batches: dev.context.batches, objects: dev.context.objects });
  return { dev, prod, model: dev.model };
}

describe("two deployments in one project", () => {
  test("each run the same job", async () => {
    const { dev, prod, model } = createDeployments();
    await dev.submitConfig(JOB);
    model.end(dev.getLastBatch());
    await dev.runSweep();
    await prod.submitConfig(JOB);
    expect([dev.getRun().state, prod.getRun().state]).toEqual(["succeeded", "running"]);
    expect(model.batches.map(({ state }) => state)).toEqual(["SUCCEEDED", "PENDING"]);
    expect(new Set(model.batches.map(({ request }) => request.requestId)).size).toBe(2);
  });

  test("cancel only their own batch", async () => {
    const { dev, prod, model } = createDeployments();
    await dev.submitConfig(JOB);
    await prod.submitConfig(JOB);
    await prod.sendRequest({ action: "cancel", run_id: "a" });
    expect(model.batches.map(({ state }) => state)).toEqual(["PENDING", "CANCELLING"]);
  });

  test("do not adopt each other's batch through a shared output", async () => {
    const { dev, prod, model } = createDeployments();
    await dev.submitConfig(buildConfig());
    const { problems } = await prod.submitConfig(buildConfig());
    expect(problems).toMatchObject([{ cause: expect.stringContaining(dev.getLastBatch().id) }]);
    expect(prod.getRun()).toBeUndefined();

    await dev.sendRequest({ action: "cancel", run_id: "a" });
    model.end(dev.getLastBatch());
    expect((await prod.submitConfig(buildConfig())).problems).toEqual([]);
    expect(prod.getRun().batches).toMatchObject([{ number: 2, id: model.batches[1]!.id }]);
  });
});

test("without a deployment, the staging URI determines the owner", async () => {
  const harness = createHarness();
  await harness.submitConfig(JOB);
  const getDirectOwner = (stateDirectory: string, staging_uri: string) =>
    getOwnerId({ ...harness.getRun().spec, staging_uri }, createDirectEnvironment(stateDirectory));
  expect(getDirectOwner("/a", "gs://one")).toBe(getDirectOwner("/b", "gs://one"));
  expect(getDirectOwner("/a", "gs://one")).not.toBe(getDirectOwner("/a", "gs://two"));
});

test("the longest batch ID has 63 characters, and maps back to its run key", () => {
  const runKey = computeRunKey("x".repeat(200), "{}");
  const { id } = createBatchRef(
    runKey,
    999_999,
    { name: "local", parallelism: null },
    "1".repeat(32),
  );
  expect(id).toHaveLength(63);
  expect(parseBatchRunKey(id)).toBe(runKey);
});

test("an audit-log hint with the batch ID reconciles its run", async () => {
  const harness = createHarness();
  await harness.submitConfig(JOB);
  harness.model.end(harness.getLastBatch());
  await handleEvent(
    { type: "batch", id: "hint", batchId: harness.getLastBatch().id },
    harness.context,
  );
  expect(harness.getRun().state).toBe("succeeded");
});

test("a run stored without owner_id keeps its live batch, and can cancel it", async () => {
  const harness = createHarness();
  await harness.submitConfig(JOB);
  const { owner_id: _, ...batch } = harness.getRun().batches[0]!;
  const id = `${harness.getRun().run_key}-1`;
  const request = { ...harness.getLastBatch().request, batchId: id, requestId: "old" } as any;
  harness.model.batches.length = 0;
  harness.model.create({ ...request, batch: { ...request.batch, labels: {} } });
  harness.documents.commit([
    { path: "runs/a", set: { ...harness.getRun(), batches: [{ ...batch, id }] } },
  ]);
  await harness.runSweep(5 * MINUTE_MS);
  await harness.sendRequest({ action: "cancel", run_id: "a" });
  expect(harness.model.batches).toMatchObject([{ id, state: "CANCELLING" }]);
});
