import { describe, expect, test } from "vitest";
import { formatProblem } from "../../shared/schema/problem.ts";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { IMAGE } from "../cloud/deployment.ts";
import { FAILURES } from "../servers/batch-model.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

const CANCEL = { action: "cancel", run_id: "a" };
const RESUME = { action: "resume", run_id: "a" };

async function createHalfFailedRun() {
  const harness = createHarness();
  harness.objects.put("gs://configs/gen.py", "one");
  harness.objects.put(
    "gs://configs/a.json",
    JSON.stringify(buildConfig("a", 4, { generator: "./gen.py:make" })),
  );
  await harness.sendRequest({ action: "run", config_uri: "gs://configs/a.json" });
  await harness.finishBatch([0, 1], FAILURES.imagePull);
  expect(harness.getRun().state).toBe("failed");
  return harness;
}

describe("cancel", () => {
  test("shows cancelling until Dataproc confirms, and late receipts publish nothing", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildConfig());
    await harness.sendRequest(CANCEL);
    await harness.runSweep();
    expect(harness.getRun().state).toBe("cancelling");
    await harness.finishBatch();
    expect(harness.getRun()).toMatchObject({ state: "cancelled", work: { done: 4 } });
    await harness.submitConfig(buildConfig());
    expect([harness.getRun().state, harness.objects.text("gs://datasets/a/root.json")]).toEqual([
      "cancelled",
      undefined,
    ]);
  });

  test("takes effect while the batch is being created", async () => {
    const harness = createHarness();
    const delayedContext = interceptPorts(harness.context, async ({ name, perform }) => {
      if (name === "batches.create") await harness.sendRequest(CANCEL);
      return perform();
    });
    await harness.sendRequest(
      { action: "run", config: buildConfig() },
      harness.clock.time,
      delayedContext,
    );
    expect([harness.getRun().state, harness.getLastBatch().state]).toEqual([
      "cancelling",
      "CANCELLING",
    ]);
  });

  test("is ignored if it was sent before the last resume", async () => {
    const harness = await createHalfFailedRun();
    const earlierTime = ++harness.clock.time;
    await harness.sendRequest(RESUME);
    await harness.sendRequest(CANCEL, earlierTime);
    expect(harness.getRun().state).toBe("running");
  });

  test("is rejected for a run that is published, or unknown", async () => {
    const harness = createHarness();
    expect((await harness.sendRequest(CANCEL)).problems[0]?.cause).toBe("there is no such run");
    await harness.submitConfig(buildConfig());
    await harness.finishBatch();
    expect((await harness.sendRequest(CANCEL)).problems[0]?.cause).toContain("too late");
    expect(harness.getRun().state).toBe("published");
  });
});

describe("resume", () => {
  test("may change the executor, but not the data", async () => {
    const harness = await createHalfFailedRun();
    const response = await harness.sendRequest({ ...RESUME, overrides: { run: { seed: 5 } } });
    expect(response.problems.map(formatProblem).join()).toMatch(
      /run\.seed: .* is "?0"?, not "?5"?/,
    );
    await harness.sendRequest({ ...RESUME, overrides: { executor: { dataproc: { ttl: "30m" } } } });
    expect(harness.getRun().spec.executor).toMatchObject({ ttl_s: 1800 });
    expect(await harness.listPlannedWork()).toEqual([2, 3]);
  });

  test("requires new_code for edited code, and the root records the code of each shard", async () => {
    const harness = await createHalfFailedRun();
    harness.objects.put("gs://configs/gen.py", "two");
    expect((await harness.sendRequest(RESUME)).problems[0]?.fix).toMatch(
      /rootlast resume a gs:\/\/configs\/\S+ --new-code/,
    );
    await harness.sendRequest({ ...RESUME, new_code: true });
    await harness.finishBatch();
    const { codes } = harness.objects.json("gs://datasets/a/root.json").metadata.rootlast;
    expect(codes).toMatchObject([{ work_ids: "0-1" }, { work_ids: "2-3" }]);
    expect(codes[0].code_sha256).not.toBe(codes[1].code_sha256);
  });

  test("uses the staged code when the user's file is deleted", async () => {
    const harness = await createHalfFailedRun();
    harness.objects.all.delete("gs://configs/gen.py");
    expect((await harness.sendRequest(RESUME)).problems).toEqual([]);
    expect(await harness.listPlannedWork()).toEqual([2, 3]);
  });

  test("keeps the run's image when the default image has changed", async () => {
    const harness = await createHalfFailedRun();
    const defaultImageUri = getQualifiedImageUri(harness.deployment.images_uri);
    const image = IMAGE.replace(/.$/, "0");
    harness.objects.put(
      defaultImageUri,
      JSON.stringify({ ...harness.objects.json(defaultImageUri), image }),
    );
    await harness.sendRequest(RESUME);
    expect(JSON.stringify(harness.getLastBatch().request)).toContain(IMAGE);
    await harness.finishBatch([], FAILURES.imagePull);
    await harness.sendRequest({ ...RESUME, new_code: true });
    expect(JSON.stringify(harness.getLastBatch().request)).toContain(image);
  });
});

