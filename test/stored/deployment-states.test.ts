// Each snapshot holds the Firestore documents, objects and Dataproc batches of one run, `a`, as
// commit 853e730 stored them in that state.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { listRuns } from "../../shared/services/query/list-runs.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { createHarness } from "../services/harness.ts";
import { FIXTURES_DIRECTORY } from "./archives.ts";

const SNAPSHOTS = JSON.parse(
  gunzipSync(readFileSync(join(FIXTURES_DIRECTORY, "deployment-states.json.gz"))).toString(),
);
const RESUME = { action: "resume", run_id: "a" };

function restoreDeployment(state: string) {
  const { time, documents, objects, batches } = structuredClone(SNAPSHOTS[state]);
  const harness = createHarness();
  harness.clock.time = time;
  harness.documents.commit(Object.entries<any>(documents).map(([path, set]) => ({ path, set })));
  for (const [uri, text] of Object.entries<string>(objects)) harness.objects.put(uri, text);
  // The test model of that commit called the location `place`.
  harness.model.batches.push(...batches.map((batch: any) => ({ ...batch, location: batch.place })));
  return harness;
}

async function expectPublished(harness: ReturnType<typeof createHarness>, batchCount: number) {
  expect(harness.getRun()).toMatchObject({ state: "published", work: { done: 4 } });
  expect(harness.getRun().codes).toHaveLength(1);
  expect(harness.model.batches).toHaveLength(batchCount);
  expect(await verifyDataset("gs://datasets/a", harness.context)).toMatchObject({
    ok: true,
    records: 4,
  });
}

test.each(Object.keys(SNAPSHOTS))(
  "a %s run opens, and its config attaches to it",
  async (state) => {
    const harness = restoreDeployment(state);
    const { run_key } = harness.getRun();
    expect(await readStatus("a", harness.context)).toMatchObject({ state, run_key });
    expect((await listRuns({}, harness.context)).runs).toMatchObject([{ run_id: "a", state }]);
    const response = await harness.sendRequest({
      action: "run",
      config_uri: "gs://configs/a.json",
    });
    expect(response.problems).toEqual([]);
    expect(harness.getRun().run_key).toBe(run_key);
    expect(harness.model.batches).toHaveLength(SNAPSHOTS[state].batches.length);
  },
);

test("a queued run starts after its capacity backoff", async () => {
  const harness = restoreDeployment("queued");
  await harness.runSweep();
  expect(await harness.listPlannedWork()).toEqual([0, 1, 2, 3]);
  await harness.finishBatch();
  await expectPublished(harness, 1);
});

test("a running run keeps its batch and is published", async () => {
  const harness = restoreDeployment("running");
  await harness.runSweep();
  await harness.finishBatch([2, 3]);
  await expectPublished(harness, 1);
});

test("a running run's batch can be cancelled", async () => {
  const harness = restoreDeployment("running");
  await harness.sendRequest({ action: "cancel", run_id: "a" });
  expect(harness.getLastBatch().state).toBe("CANCELLING");
});

test("a publishing run writes the root that it staged", async () => {
  const harness = restoreDeployment("publishing");
  const stagedUri = harness.objects
    .listUris("gs://staging/")
    .find((uri) => uri.includes("/roots/"))!;
  const stagedRoot = harness.objects.text(stagedUri);
  await harness.runSweep();
  await expectPublished(harness, 1);
  expect(harness.objects.text("gs://datasets/a/root.json")).toBe(stagedRoot);
});

test("a cancelling run is cancelled when its batch ends", async () => {
  const harness = restoreDeployment("cancelling");
  await harness.finishBatch([]);
  expect(harness.getRun()).toMatchObject({ state: "cancelled", work: { done: 2 } });
});

test.each([
  { state: "cancelled", missingWork: [2, 3], batchCount: 2 },
  { state: "failed", missingWork: [1], batchCount: 3 },
])("a $state run resumes with its missing shards", async ({ state, missingWork, batchCount }) => {
  const harness = restoreDeployment(state);
  expect((await harness.sendRequest(RESUME)).problems).toEqual([]);
  expect(await harness.listPlannedWork()).toEqual(missingWork);
  await harness.finishBatch();
  await expectPublished(harness, batchCount);
});

test("a succeeded job does not run again", async () => {
  const harness = restoreDeployment("succeeded");
  await harness.sendRequest(RESUME);
  await harness.runSweep();
  expect([harness.getRun().state, harness.model.batches.length]).toEqual(["succeeded", 1]);
});
