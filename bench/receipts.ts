import assert from "node:assert/strict";
import { symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import pMap from "p-map";
import { REPOSITORY } from "../scripts/tools/install.ts";
import { readStatus } from "../shared/services/query/status.ts";
import { REQUEST_CONCURRENCY } from "../shared/ports/object-operations.ts";
import { sha256 } from "../shared/util/hash.ts";
import { listIndices } from "../shared/util/collections.ts";
import type { Push } from "../test/servers/pubsub.ts";
import { TEST_SERVERS_NOTE, sendPush, startCloud } from "./cloud.ts";
import { type Bench, type Benchmark, summarizeSamples, measureDuration } from "./harness.ts";
import { countTraffic } from "./latency.ts";
import { buildDatasetConfig, RECEIPT_CONCURRENCY } from "./runs.ts";
import { buildFinalizeAttributes } from "./storage.ts";

function buildNotification(uri: string): Push {
  const attributes = buildFinalizeAttributes(uri);
  const message = { messageId: uri, publishTime: new Date().toISOString(), attributes };
  return { message, subscription: "receipts" };
}

/** Returns a function source directory whose packages are loaded unbundled from node_modules. */
async function buildUnbundledFunction(bench: Bench, contents: string): Promise<string> {
  const directory = await bench.createTemporaryDirectory();
  await build({
    stdin: { contents, resolveDir: REPOSITORY },
    outfile: join(directory, "index.mjs"),
    bundle: true,
    packages: "external",
    format: "esm",
    platform: "node",
  });
  await writeFile(join(directory, "package.json"), JSON.stringify({ main: "index.mjs" }));
  await symlink(join(REPOSITORY, "node_modules"), join(directory, "node_modules"));
  return directory;
}

/** Starts a run, and stores `receiptCount` receipts without notifying a function. */
async function startRunWithUnrecordedReceipts(
  bench: Bench,
  shardCount: number,
  receiptCount: number,
) {
  const cloud = await startCloud(bench, shardCount);
  const { storeShardWithReceipt } = await cloud.startRun(buildDatasetConfig("a", shardCount));
  return {
    cloud,
    uris: await pMap(listIndices(receiptCount), storeShardWithReceipt, {
      concurrency: REQUEST_CONCURRENCY,
    }),
    restoreDocuments: cloud.snapshotDocuments("runs", "runs/a/blocks", "runs/a/receipts"),
    countDone: async () => (await readStatus("a", cloud.context))?.work.done,
  };
}

export const benchmarkFanIn: Benchmark = async function* (bench) {
  const shardCount = bench.scaleCount(10_000);
  const { cloud, uris, restoreDocuments, countDone } = await startRunWithUnrecordedReceipts(
    bench,
    shardCount,
    shardCount,
  );
  const { store, counts } = cloud.firestore;
  const shuffled = [...uris, ...uris.filter((_, index) => index % 5 === 0)]
    .map((uri, index) => ({ body: buildNotification(uri), order: sha256(String(index)) }))
    .toSorted((a, b) => (a.order < b.order ? -1 : 1));
  const baselines = await buildUnbundledFunction(bench, 'import "./bench/receipt-baselines.ts";');

  async function prepareVariant(entryPoint: string, countRecorded: () => unknown, source?: string) {
    const { host } = await cloud.startInstance(entryPoint, source);
    // The first request loads the clients.
    await sendPush(host, shuffled[0]!.body);
    return async () => {
      restoreDocuments();
      const [before, start] = [{ ...counts }, Date.now()];
      const { value } = await measureDuration(() =>
        pMap(shuffled, ({ body }) => sendPush(host, body), { concurrency: RECEIPT_CONCURRENCY }),
      );
      const getDelta = (key: keyof typeof counts) => [key, counts[key] - before[key]];
      const operations = Object.fromEntries(
        (["commits", "writes", "reads"] as const).map(getDelta),
      );
      assert.equal(await countRecorded(), shardCount);
      const rate = shuffled.length / value;
      return { value, "per second": rate, ...operations, ...countTraffic(cloud.log, start) };
    };
  }

  const countReceiptDocuments = () => store.query({ collection: "runs/a/receipts" }).length;
  const { rootlast, transaction, document } = await bench.measure({
    rootlast: await prepareVariant("on-receipt", countDone),
    transaction: await prepareVariant(
      "transaction",
      () => store.get("runs/a")?.fields.done,
      baselines,
    ),
    document: await prepareVariant("document", countReceiptDocuments, baselines),
  });
  const note = `${TEST_SERVERS_NOTE} They share two cores with the function, and limit its rate.`;
  yield { name: "fan-in", goal: 10, note, rootlast, baseline: transaction };
  const summarizeCommits = ({ counts }: typeof rootlast) =>
    summarizeSamples([{ value: counts.commits! }]);
  const variants = {
    rootlast: summarizeCommits(rootlast),
    baseline: summarizeCommits(transaction),
  };
  yield { name: "fan-in/commits", unit: "commits", goal: 10, ...variants };
  yield { name: "fan-in/document-per-receipt", note, rootlast, baseline: document };
};

export const benchmarkColdStart: Benchmark = async function* (bench) {
  const { cloud, uris, restoreDocuments, countDone } = await startRunWithUnrecordedReceipts(
    bench,
    100,
    1,
  );
  const clients = ["storage", "firestore", "pubsub", "dataproc"];
  const imports = [...clients.map((name) => `@google-cloud/${name}`), "./functions/index.ts"];
  const eagerSource = await buildUnbundledFunction(
    bench,
    imports.map((name) => `import "${name}";`).join(""),
  );

  const prepareVariant = (source?: string) => async () => {
    restoreDocuments();
    const start = Date.now();
    const instance = await cloud.startInstance("on-receipt", source);
    const listening = (Date.now() - start) / 1000;
    await sendPush(instance.host, buildNotification(uris[0]!));
    const value = (Date.now() - start) / 1000;
    await instance.close();
    assert.equal(await countDone(), 1);
    return { value, "listening after": listening, ...countTraffic(cloud.log, start) };
  };
  // Each repetition is short, so five would give an unstable median.
  const statistics = await bench.measure(
    { rootlast: prepareVariant(), baseline: prepareVariant(eagerSource) },
    41,
  );
  yield { name: "cold-start", note: TEST_SERVERS_NOTE, ...statistics };
};
