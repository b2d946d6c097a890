import { setImmediate } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { reconcileRun } from "../../shared/services/execute/reconcile.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import { discardRun } from "../../shared/services/maintain/discard.ts";
import { listRuns } from "../../shared/services/query/list-runs.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { FAILURES, CREATE_ERRORS } from "../servers/batch-model.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

const RESUME = { action: "resume", run_id: "a" };

function buildJobConfig(dataproc = {}) {
  const executor = { name: "dataproc_serverless", dataproc };
  return { executor, run: { run_id: "a" }, job: { main_class: "a.B" } };
}

describe("a job does not run a second time", () => {
  test("when a resume follows a cancel that did not stop its batch", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildJobConfig());
    const ignoreCancelContext = interceptPorts(harness.context, async ({ name, perform }) =>
      name === "batches.cancel" ? undefined : perform(),
    );
    await harness.sendRequest(
      { action: "cancel", run_id: "a" },
      ++harness.clock.time,
      ignoreCancelContext,
    );
    harness.model.end(harness.getLastBatch());
    await harness.sendRequest(RESUME);
    expect([harness.getRun().state, harness.model.batches.length]).toEqual(["succeeded", 1]);
  });

  test.each([
    ["had failed", {}, FAILURES.program],
    ["was deleted", { delete_batch: true }, undefined],
  ])(
    "without a resume, when its documents are deleted and its batch %s",
    async (_, dataproc, failure) => {
      const harness = createHarness();
      await harness.submitConfig(buildJobConfig(dataproc));
      harness.model.start(harness.getLastBatch());
      harness.model.end(harness.getLastBatch(), failure);
      await harness.runSweep();
      harness.deleteRunDocuments();
      await harness.submitConfig(buildJobConfig(dataproc));
      for (let n = 0; n < 5; n++) await harness.runSweep();
      expect([harness.getRun().state, harness.model.batches.length]).toEqual(["failed", 1]);
      await harness.sendRequest(RESUME);
      expect(harness.model.batches).toHaveLength(2);
    },
  );
});

describe("when the run documents are deleted", () => {
  test.each([
    ["published", buildConfig()],
    ["succeeded", buildJobConfig()],
  ])(
    "a batch that is still being created is not duplicated, and the run ends %s",
    async (state, config) => {
      const harness = createHarness();
      const delayedContext = interceptPorts(harness.context, async ({ name, perform }) => {
        if (name !== "batches.create") return perform();
        harness.deleteRunDocuments();
        await harness.submitConfig(config);
        return perform();
      });
      await harness.sendRequest({ action: "run", config }, ++harness.clock.time, delayedContext);
      if (state === "published") await (await harness.createWorker()).finish();
      harness.model.end(harness.getLastBatch());
      await harness.runSweep();
      expect([harness.getRun().state, harness.model.batches.length]).toEqual([state, 1]);
    },
  );

  test.each([[[0]], [undefined]])("the cost is null, not zero", async (workIndices) => {
    const harness = createHarness();
    await harness.submitConfig(buildConfig());
    await harness.finishBatch(workIndices, FAILURES.imagePull);
    if (!workIndices)
      for (const uri of harness.objects.listUris("gs://staging/")) harness.objects.all.delete(uri);
    harness.deleteRunDocuments();
    await harness.submitConfig(buildConfig());
    if (workIndices) await harness.finishBatch();
    await harness.runSweep();
    expect(harness.getRun()).toMatchObject({ state: "published", cost_usd: null });
  });
});

test("the capacity deadline applies again after a resume", async () => {
  const harness = createHarness();
  harness.model.createErrors.push(...Array(500).fill(CREATE_ERRORS.subnetNotReady));
  await harness.submitConfig(buildConfig());
  for (const _ of [1, 2]) {
    for (let n = 0; n < 26; n++) await harness.runSweep(15 * MINUTE_MS);
    expect(harness.getRun().reason).toContain("capacity_deadline");
    await harness.sendRequest(RESUME);
  }
});

