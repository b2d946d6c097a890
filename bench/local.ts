import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { REPOSITORY } from "../scripts/tools/install.ts";
import {
  type Bench,
  type Benchmark,
  createLibraryCaller,
  readCommandOutput,
  removeRecursively,
  measureDuration,
} from "./harness.ts";

export const ROOTLAST_BIN = join(REPOSITORY, "bin/rootlast.js");
export const NOISE_GENERATOR = `${join(import.meta.dirname, "generator.py")}:generate`;

/** A local run named `a` on two cores, with its own state directory. */
export async function createProject(bench: Bench, run: object, sections: object = {}) {
  const directory = await bench.createTemporaryDirectory();
  const [config, dataset, stateDirectory] = [
    `${directory}/config.yaml`,
    `${directory}/dataset`,
    `${directory}/state`,
  ];
  const executor = { name: "local", parallelism: 2 };
  const configValues = {
    executor,
    storage: { path: dataset },
    run: { run_id: "a", ...run },
    ...sections,
  };
  const env = { ...process.env, ROOTLAST_HOME: stateDirectory };
  const runRootlast = (args: string[], extraEnv = {}) =>
    readCommandOutput(process.execPath, [ROOTLAST_BIN, ...args], { env: { ...env, ...extraEnv } });

  async function resetDirectory(): Promise<void> {
    await removeRecursively(directory);
    await mkdir(directory);
    await writeFile(config, JSON.stringify(configValues));
  }

  /** Runs until failure, so that only the shards that contain `failingIndices` are missing. */
  async function runWithFailures(failingIndices: readonly number[]): Promise<void> {
    await assert.rejects(runRootlast(["run", config], { BENCH_FAILING: failingIndices.join(" ") }));
    const { work } = JSON.parse(
      await runRootlast(["status", "a", "--json"]).catch((error) => error.stdout),
    );
    assert.equal(work.total - work.done, failingIndices.length);
  }

  await resetDirectory();
  // Builds the Python environment, and caches the generator's inspection.
  await runRootlast(["validate", config]);
  return {
    directory,
    config,
    dataset,
    stateDirectory,
    env,
    runRootlast,
    resetDirectory,
    runWithFailures,
  };
}
type Project = Awaited<ReturnType<typeof createProject>>;

/** Returns a function that times a write of the dataset, and asserts that its bytes never differ. */
async function createDatasetTimer({ dataset, resetDirectory }: Project, recordCount: number) {
  const callLibrary = await createLibraryCaller();
  let expectedContents: object | undefined;
  return async (writeDataset: () => Promise<unknown>, prepare = async () => {}) => {
    await resetDirectory();
    await prepare();
    // Flush earlier writes, which would otherwise compete for the disk.
    await readCommandOutput("sync", []);
    const sample = await measureDuration(writeDataset);
    const actualContents = await callLibrary("summarize_contents", { uri: dataset });
    assert.deepEqual(
      [actualContents.records, actualContents],
      [recordCount, (expectedContents ??= actualContents)],
    );
    return sample;
  };
}

async function measureGeneration(bench: Bench, name: string, shard_size: number, sections: object) {
  const run = { num_samples: bench.scaleCount(50) * shard_size, shard_size };
  const local = await createProject(bench, run, sections);
  const [timeDataset, callLibrary] = [
    await createDatasetTimer(local, run.num_samples),
    await createLibraryCaller(),
  ];
  const statistics = await bench.measure({
    rootlast: () => timeDataset(() => local.runRootlast(["run", local.config])),
    baseline: () =>
      timeDataset(() =>
        callLibrary("generate_dataset", { uri: local.dataset, ...run, ...sections }),
      ),
  });
  return { name, goal: 1.8, note: `${run.num_samples} narrowband records.`, ...statistics };
}

/** Storage takes a quarter of the time with default settings, and under a tenth with 8 interferers. */
export const benchmarkGenerate: Benchmark = async function* (bench) {
  yield await measureGeneration(bench, "generate", 1000, {});
  const crowded = { emitter: { interferers: 8 }, channel: { fading: "rayleigh" } };
  yield await measureGeneration(bench, "generate/crowded", 250, crowded);
};

/** `extraCpuSeconds` pads a shard of `shard_size` 32 KiB records to 0.35 s in total. */
const createRecoveryBenchmark = (
  name: string,
  shard_size: number,
  extraCpuSeconds: number,
): Benchmark =>
  async function* (bench) {
    const num_samples = bench.scaleCount(1000) * shard_size;
    const local = await createProject(
      bench,
      { num_samples, shard_size },
      { generator: NOISE_GENERATOR },
    );
    const timeDataset = await createDatasetTimer(local, num_samples);
    const slowEnv = { BENCH_CPU_SECONDS: String(extraCpuSeconds / shard_size) };
    const failingIndices = [0.1, 0.5, 0.9].map((fraction) => Math.floor(fraction * num_samples));
    const statistics = await bench.measure({
      rootlast: () =>
        timeDataset(
          () => local.runRootlast(["resume", "a"], slowEnv),
          () => local.runWithFailures(failingIndices),
        ),
      baseline: () => timeDataset(() => local.runRootlast(["run", local.config], slowEnv)),
    });
    const note = `Shards of 0.35 s and ${shard_size / 32} MiB. The first command has cached the other shards' checksums.`;
    yield { name, goal: 100, note, ...statistics };
  };

export const benchmarkRecover = createRecoveryBenchmark("recover", 32, 0.34);
/** About the shard size that `narrowband` generates in 0.35 s. */
export const benchmarkRecoverLarge = createRecoveryBenchmark("recover-large", 448, 0.24);
