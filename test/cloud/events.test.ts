// Duplicate, reordered, lost and invalid events. These tests use a fake worker instead of Spark.
import { afterAll, afterEach, beforeEach, describe, expect, it } from "vitest";
import { MAX_RECEIPT_BYTES } from "../../shared/schema/receipt.ts";
import type { ModelBatch } from "../servers/batch-model.ts";
import { parsePushData, type Push } from "../servers/pubsub.ts";
import { buildConfig, getConfigUri, getDatasetUri, createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";
import { readPlan, createFakeWorker } from "./fake-worker.ts";

const stack = await startStack({ deployment: { max_live_batches: 3 } });
const { bridges, dataproc, firestore, context } = stack;
const {
  getRun,
  listBatches,
  waitForBatch,
  uploadConfig,
  waitForTerminalState,
  listRunEvents,
  listObjectUris,
  printLogsOnFailure,
} = createRunHelpers(stack);
dataproc.runSpark = false;
afterAll(stack.close);
beforeEach(printLogsOnFailure);
afterEach(() => {
  for (const bridge of Object.values(bridges)) {
    bridge.resume();
    expect(bridge.deadLetters).toEqual([]);
  }
});

const createWorker = async (modelBatch: ModelBatch) =>
  createFakeWorker(await readPlan(modelBatch, context.objects), context.objects);

async function completeBatch(modelBatch: ModelBatch) {
  const worker = await createWorker(modelBatch);
  dataproc.model.start(modelBatch);
  await worker.finish();
  dataproc.model.end(modelBatch);
}

async function expectPublishedByOneBatch(runId: string) {
  await completeBatch(await waitForBatch(runId));
  expect(await waitForTerminalState(runId)).toMatchObject({
    state: "published",
    work: { done: 3 },
  });
  expect(listBatches(runId)).toHaveLength(1);
}

const getObjectUri = ({ message }: Push) =>
  `gs://${message.attributes?.bucketId}/${message.attributes?.objectId}`;

async function waitForAcks(name: "on-config" | "on-receipt", uris: string[]) {
  await expect
    .poll(() => bridges[name].acknowledged.map(getObjectUri))
    .toEqual(expect.arrayContaining(uris));
}

async function waitForBufferedPushes(bufferedPushes: Push[], uri: string, count = 1) {
  const filterPushes = () => bufferedPushes.filter((push) => getObjectUri(push) === uri);
  await expect.poll(filterPushes).toHaveLength(count);
  return filterPushes();
}

const listDocuments = (collection: string) =>
  firestore.store.query({ collection }).map(({ fields }) => fields);

describe("a config", () => {
  it("creates one run and one batch for five concurrent deliveries of its event", async () => {
    const bufferedPushes = bridges["on-config"].pause();
    await uploadConfig("five");
    const [push] = await waitForBufferedPushes(bufferedPushes, getConfigUri("five.yaml"));
    await Promise.all(Array.from({ length: 5 }, () => bridges["on-config"].deliver(push!)));
    expect(listDocuments("runs").map(({ run_id }) => run_id)).toEqual(["five"]);
    expect(await stack.readText(getConfigUri("five.yaml.answer.txt"))).toContain("five");
    await expectPublishedByOneBatch("five");
    expect(getRun("five")?.batches).toHaveLength(1);
  });

  it("adopts the batch whose create response was lost", async () => {
    dataproc.dropCreateResponses(1);
    await uploadConfig("lost-response");
    await expect.poll(() => getRun("lost-response")?.batches[0]?.state).toBe("pending");
    await expectPublishedByOneBatch("lost-response");
    expect(getRun("lost-response")?.batches).toHaveLength(1);
  });

  it("uses the newer of two versions that arrive in reverse order", async () => {
    const uri = getConfigUri("reversed.yaml");
    const bufferedPushes = bridges["on-config"].pause();
    await uploadConfig("reversed", { run: { seed: 1 } });
    await waitForBufferedPushes(bufferedPushes, uri);
    await uploadConfig("reversed", { run: { seed: 2 } });
    const [older, newer] = await waitForBufferedPushes(bufferedPushes, uri, 2);
    bridges["on-config"].resume();

    await bridges["on-config"].deliver(newer!);
    const response = await stack.readText(`${uri}.answer.txt`);
    expect(response).toContain(newer!.message.attributes!.objectGeneration);
    for (const push of [older!, newer!, older!]) await bridges["on-config"].deliver(push);
    await waitForAcks("on-config", [`${uri}.answer.txt`]);
    await stack.runSweep();

    expect(getRun("reversed")?.spec.task).toMatchObject({ seed: "2" });
    expect(await stack.readText(`${uri}.answer.txt`)).toBe(response);
    expect(listDocuments("answers").filter(({ source }) => source === uri)).toHaveLength(1);
    // A further sweep does not rewrite the response.
    const responseStat = await context.objects.stat(`${uri}.answer.txt`);
    await stack.runSweep();
    expect((await context.objects.stat(`${uri}.answer.txt`))?.generation).toBe(
      responseStat!.generation,
    );
    await expectPublishedByOneBatch("reversed");
  });

  it("that is rejected has its problems in the response object, in rejections and on the events topic", async () => {
    await uploadConfig("misspelled", { run: { shard_sise: 5 } });
    await expect
      .poll(() => stack.readText(getConfigUri("misspelled.yaml.answer.txt")))
      .toContain("shard_sise");
    await expect
      .poll(() => listDocuments("rejections"))
      .toMatchObject([{ source: getConfigUri("misspelled.yaml") }]);
    await expect
      .poll(() => stack.runEvents.map(parsePushData))
      .toContainEqual(
        expect.objectContaining({
          state: "rejected",
          reason: expect.stringContaining("shard_sise"),
        }),
      );
    expect(getRun("misspelled")).toBeUndefined();
    expect(await listObjectUris(getDatasetUri("misspelled"))).toEqual([]);
  });

  it("event is ignored for a directory marker, a non-config file or a response object", async () => {
    const before = listDocuments("answers").length;
    const uris = ["other/", "other/a.yaml/", "other/notes.txt", "other/a.yaml.answer.txt"].map(
      getConfigUri,
    );
    for (const uri of uris) await stack.putObject(uri, JSON.stringify(buildConfig("other")));
    await waitForAcks("on-config", uris);
    await stack.runSweep();
    expect(listDocuments("answers")).toHaveLength(before);
    expect(await listObjectUris(getConfigUri("other/"))).toEqual(uris.toSorted());
  });
});

describe("a non-retryable message", () => {
  const getProblemsJson = (id: string) =>
    JSON.stringify(firestore.store.get(`rejections/${id}`)?.fields.problems ?? []);

  it("is rejected, naming config_uri, when its inline config has a relative path", async () => {
    const config = buildConfig("relative", { generator: "./generator.py:generate" });
    const id = await stack.sendRequest({ action: "run", config });
    await expect.poll(() => getProblemsJson(id)).toContain("config_uri");
  });

  it("is recorded and acknowledged when it is not JSON", async () => {
    const id = await stack.sendRequest("{ not json");
    await expect
      .poll(() => bridges["on-request"].acknowledged.map(({ message }) => message.messageId))
      .toContain(id);
    expect(getProblemsJson(id)).toContain("JSON");
  });

  it("is logged and acknowledged by each function when it is not a Pub/Sub push", async () => {
    for (const bridge of Object.values(bridges)) expect(await bridge.postBody({ a: 1 })).toBe(204);
    await expect
      .poll(() => stack.logs.filter((line) => line.includes("not a Pub/Sub push")))
      .toHaveLength(6);
  });
});

describe("the sweep alone", () => {
  it("publishes when every receipt and batch event is dropped, and regenerates nothing", async () => {
    const dropped = bridges["on-receipt"].pause();
    bridges["on-batch"].pause();
    await uploadConfig("lost-receipt-events");
    await completeBatch(await waitForBatch("lost-receipt-events"));
    await expect.poll(() => dropped).toHaveLength(3);
    expect(getRun("lost-receipt-events")?.work.done).toBe(0);

    await stack.runSweep();
    expect(await waitForTerminalState("lost-receipt-events")).toMatchObject({
      state: "published",
      work: { done: 3 },
    });
    expect(listBatches("lost-receipt-events")).toHaveLength(1);
  });

  it("starts the run when the config's event is dropped too", async () => {
    for (const name of ["on-config", "on-receipt", "on-batch"] as const) bridges[name].pause();
    await uploadConfig("lost-config-event");
    const sweepUntil = (read: () => unknown) =>
      expect.poll(() => stack.runSweep().then(read), { interval: 1000 });
    await sweepUntil(() => listBatches("lost-config-event")).toHaveLength(1);
    await completeBatch(await waitForBatch("lost-config-event"));
    await sweepUntil(() => getRun("lost-config-event")?.state).toBe("published");
    expect(listBatches("lost-config-event")).toHaveLength(1);
  });
});

it("records each kind of bad receipt and counts none", async () => {
  await uploadConfig("forged", { run: { num_samples: 14 } });
  const modelBatch = await waitForBatch("forged");
  const { storeShard, storeReceipt } = await createWorker(modelBatch);
  const shards = await Promise.all([0, 1, 2, 3, 4, 5, 99].map((index) => storeShard(index, 666)));
  const [
    truncated,
    oversized,
    wrongRunKey,
    wrongObjects,
    pathTraversal,
    absolutePath,
    unknownWorkId,
  ] = shards.map((shard) => ({ ...shard, record_count: 2 }));
  const prefixObjectPaths = (receipt: (typeof shards)[number], prefix: string) => ({
    ...receipt,
    objects: receipt.objects.map((object) => ({ ...object, path: prefix + object.path })),
  });
  const uris = await Promise.all([
    storeReceipt(truncated!, JSON.stringify(truncated).slice(0, -20)),
    storeReceipt(oversized!, JSON.stringify(oversized).padEnd(MAX_RECEIPT_BYTES + 1)),
    storeReceipt({
      ...wrongRunKey!,
      run_key: getRun("five")?.run_key ?? "another-0123456789abcdef",
    }),
    storeReceipt({ ...wrongObjects!, objects: wrongRunKey!.objects }),
    storeReceipt(prefixObjectPaths(pathTraversal!, "../five/")),
    storeReceipt(prefixObjectPaths(absolutePath!, `${getDatasetUri("five")}/`)),
    storeReceipt(unknownWorkId!),
  ]);
  await waitForAcks("on-receipt", uris);
  await stack.runSweep();
  expect(
    listDocuments("bad_receipts")
      .map(({ uri }) => String(uri))
      .toSorted(),
  ).toEqual(uris.toSorted());
  expect(getRun("forged")).toMatchObject({ state: "running", work: { done: 0 } });

  await completeBatch(modelBatch);
  expect(await waitForTerminalState("forged")).toMatchObject({
    state: "published",
    work: { done: 7 },
  });
  const [manifest] = await listObjectUris(`${getDatasetUri("forged")}/manifests/`);
  const text = await stack.readText(manifest!);
  expect(text).toContain("arrayrecord");
  for (const { objects } of shards) expect(text).not.toContain(objects[0]!.path);
});

it("publishes 20 concurrent configs with at most 3 live batches", async () => {
  const runIds = Array.from({ length: 20 }, (_, index) => `queued-${index}`);
  const createdBefore = dataproc.model.batches.length;
  await Promise.all(runIds.map((runId) => uploadConfig(runId)));
  await expect.poll(() => runIds.filter(getRun)).toHaveLength(20);

  // Only this loop ends batches, so the live count peaks just before each `end` call.
  for (let remainingCount = 20; remainingCount > 0; remainingCount--) {
    await expect
      .poll(() => dataproc.model.listLiveBatches().length)
      .toBeGreaterThanOrEqual(Math.min(3, remainingCount));
    const [oldest] = dataproc.model.listLiveBatches();
    const worker = await createWorker(oldest!);
    dataproc.model.start(oldest!);
    await worker.finish();
    expect(dataproc.model.listLiveBatches().length).toBeLessThanOrEqual(3);
    dataproc.model.end(oldest!);
  }

  for (const runId of runIds) {
    expect((await waitForTerminalState(runId)).state).toBe("published");
    await expect
      .poll(() => listRunEvents(runId))
      .toContainEqual(expect.objectContaining({ state: "published" }));
  }
  expect(dataproc.model.batches).toHaveLength(createdBefore + 20);
});

it("requests redelivery of a receipt event while Firestore is down", async () => {
  const [push] = bridges["on-receipt"].acknowledged;
  await Promise.all(Object.values(bridges).map((bridge) => bridge.waitUntilIdle()));
  for (const bridge of Object.values(bridges)) bridge.pause();
  await firestore.close();
  expect(await bridges["on-receipt"].postBody(push)).toBe(503);
});

it("has logged only JSON for Cloud Logging, with run, work and event IDs", () => {
  const entries = stack.logs.map((line) => JSON.parse(line));
  for (const entry of entries) {
    expect(entry).toMatchObject({
      severity: expect.stringMatching(/^(INFO|WARNING|ERROR)$/),
      message: expect.any(String),
    });
  }
  expect(entries).toContainEqual(
    expect.objectContaining({
      run_id: "forged",
      work_id: "00000003",
      event_id: expect.any(String),
    }),
  );
});
