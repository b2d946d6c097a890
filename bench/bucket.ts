// The throughput of a batch that writes its shards to a bucket.
import assert from "node:assert/strict";
import { listObjects } from "../shared/ports/object-operations.ts";
import { DEPLOYMENT } from "../test/cloud/deployment.ts";
import { TEST_SERVERS_NOTE, startCloud } from "./cloud.ts";
import { type Benchmark, createLibraryCaller } from "./harness.ts";
import { countTraffic } from "./latency.ts";

/** Each variant is timed from the start of its Python process until its root is stored. */
export const benchmarkGenerateInBucket: Benchmark = async function* (bench) {
  const cloud = await startCloud(bench, 100);
  const callLibrary = await createLibraryCaller(["gcs"]);
  await cloud.subscribeReceiptFunctions();

  for (const shard_size of [100, 1000]) {
    const size = { num_samples: bench.scaleCount(10_000 / shard_size) * shard_size, shard_size };
    let expectedChecksums: number[] | undefined;
    async function timeGeneration(uri: string, runWorker: () => Promise<unknown>) {
      const start = Date.now();
      await runWorker();
      const end = await cloud.getStoredTime(`${uri}/root.json`);
      const shards = await listObjects(cloud.context.objects, [`${uri}/objects/`]);
      const checksums = (await Promise.all(shards.map(async (info) => info.crc32c()))).sort(
        (a, b) => a - b,
      );
      assert.deepEqual(
        [checksums.length, checksums],
        [(2 * size.num_samples) / shard_size, (expectedChecksums ??= checksums)],
      );
      await cloud.deletePrefixes(`${uri}/`, `${DEPLOYMENT.staging_uri}/receipts/`);
      return { value: (end - start) / 1000, ...countTraffic(cloud.log, start, end) };
    }

    const createRootlastTimer = (processCount: number) => async (run: number) => {
      const run_id = `rootlast-${shard_size}-${processCount}-${run}`;
      const path = `gs://datasets/${run_id}`;
      const { batch } = await cloud.startRun({ storage: { path }, run: { run_id, ...size } });
      const runWorker = await cloud.prepareWorker(batch, processCount);
      return timeGeneration(path, () => runWorker().then(() => cloud.waitUntilPublished(run_id)));
    };
    const uri = "gs://datasets/baseline";
    const measureBaseline = () =>
      timeGeneration(uri, () => callLibrary("generate_dataset", { uri, ...size }, cloud.env));

    const { rootlast, oneProcess, baseline } = await bench.measure({
      rootlast: createRootlastTimer(2),
      oneProcess: createRootlastTimer(1),
      baseline: measureBaseline,
    });
    const name = `generate-bucket/${shard_size}`;
    yield { name, goal: 1.8, note: TEST_SERVERS_NOTE, rootlast, baseline };
    yield { name: `${name}/one-process`, note: TEST_SERVERS_NOTE, rootlast: oneProcess, baseline };
  }
};
