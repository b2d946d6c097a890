import assert from "node:assert/strict";
import { TEST_SERVERS_NOTE, startCloud } from "./cloud.ts";
import { type Benchmark, createLibraryCaller } from "./harness.ts";
import { countTraffic } from "./latency.ts";

/** Each variant is timed from the start of its Python process until the catalog lists its set. */
export const benchmarkAnnotate: Benchmark = async function* (bench) {
  const shard_size = bench.scaleCount(1000);
  const num_samples = 2 * shard_size;
  const uri = "gs://datasets/a";
  const cloud = await startCloud(bench, 2);
  const callLibrary = await createLibraryCaller(["gcs"]);
  await callLibrary("generate_dataset", { uri, num_samples, shard_size });
  await cloud.subscribeReceiptFunctions();

  let expectedCaptions: string[] | undefined;
  async function timeAnnotation(name: string, runWorker: () => Promise<unknown>) {
    const start = Date.now();
    await runWorker();
    const end = await cloud.getStoredTime(`${uri}/annotations/catalog.json`);
    const captions = await callLibrary("list_captions", { uri, name });
    assert.deepEqual([captions.length, captions], [num_samples, (expectedCaptions ??= captions)]);
    await cloud.deletePrefixes(`${uri}/annotations/`);
    return { value: (end - start) / 1000, ...countTraffic(cloud.log, start, end) };
  }

  async function measureRootlast(run: number) {
    const name = `rootlast-${run}`;
    const annotation = { dataset: uri, name, template: "caption.declared.v1" };
    const { batch } = await cloud.startRun({ run: { run_id: name, shard_size }, annotation });
    const runWorker = await cloud.prepareWorker(batch, 2);
    return timeAnnotation(name, () => runWorker().then(() => cloud.waitUntilPublished(name)));
  }
  const measureBaseline = () =>
    timeAnnotation("baseline", () =>
      callLibrary("annotate_dataset", { uri, name: "baseline", shard_size }, cloud.env),
    );

  const statistics = await bench.measure({ rootlast: measureRootlast, baseline: measureBaseline });
  yield { name: `annotate/${num_samples}`, goal: 1.5, note: TEST_SERVERS_NOTE, ...statistics };
};