test("after 79 resumes the batch history is bounded, and the cost includes every batch", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  await harness.finishBatch([], FAILURES.imagePull);
  const batchCostUsd = harness.getRun().cost_usd!;
  for (let n = 1; n < 80; n++) {
    await harness.sendRequest(RESUME);
    await harness.finishBatch([], FAILURES.imagePull);
  }
  expect(harness.getRun().batches.length).toBeLessThanOrEqual(50);
  expect(harness.getRun().cost_usd).toBeCloseTo(80 * batchCostUsd);
});

test("a delayed listing does not invalidate receipts from code added by a concurrent resume", async () => {
  const harness = createHarness();
  harness.objects.put("gs://configs/gen.py", "one");
  const text = JSON.stringify(buildConfig("a", 4, { generator: "./gen.py:make" }));
  harness.objects.put("gs://configs/a.json", text);
  await harness.sendRequest({ action: "run", config_uri: "gs://configs/a.json" });
  harness.model.end(harness.getLastBatch(), FAILURES.imagePull);
  const delayedContext = interceptPorts(harness.context, async ({ name, perform }) => {
    if (name === "objects.list" && harness.model.batches.length === 1) {
      await harness.runSweep();
      harness.objects.put("gs://configs/gen.py", "two");
      await harness.sendRequest({ ...RESUME, new_code: true });
      await (await harness.createWorker()).finish();
    }
    return perform();
  });
  await reconcileRun("a", delayedContext);
  await harness.finishBatch([]);
  expect([harness.getRun().state, harness.model.batches.length]).toEqual(["published", 2]);
});

test.each(["first", "last"])(
  "a delayed receipt that is %s in a shared commit does not invalidate one from newer code",
  async (position) => {
    const harness = createHarness();
    harness.objects.put("gs://configs/gen.py", "one");
    const text = JSON.stringify(buildConfig("a", 4, { generator: "./gen.py:make" }));
    harness.objects.put("gs://configs/a.json", text);
    await harness.sendRequest({ action: "run", config_uri: "gs://configs/a.json" });
    const releases: (() => void)[] = [];
    const delayedContext = interceptPorts(harness.context, async ({ name, perform }) => {
      const result = await perform();
      if (name === "objects.read") await new Promise<void>((resolve) => releases.push(resolve));
      return result;
    });
    const deliveries: Promise<string>[] = [];
    async function deliverReceipt(index: number) {
      const { storeShard, storeReceipt } = await harness.createWorker();
      const uri = await storeReceipt(await storeShard(index));
      deliveries.push(handleEvent({ type: "receipt", id: uri, uri }, delayedContext));
      await setImmediate();
    }

    await deliverReceipt(0);
    harness.model.end(harness.getLastBatch(), FAILURES.imagePull);
    await harness.runSweep();
    harness.objects.put("gs://configs/gen.py", "two");
    await harness.sendRequest({ ...RESUME, new_code: true });
    await deliverReceipt(1);
    for (const release of position === "first" ? releases : releases.toReversed()) release();

    expect(await Promise.all(deliveries)).toEqual(["ack", "ack"]);
    expect(harness.getRun().codes).toHaveLength(2);
    expect(harness.documents.query({ collection: "bad_receipts" })).toEqual([]);
  },
);

test("two runs cannot both acquire the last slot", async () => {
  const harness = createHarness({ deployment: { max_live_batches: 1 } });
  await harness.submitConfig(buildConfig("a"));
  await harness.finishBatch([], FAILURES.imagePull);
  const delayedContext = interceptPorts(harness.context, async ({ name, args, perform }) => {
    if (name === "objects.write" && args[0].includes("/plans/")) await harness.sendRequest(RESUME);
    return perform();
  });
  await harness.sendRequest(
    { action: "run", config: buildConfig("b") },
    ++harness.clock.time,
    delayedContext,
  );
  expect([harness.getRun("a").state, harness.getRun("b").state]).toEqual(["running", "queued"]);
});

test("batches whose shards are deleted later do not count as batches without progress", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a", 5));
  for (const index of [0, 1, 2, 3]) await harness.finishBatch([index]);
  for (const uri of harness.objects.listUris("gs://datasets/a/objects/"))
    harness.objects.all.delete(uri);
  await harness.finishBatch();
  expect([harness.getRun().state, await harness.listPlannedWork()]).toEqual([
    "running",
    [0, 1, 2, 3],
  ]);
});

