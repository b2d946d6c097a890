import { describe, expect, test } from "vitest";
import { readStatus } from "../../shared/services/query/status.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { FAILURES, CREATE_ERRORS } from "../servers/batch-model.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

async function startRun(shardCount = 4, sections = {}) {
  const harness = createHarness();
  expect((await harness.submitConfig(buildConfig("a", shardCount, sections))).problems).toEqual([]);
  return harness;
}

describe("a batch that ends with work missing", () => {
  test.each([undefined, FAILURES.noCause])(
    "is followed by a batch for only that work (%s)",
    async (failure) => {
      const harness = await startRun();
      await harness.finishBatch([0, 2], failure);
      expect(await harness.listPlannedWork()).toEqual([1, 3]);
      await harness.finishBatch();
      expect(harness.getRun()).toMatchObject({
        state: "published",
        work: { done: 4 },
        root: "gs://datasets/a/root.json",
      });
      expect(harness.getRun().batches.map(({ work_count }) => work_count)).toEqual([4, 2]);
    },
  );

  test("fails the run after 3 batches without progress", async () => {
    const harness = await startRun();
    for (let n = 0; n < 3; n++) await harness.finishBatch([], FAILURES.memory);
    expect(harness.model.batches).toHaveLength(3);
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      reason: expect.stringContaining("3 batches in a row"),
    });
    expect(harness.getRun().next_step).toContain("memory");
  });

  test("fails the run at max_batches, and a resume resets the count", async () => {
    const harness = await startRun(4, { retry: { max_batches: 2 } });
    await harness.finishBatch([0]);
    await harness.finishBatch([1]);
    expect(harness.getRun().reason).toContain("retry.max_batches");
    await harness.sendRequest({ action: "resume", run_id: "a" });
    await harness.finishBatch([2]);
    await harness.finishBatch([3]);
    expect(harness.getRun().state).toBe("published");
  });

  test("continues after its TTL only while it makes progress", async () => {
    const harness = await startRun();
    for (const workIndices of [[0], []]) {
      harness.clock.time += 24 * 60 * MINUTE_MS;
      expect(harness.model.listLiveBatches()[0]?.state).toBe("CANCELLING");
      await harness.finishBatch(workIndices);
    }
    expect(harness.model.batches).toHaveLength(2);
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      next_step: expect.stringContaining("ttl"),
    });
  });

  test("cancels the run if a user cancelled it in the console", async () => {
    const harness = await startRun();
    harness.model.cancel(harness.getLastBatch());
    await harness.finishBatch([0]);
    expect(harness.getRun()).toMatchObject({ state: "cancelled", work: { done: 1 } });
    expect(harness.model.batches).toHaveLength(1);
  });

  test("fails the run with the driver's error", async () => {
    const harness = await startRun();
    const error = { kind: "exception", message: "TypeError: no such setting", traceback: "line 9" };
    const endMarkerUri = `${harness.deployment.staging_uri}/receipts/${harness.getRun().run_key}/end-1.json`;
    harness.objects.put(endMarkerUri, JSON.stringify({ version: 1, error }));
    await harness.finishBatch([], FAILURES.program);
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      reason: expect.stringContaining("no such setting"),
    });
    expect(harness.model.batches).toHaveLength(1);
  });
});

describe("with no capacity", () => {
  test("a run backs off and reports the cause, without counting towards its retry limits", async () => {
    const harness = createHarness();
    harness.model.createErrors.push(CREATE_ERRORS.quota);
    await harness.submitConfig(buildConfig("a", 4, { retry: { max_batches: 1, shard_tries: 1 } }));
    expect(harness.getRun()).toMatchObject({ state: "queued", waiting: { cause: FAILURES.quota } });
    await harness.runSweep(29_000);
    expect(harness.model.batches).toHaveLength(0);
    await harness.runSweep(2000);
    harness.model.end(harness.getLastBatch(), FAILURES.stockout);
    await harness.runSweep(0);
    expect(Date.parse(harness.getRun().waiting!.next_try_at) - harness.clock.time).toBe(60_000);
    await harness.runSweep();
    await harness.finishBatch();
    expect(harness.getRun()).toMatchObject({ state: "published", waiting: null });
  });

  test("a run fails at its deadline, and its batch history is bounded", async () => {
    const harness = createHarness();
    harness.model.createErrors.push(...Array(100).fill(CREATE_ERRORS.subnetNotReady));
    await harness.submitConfig(buildConfig());
    const startTime = harness.clock.time;
    while (harness.getRun().state === "queued") await harness.runSweep();
    expect((harness.clock.time - startTime) / MINUTE_MS).toBe(6 * 60);
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      reason: expect.stringContaining("capacity_deadline"),
    });
    expect(harness.getRun().batches.length).toBeLessThanOrEqual(10);
  });
});

test.each(["apiDisabled", "actAs", "privateAccess"] as const)(
  "%s fails once, with a remedy",
  async (name) => {
    const harness = createHarness();
    harness.model.createErrors.push(CREATE_ERRORS[name]);
    await harness.submitConfig(buildConfig());
    await harness.runSweep(60 * MINUTE_MS);
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      owes: false,
      batches: [{ failure: { kind: "permanent" } }],
    });
    expect(harness.getRun().next_step).toContain(harness.getRun().batches[0]!.failure!.remedy);
    expect(harness.runEvents).toMatchObject([{ run_id: "a", state: "failed" }]);
  },
);

