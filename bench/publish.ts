import assert from "node:assert/strict";
import pMap from "p-map";
import { REQUEST_CONCURRENCY, listObjects } from "../shared/ports/object-operations.ts";
import { verifyDataset } from "../shared/services/maintain/verify.ts";
import { sha256 } from "../shared/util/hash.ts";
import { listIndices } from "../shared/util/collections.ts";
import { TEST_SERVERS_NOTE, sendPush, startCloud } from "./cloud.ts";
import { type Benchmark, summarizeSamples, createLibraryCaller, type Sample } from "./harness.ts";
import { countTraffic } from "./latency.ts";
import { readPeakMemoryMib } from "./memory.ts";
import { buildDatasetConfig, recordReceipts } from "./runs.ts";

const PUBLISHED_PREFIXES = [
  "root.json",
  "manifests/",
  "snapshots/",
  "_rootlast/checksums/",
  "_rootlast/shards/",
];

/** Both variants publish the same objects at the same URI, and are timed until the root is stored. */
export const benchmarkPublishThreaded: Benchmark = async function* (bench) {
  const shardCount = bench.scaleCount(10_000);
  const cloud = await startCloud(bench, shardCount);
  const callLibrary = await createLibraryCaller(["gcs"]);
  const { objects } = cloud.context;
  const { plan, storeShard, storeReceipt } = await cloud.startRun(
    buildDatasetConfig("a", shardCount),
  );
  const { uri } = plan.output;
  const mapOptions = { concurrency: REQUEST_CONCURRENCY };
  const receipts = await pMap(listIndices(shardCount), (index) => storeShard(index), mapOptions);
  const lastReceipt = receipts.at(-1)!;
  const earlierReceiptUris = await pMap(
    receipts.slice(0, -1),
    (receipt) => storeReceipt(receipt),
    mapOptions,
  );
  await recordReceipts(earlierReceiptUris, cloud.context);
  const restoreDocuments = cloud.snapshotDocuments("runs", "runs/a/blocks");
  await cloud.subscribeReceiptFunctions();

  const manifestHashes = new Set<string>();
  async function verifyPublication(start: number) {
    const end = await cloud.getStoredTime(`${uri}/root.json`);
    const verification = await verifyDataset(uri, cloud.context);
    assert.deepEqual([verification.faults, verification.records], [[], shardCount]);
    const pages = await listObjects(objects, [`${uri}/manifests/`]);
    const hashes = await pMap(pages, async (page) => sha256((await objects.read(page.uri))!.bytes));
    assert.equal(
      manifestHashes.add(hashes.toSorted().join()).size,
      1,
      "The manifests differ between repetitions or variants; expected identical bytes",
    );
    await cloud.deletePrefixes(...PUBLISHED_PREFIXES.map((path) => `${uri}/${path}`));
    return { value: (end - start) / 1000, ...countTraffic(cloud.log, start, end) };
  }

  async function measureRootlast() {
    const start = await cloud.getStoredTime(await storeReceipt(lastReceipt));
    await cloud.waitUntilPublished("a");
    const rootsPrefix = plan.scratch_uri.replace(/scratch$/, "roots/");
    await cloud.deletePrefixes(`${plan.receipts_uri}/${lastReceipt.work_id}/`, rootsPrefix);
    restoreDocuments();
    return verifyPublication(start);
  }
  const measureBaseline = async () =>
    verifyPublication(
      await callLibrary("time_publication", { uri, receipts, threads: 64 }, cloud.env),
    );

  const coldSeconds = (await measureRootlast()).value;
  const note = `${TEST_SERVERS_NOTE} With no client loaded in either function, rootlast took ${coldSeconds} s.`;
  yield {
    name: "publish-threaded",
    goal: 3,
    note,
    ...(await bench.measure({ rootlast: measureRootlast, baseline: measureBaseline })),
  };
};

/** Starts a new function instance per repetition, because peak memory is per process. */
export const benchmarkPublish100k: Benchmark = async function* (bench) {
  const shardCount = bench.scaleCount(100_000);
  const cloud = await startCloud(bench, shardCount);
  const { plan, storeShardWithReceipt } = await cloud.startRun(buildDatasetConfig("a", shardCount));
  const { uri } = plan.output;
  await recordReceipts(
    await pMap(listIndices(shardCount), storeShardWithReceipt, {
      concurrency: REQUEST_CONCURRENCY,
    }),
    cloud.context,
  );
  const restoreDocuments = cloud.snapshotDocuments("runs");
  const data = Buffer.from(JSON.stringify({ run_id: "a" })).toString("base64");
  const message = { messageId: "1", publishTime: new Date().toISOString(), data, attributes: {} };

  const peaks: Sample[] = [];
  async function measureRootlast() {
    const { host, pid, close } = await cloud.startInstance("publish");
    const start = Date.now();
    await sendPush(host, { message, subscription: "publish" });
    const end = await cloud.getStoredTime(`${uri}/root.json`);
    peaks.push({ value: await readPeakMemoryMib(pid) });
    await close();
    const verification = await verifyDataset(uri, cloud.context);
    assert.deepEqual([verification.faults, verification.records], [[], shardCount]);
    await cloud.deletePrefixes(...PUBLISHED_PREFIXES.map((path) => `${uri}/${path}`));
    restoreDocuments();
    return { value: (end - start) / 1000, ...countTraffic(cloud.log, start, end) };
  }
  yield {
    name: "publish-100k",
    note: TEST_SERVERS_NOTE,
    ...(await bench.measure({ rootlast: measureRootlast })),
  };
  yield { name: "publish-100k/peak", unit: "MiB", rootlast: summarizeSamples(peaks) };
};