describe("when the run documents are deleted, the same config", () => {
  test("adopts the finished work and the live batch", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildConfig());
    await harness.finishBatch([0, 1]);
    harness.deleteRunDocuments();
    await harness.submitConfig(buildConfig());
    expect(harness.model.batches).toHaveLength(2);
    await harness.finishBatch([2]);
    expect(await harness.listPlannedWork()).toEqual([3]);
  });

  test("adopts the published dataset, even if the staging area is deleted", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildConfig());
    await harness.finishBatch();
    harness.deleteRunDocuments();
    for (const uri of harness.objects.listUris("gs://staging/")) harness.objects.all.delete(uri);
    await harness.submitConfig(buildConfig());
    expect([
      harness.getRun().state,
      harness.getRun().work.done,
      harness.model.batches.length,
    ]).toEqual(["published", 4, 1]);
  });
});

test("a run whose output is deleted is reported as failed, and a resume regenerates it", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  await harness.finishBatch();
  for (const uri of harness.objects.listUris("gs://datasets/a/")) harness.objects.all.delete(uri);
  const expectedStatus = { state: "failed", root: null, work: { done: 0 } };
  expect(await readStatus("a", harness.context)).toMatchObject(expectedStatus);
  await harness.submitConfig(buildConfig());
  expect(harness.getRun()).toMatchObject(expectedStatus);
  await harness.sendRequest(RESUME);
  expect(await harness.listPlannedWork()).toEqual([0, 1, 2, 3]);
  await harness.finishBatch();
  expect(harness.getRun().state).toBe("published");
});

test("an annotation section that is added later starts its run once", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  await harness.finishBatch();
  for (let n = 0; n < 2; n++)
    await harness.submitConfig(buildConfig("a", 4, { annotation: { name: "captions" } }));
  expect(harness.getRun().follow_ups).toMatchObject([{ run_id: "a-captions", submitted: true }]);
  expect(harness.getRun("a-captions")).toMatchObject({ state: "running", parent_run_id: "a" });
  expect(harness.model.batches).toHaveLength(2);
});

test("a follow-up run that is rejected at submission records the reason on its parent run", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a-captions"));
  const firstBatch = harness.getLastBatch();
  await harness.submitConfig(buildConfig("a", 4, { annotation: { name: "captions" } }));
  harness.model.end(firstBatch, FAILURES.imagePull);
  await harness.finishBatch();
  expect(harness.getRun().follow_ups[0]?.refusal).toContain('the run ID "a-captions" belongs to');
  expect(harness.runEvents).toContainEqual(expect.objectContaining({ state: "rejected" }));
});

describe("with max_live_batches", () => {
  async function submitWithOneSlot(...runIds: string[]) {
    const harness = createHarness({ deployment: { max_live_batches: 1 } });
    for (const runId of runIds) await harness.submitConfig(buildConfig(runId));
    return harness;
  }

  test("runs start oldest first", async () => {
    const harness = await submitWithOneSlot("z", "m", "a");
    expect(harness.getRun("a")).toMatchObject({ state: "queued", slot: "wanted" });
    for (let n = 0; n < 3; n++) await harness.finishBatch();
    expect(harness.model.batches.map(({ id }) => id[0])).toEqual(["z", "m", "a"]);
  });

  test("a failing run or a corrupt run document blocks neither the sweep nor the queue", async () => {
    const harness = await submitWithOneSlot("first", "failing", "last");
    harness.documents.commit([{ path: "runs/corrupt", set: { owes: true } }]);
    const failingContext = interceptPorts(harness.context, async ({ name, args, perform }) => {
      if (name.startsWith("objects.") && args[0].includes("/failing-")) throw new Error("503");
      return perform();
    });
    await (await harness.createWorker()).finish();
    harness.model.end(harness.getLastBatch());
    for (let n = 0; n < 7; n++) await harness.runSweep(MINUTE_MS, failingContext);
    expect(["first", "failing", "last"].map((id) => harness.getRun(id).state)).toEqual([
      "published",
      "queued",
      "running",
    ]);
  });
});