describe("a failing shard", () => {
  test("lets the other shards finish, then fails the run with its work ID", async () => {
    const harness = await startRun();
    await harness.failShard(1, 3);
    await harness.finishBatch([0], FAILURES.noCause);
    expect(await harness.listPlannedWork()).toEqual([2, 3]);
    await harness.finishBatch();
    expect(harness.getRun()).toMatchObject({
      state: "failed",
      reason: "Work ID 00000001 failed all 3 attempts at sample 1: ValueError: 1",
      next_step: expect.stringContaining("rootlast replay a 00000001"),
      work: { done: 3, failed: 1 },
      failures: [{ work_id: "00000001", traceback: "line 3", tries: 3 }],
    });
  });

  test("names the property to increase when it runs out of memory", async () => {
    const harness = await startRun(1);
    await harness.failShard(0, 3, { kind: "memory" });
    await harness.finishBatch([]);
    expect(harness.getRun().next_step).toContain("spark.executor.memoryOverhead");
  });

  test("stops the batch only when the first five shards have the same error signature", async () => {
    const harness = await startRun(100);
    for (const index of [0, 1, 2, 3]) await harness.failShard(index, 3);
    expect(harness.getRun().state).toBe("running");
    await harness.failShard(4, 3);
    expect([harness.getRun().state, harness.getLastBatch().state]).toEqual([
      "failed",
      "CANCELLING",
    ]);
    await harness.finishBatch([]);
    expect(harness.model.batches).toHaveLength(1);
  });

  test("does not stop the batch once another shard has succeeded", async () => {
    const harness = await startRun(100);
    await (await harness.createWorker()).finish([50]);
    await harness.runSweep(3 * MINUTE_MS);
    for (const index of [0, 1, 2, 3, 4, 5]) await harness.failShard(index, 3);
    await harness.runSweep();
    expect(harness.getRun()).toMatchObject({ state: "running", work: { done: 1, failed: 6 } });
    const status = await readStatus("a", harness.context);
    expect(status?.progress).toMatchObject({ missing: "0-49, 51-99", failing: "0-5" });
  });
});

test("a committed attempt that is corrupt or missing is invalidated and regenerated", async () => {
  const harness = await startRun();
  const { storeShard, finish } = await harness.createWorker();
  await finish();
  const [corruptObject, deletedObject] = [
    (await storeShard(1)).objects[0]!,
    (await storeShard(2)).objects[1]!,
  ];
  harness.objects.put(`gs://datasets/a/${corruptObject.path}`, "x".repeat(corruptObject.size));
  harness.objects.all.delete(`gs://datasets/a/${deletedObject.path}`);
  await harness.finishBatch([]);
  expect(await harness.listPlannedWork()).toEqual([1, 2]);
  await harness.finishBatch();
  expect(harness.getRun().state).toBe("published");
});

test("a job that fails is retried only if retry.shard_tries is set", async () => {
  for (const [retry, expectedBatchCount] of [
    [{}, 1],
    [{ shard_tries: 3 }, 3],
  ] as const) {
    const harness = createHarness();
    await harness.submitConfig({
      executor: { name: "dataproc_serverless" },
      run: { run_id: "a" },
      retry,
      job: { main_class: "a.B" },
    });
    while (harness.getRun().state === "running") {
      harness.model.end(harness.getLastBatch(), FAILURES.program);
      await harness.runSweep();
    }
    expect([harness.getRun().state, harness.model.batches.length]).toEqual([
      "failed",
      expectedBatchCount,
    ]);
  }
});

describe("cost", () => {
  test("is unknown until usage arrives, and counts failed batches", async () => {
    const harness = await startRun();
    harness.model.start(harness.getLastBatch());
    harness.clock.time += 60 * MINUTE_MS;
    harness.model.end(harness.getLastBatch(), FAILURES.imagePull);
    await harness.runSweep(0);
    expect(harness.getRun()).toMatchObject({ state: "failed", cost_usd: null, owes: true });
    await harness.runSweep();
    expect(harness.getRun().cost_usd).toBeCloseTo(12 * 0.06 + (1200 * 0.04) / 730);
    expect(harness.getRun().owes).toBe(false);
  });

  test("above max_cost_usd stops a live batch, and the run can be resumed", async () => {
    const harness = await startRun(4, { retry: { max_cost_usd: 0.5 } });
    harness.model.start(harness.getLastBatch());
    await harness.runSweep(30 * MINUTE_MS);
    expect(harness.getRun().state).toBe("running");
    await harness.runSweep(10 * MINUTE_MS);
    expect([harness.getRun().state, harness.getLastBatch().state]).toEqual([
      "failed",
      "CANCELLING",
    ]);
    await harness.finishBatch([0]);
    await harness.sendRequest({ action: "resume", run_id: "a" });
    await harness.finishBatch();
    expect(harness.getRun().state).toBe("published");
  });
});

test("a batch that outlives its published run is stopped", async () => {
  const harness = await startRun();
  harness.model.start(harness.getLastBatch());
  await (await harness.createWorker()).finish();
  await harness.runSweep(2 * MINUTE_MS);
  expect([harness.getRun().state, harness.getLastBatch().state]).toEqual(["published", "RUNNING"]);
  await harness.runSweep(3 * MINUTE_MS);
  expect(harness.getLastBatch().state).toBe("CANCELLING");
});

test("a denied root write fails the run with the error, and a resume publishes it", async () => {
  const harness = await startRun();
  await (await harness.createWorker()).finish();
  const deniedContext = interceptPorts(harness.context, async ({ name, args, perform }) => {
    if (name === "objects.write" && args[0].endsWith("/root.json"))
      throw new PermanentError("Permission denied.", "Grant it.");
    return perform();
  });
  await harness.runSweep(2 * MINUTE_MS, deniedContext);
  expect(harness.getRun()).toMatchObject({
    state: "failed",
    reason: "Permission denied.",
    root: null,
  });
  await harness.sendRequest({ action: "resume", run_id: "a" });
  expect([harness.getRun().state, harness.model.batches.length]).toEqual(["published", 1]);
});
