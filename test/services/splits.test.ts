import { expect, test } from "vitest";
import { buildConfig, createHarness } from "./harness.ts";

function buildSplitsConfig(sections = {}) {
  const run = { run_id: "a", splits: { train: 2, test: 1 }, shard_size: 1 };
  return buildConfig("a", 0, { run, ...sections });
}

async function finishLiveBatches(harness: ReturnType<typeof createHarness>) {
  for (const batch of harness.model.batches.filter(({ state }) => state === "PENDING")) {
    harness.model.start(batch);
    await (await harness.createWorker(batch)).finish();
    harness.model.end(batch);
  }
  await harness.runSweep();
}

test("a group takes no batch slot, and publishes its end event after every split", async () => {
  const harness = createHarness({ deployment: { max_live_batches: 1 } });
  await harness.submitConfig(buildSplitsConfig());
  expect(harness.getRun()).toMatchObject({ state: "running", slot: null, work: { total: 3 } });
  for (let round = 0; round < 3; round++) await finishLiveBatches(harness);

  expect(harness.model.batches).toHaveLength(2);
  const events = harness.runEvents.map(({ run_id, state }) => `${run_id} ${state}`);
  expect(events).toEqual(["a-train published", "a-test published", "a published"]);
});

test("cancel and resume apply to the splits and to their annotations", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildSplitsConfig({ annotation: { name: "captions" } }));
  await harness.finishBatch();
  const listStates = () =>
    ["a", "a-train", "a-test", "a-test-captions"].map((runId) => harness.getRun(runId).state);
  expect(listStates()).toEqual(["running", "running", "published", "running"]);

  await harness.sendRequest({ action: "cancel", run_id: "a" });
  for (const batch of harness.model.batches) {
    if (batch.state === "CANCELLING") harness.model.end(batch);
  }
  await harness.runSweep();
  expect(listStates()).toEqual(["cancelled", "cancelled", "published", "cancelled"]);
  expect(harness.getRun().next_step).toMatch(/rootlast resume a$/);

  await harness.sendRequest({ action: "resume", run_id: "a" });
  expect(listStates()).toEqual(["running", "running", "published", "running"]);
});

test("the splits' cost caps add up to at most retry.max_cost_usd", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildSplitsConfig({ retry: { max_cost_usd: 12 } }));
  const getCap = (runId: string) => harness.getRun(runId).spec.retry.max_cost_usd!;
  expect(getCap("a-train")).toBeCloseTo(7);
  expect(getCap("a-test")).toBeCloseTo(5);
  expect(getCap("a-train") + getCap("a-test")).toBeLessThanOrEqual(12);
});
