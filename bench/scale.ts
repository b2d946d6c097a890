// Benchmarks of the real services on in-memory ports.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { crc32c } from "node:zlib";
import { build } from "esbuild";
import type { Plan } from "../shared/schema/plan.ts";
import { formatWorkId } from "../shared/schema/values.ts";
import { fetchReceipt } from "../shared/store/receipts.ts";
import { loadRun } from "../shared/store/runs.ts";
import { recordReceipts } from "../shared/services/execute/record-receipts.ts";
import { listIndices, splitIntoChunks } from "../shared/util/collections.ts";
import { createMemoryDeployment, type MemoryDeployment } from "../test/simulation/memory-ports.ts";
import { benchmarkCosts, createCountingContext } from "./cost.ts";
import {
  type Bench,
  type Benchmark,
  measureDuration,
  type Result,
  summarizeSamples,
} from "./harness.ts";
import type { ListedObject, RemoteCall } from "./publisher.ts";
import { buildDatasetConfig, deliverEvent, NODE_OPTIONS, startRun } from "./runs.ts";
import { findFirstIndex } from "./storage.ts";

const BACKENDS = ["signal_dataset", "files", "delta"];
const CONFIG_URI = "gs://configs/a.json";
const PAGE_SIZE = 1000;
const ATTEMPT = 1_123_456_789;

export const benchmarkScale: Benchmark = async function* (bench) {
  const publisher = join(await bench.createTemporaryDirectory(), "publisher.mjs");
  await build({
    entryPoints: [join(import.meta.dirname, "publisher.ts")],
    outfile: publisher,
    bundle: true,
    platform: "node",
    format: "esm",
    banner: {
      js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);',
    },
  });
  for (const backend of BACKENDS) {
    const costs: number[] = [];
    for (const count of [100_000, 1_000_000]) {
      const shardCount = bench.scaleCount(count);
      let sha256 = "";
      const measurePublication = async () => {
        const memory = await recordShards(backend, shardCount);
        const { publishedSha256, ...sample } = await publishInChildProcess(memory, publisher);
        sha256 = publishedSha256;
        return sample;
      };
      const { rootlast } = await bench.measure({ rootlast: measurePublication }, 1);
      costs.push((rootlast.median / shardCount) * 1e6);
      const note = `The publisher's CPU time, with the stores in another process. Its documents have the SHA-256 ${sha256}.`;
      yield { name: `scale/${backend}/${shardCount}`, rootlast, note };
    }
    const [small = NaN, large = NaN] = costs;
    const counts = { "µs per shard before": small, "µs per shard after": large };
    yield {
      name: `scale/${backend}/cost per shard`,
      unit: "times",
      rootlast: summarizeSamples([{ value: large / small, ...counts }]),
      note: "With ten times the shards. Goal: at most 1.2.",
    };
  }
  yield await measureSweep(bench);
  yield* benchmarkCosts(bench);
};

/** Returns the deployment of a run whose receipts are all recorded. */
async function recordShards(backend: string, shardCount: number): Promise<MemoryDeployment> {
  const memory = createMemoryDeployment();
  const { context, objects } = memory;
  const config = buildDatasetConfig("a", shardCount);
  const isTable = backend !== "signal_dataset";
  objects.put("gs://configs/rows.py", "def generate(settings, index, rng): return {}");
  const tableSections = {
    generator: "./rows.py:generate",
    storage: { ...config.storage, backend },
  };
  objects.put(CONFIG_URI, JSON.stringify({ ...config, ...(isTable && tableSections) }));
  const { plan, storeShard, storeReceipt } = await startRun(CONFIG_URI, context, memory.model);
  const schemaEntry = { version: 1, delta_schema: "{}", schema_version: 1 };
  objects.put(`${plan.scratch_uri}/schemas/1.json`, JSON.stringify(schemaEntry));

  const { run } = (await loadRun("a", context))!;
  for (const indices of splitIntoChunks(listIndices(shardCount), 10_000)) {
    const receipts = [];
    for (const index of indices) {
      const receipt = isTable ? storeTableShard(index, plan, memory) : await storeShard(index);
      const id = { index, attempt: receipt.attempt };
      receipts.push((await fetchReceipt(await storeReceipt(receipt), id, context))!);
    }
    await recordReceipts(run, receipts, context);
  }
  return memory;
}