test("a request with a stored response is acknowledged even if a pending action fails permanently", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  const deniedContext = interceptPorts(harness.context, async ({ name, perform }) => {
    if (name === "batches.cancel") throw new PermanentError("403", "Request the permission.");
    return perform();
  });
  const data = Buffer.from(JSON.stringify({ action: "cancel", run_id: "a" }));
  const result = await handleEvent(
    { type: "request", id: "c", data, sentAt: harness.clock.time },
    deniedContext,
  );
  expect([result, harness.getRun().state]).toEqual(["ack", "cancelling"]);
  expect(harness.logs.at(-1)).toMatchObject({
    severity: "ERROR",
    message: "403 Request the permission.",
  });
});

describe("the follow-up run", () => {
  const buildAnnotatedConfig = (name: string, sections = {}) =>
    buildConfig("a", 4, { annotation: { name }, ...sections });

  test("uses the settings from the config of a resume", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildAnnotatedConfig("captions"));
    await harness.finishBatch([], FAILURES.imagePull);
    const executor = { name: "dataproc_serverless", dataproc: { max_executors: 7 } };
    await harness.sendRequest({
      ...RESUME,
      config: buildAnnotatedConfig("captions", { executor }),
    });
    await harness.finishBatch();
    expect(harness.getRun("a-captions").spec.executor).toMatchObject({ max_executors: 7 });
  });

  test("comes from the newest config, and is removed if that config has none", async () => {
    const harness = createHarness();
    const earlierTime = harness.clock.time;
    await harness.submitConfig(buildAnnotatedConfig("new"));
    await harness.sendRequest({ action: "run", config: buildAnnotatedConfig("old") }, earlierTime);
    expect(harness.getRun().follow_ups).toMatchObject([{ run_id: "a-new" }]);
    await harness.submitConfig(buildConfig());
    await harness.finishBatch();
    expect(harness.model.batches).toHaveLength(1);
  });

  test("of a published run is not overwritten by a concurrent submission", async () => {
    const harness = createHarness();
    await harness.submitConfig(buildConfig());
    await harness.finishBatch();
    const delayedContext = interceptPorts(harness.context, async ({ name, args, perform }) => {
      const result = await perform();
      if (name === "documents.commit" && args[0][0].path === "answers/request-2") {
        await harness.submitConfig(buildAnnotatedConfig("two"));
      }
      return result;
    });
    await harness.sendRequest(
      { action: "run", config: buildAnnotatedConfig("one") },
      ++harness.clock.time,
      delayedContext,
    );
    expect([harness.getRun("a-one")?.state, harness.getRun("a-two")?.state]).toEqual([
      "running",
      "running",
    ]);
  });
});

test("status and list return every run when storage access is denied", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a"));
  await harness.finishBatch();
  await harness.submitConfig(buildConfig("b"));
  const deniedContext = interceptPorts(harness.context, async ({ name, perform }) => {
    if (name.startsWith("objects.")) throw new PermanentError("403", "Request the permission.");
    return perform();
  });
  const firstPage = await listRuns({ limit: 1 }, deniedContext);
  const secondPage = await listRuns({ limit: 1, after: firstPage.next! }, deniedContext);
  expect([...firstPage.runs, ...secondPage.runs].map(({ state }) => state)).toEqual([
    "running",
    "published",
  ]);
  expect((await readStatus("a", deniedContext))?.notes.join()).toContain("403");
});

test("`--fresh` in a copy of a project does not delete the original's files", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  await harness.finishBatch();
  const { spec, codes } = harness.getRun();
  const originalUris = harness.objects.listUris("gs://");
  const output = { ...spec.output!, uri: "gs://datasets/copy" };
  const copy = { ...spec, output, staging_uri: "gs://staging/copy" };
  await discardRun({ spec: copy, code: codes[0]! }, harness.context, async () => harness.context);
  expect([harness.getRun(), harness.objects.listUris("gs://")]).toEqual([undefined, originalUris]);
});
