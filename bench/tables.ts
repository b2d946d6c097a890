import { join } from "node:path";
import { prepareWorkerPython } from "../shared/adapters/python/environment.ts";
import { type Bench, type Benchmark, readCommandOutput } from "./harness.ts";
import { createProject } from "./local.ts";
import {
  compareWithPeers,
  createOutputTimer,
  getPeerCommand,
  installPeers,
  OFFLINE_ENVIRONMENT,
} from "./peers.ts";

const PEERS_SCRIPT = join(import.meta.dirname, "tables/peers.py");
export const TABLE_WORKLOADS = join(import.meta.dirname, "tables/workloads.py");
/** `FRAME_ROWS` in workloads.py. */
export const FRAME_ROWS = 50_000;
const SHARD_COUNT = 20;

interface Workload {
  readonly name: string;
  readonly generator: string;
  readonly sampleCount: number;
  readonly rowsPerSample: number;
}

async function* measureWorkload(bench: Bench, workload: Workload) {
  const { name, generator, sampleCount, rowsPerSample } = workload;
  const shard_size = bench.scaleCount(sampleCount / SHARD_COUNT);
  const num_samples = shard_size * SHARD_COUNT;
  const project = await createProject(
    bench,
    { num_samples, shard_size, seed: 0 },
    {
      generator: `${TABLE_WORKLOADS}:${generator}`,
      storage: { path: "./dataset", backend: "files" },
    },
  );
  const output = join(project.dataset, "data");
  const worker = await prepareWorkerPython({ extras: ["parquet"], requirements: "" });
  const pythons = { peers: installPeers(), worker: worker.executable };
  const env = { ...process.env, ...OFFLINE_ENVIRONMENT, HF_HOME: join(project.directory, "hf") };
  const args = [PEERS_SCRIPT, generator, output, num_samples, shard_size] as const;
  const timeOutput = createOutputTimer(pythons.worker, output);
  const rowCount = num_samples * rowsPerSample;
  const note = `${rowCount} rows, from command start to exit.`;
  yield* compareWithPeers(bench, { name, goal: 2, note }, async (tool) => {
    await project.resetDirectory();
    return timeOutput(rowCount, () =>
      tool === "rootlast"
        ? project.runRootlast(["run", project.config])
        : readCommandOutput(...getPeerCommand(tool, pythons, args), { env }),
    );
  });
}

export const benchmarkTableRows: Benchmark = async function* (bench) {
  const size = { sampleCount: 400_000, rowsPerSample: 1 };
  yield* measureWorkload(bench, { name: "table-rows", generator: "generate_row", ...size });
  yield* measureWorkload(bench, {
    name: "table-rows/random",
    generator: "generate_random_row",
    ...size,
  });
  yield* measureWorkload(bench, {
    name: "table-rows/nested",
    generator: "generate_nested_row",
    ...size,
  });
};

export const benchmarkTableFrames: Benchmark = async function* (bench) {
  const size = { sampleCount: 5_000_000 / FRAME_ROWS, rowsPerSample: FRAME_ROWS };
  yield* measureWorkload(bench, { name: "table-frames", generator: "generate_frame", ...size });
  yield* measureWorkload(bench, {
    name: "table-frames/mixed",
    generator: "generate_mixed_frame",
    ...size,
  });
};