/** Stores a placeholder for a Parquet file, and returns its receipt. */
function storeTableShard(index: number, plan: Plan, { objects }: MemoryDeployment) {
  const work_id = formatWorkId(index);
  const path = `data/${work_id}/${ATTEMPT}/part.parquet`;
  objects.put(`${plan.output.uri}/${path}`, path);
  const bounds = { id: index };
  const statistics = { numRecords: 1, minValues: bounds, maxValues: bounds, nullCount: { id: 0 } };
  return {
    version: plan.version,
    run_key: plan.run_key,
    work_id,
    attempt: ATTEMPT,
    code: { hash: plan.code.hash, image: plan.code.image },
    status: "success" as const,
    record_count: 1,
    objects: [{ path, size: path.length, crc32c: crc32c(path) }],
    table: { schema_version: 1, stats: { [path]: JSON.stringify(statistics) } },
  };
}

async function publishInChildProcess(memory: MemoryDeployment, publisher: string) {
  const { context, objects, documents } = memory;
  const child = fork(publisher, { execArgv: NODE_OPTIONS.split(" "), serialization: "advanced" });
  // Publication lists only objects that existed before it, so one sorted index serves every page.
  const sortedUris = objects.listUris("gs://datasets/");
  const uploads = new Map<string, Uint8Array[]>();
  const writtenUris: string[] = [];
  let [requests, usage] = [0, { value: NaN }];

  async function listPage(prefix: string, pageIndex: number): Promise<ListedObject[]> {
    const start = findFirstIndex(sortedUris, prefix) + pageIndex * PAGE_SIZE;
    const uris = sortedUris.slice(start, start + PAGE_SIZE).filter((uri) => uri.startsWith(prefix));
    const infos = await Promise.all(uris.map((uri) => context.objects.stat(uri)));
    return Promise.all(infos.map(async (info) => ({ ...info!, crc32c: await info!.crc32c() })));
  }
  async function handleCall(name: string, args: any[]): Promise<unknown> {
    if (name === "start") return [context.environment, context.clock.now()];
    if (name === "done") return (usage = args[0]);
    if (name === "upload") return uploads.getOrInsert(args[0], []).push(args[1]);
    requests++;
    if (name === "objects.list") return listPage(args[0], args[1]);
    if (name === "objects.write") {
      writtenUris.push(args[0]);
      args[1] = Buffer.concat(uploads.get(args[0]) ?? []);
      uploads.delete(args[0]);
    }
    const [port = "", method = ""] = name.split(".");
    return Reflect.get(context, port)[method](...args);
  }
  child.on("message", async (calls: RemoteCall[]) => {
    const responses = calls.map(async ([id, name, args]) => [
      id,
      await handleCall(name, [...args]),
    ]);
    child.send(await Promise.all(responses));
  });
  assert.deepEqual(await once(child, "exit"), [0, null]);
  assert.equal(documents.get("runs/a")?.fields.state, "published");

  const hash = createHash("sha256");
  for (const uri of writtenUris.toSorted()) {
    if (uri.startsWith("gs://datasets/")) hash.update(uri).update(objects.all.get(uri)!.bytes);
  }
  const largestKib = ["runs", "runs/a/blocks"]
    .flatMap((collection) => documents.query({ collection }))
    .reduce((largest, { fields }) => Math.max(largest, JSON.stringify(fields).length / 1024), 0);
  const publishedSha256 = hash.digest("hex").slice(0, 16);
  return { ...usage, requests, "largest document KiB": largestKib, publishedSha256 };
}

async function measureSweep(bench: Bench): Promise<Result> {
  const [finishedCount, liveCount] = [bench.scaleCount(1000), 20];
  const memory = createMemoryDeployment({ deployment: { max_live_batches: liveCount } });
  const { context, model, clock, documents } = memory;
  for (const index of listIndices(finishedCount + liveCount)) {
    const { batch, finish } = await startRun(
      buildDatasetConfig(`run-${index}`, 10),
      context,
      model,
    );
    if (index >= finishedCount) continue;
    await finish();
    model.end(batch);
    await deliverEvent({ type: "batch", batchId: batch.id }, context);
  }
  clock.time += 60_000;
  await deliverEvent({ type: "sweep" }, context);

  const countingContext = createCountingContext(context);
  const { value } = await measureDuration(() =>
    deliverEvent({ type: "sweep" }, countingContext.context),
  );
  const states = [...countingContext.runsRead].map((path) => documents.get(path)?.fields.state);
  assert.deepEqual(states, Array(liveCount).fill("running"));
  const rootlast = summarizeSamples([
    { value, "runs read": states.length, ...countingContext.counts },
  ]);
  return {
    name: "scale/sweep",
    rootlast,
    note: `Over ${finishedCount} finished and ${liveCount} live runs.`,
  };
}
