import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY } from "../scripts/tools/install.ts";
import { prepareWorkerPython } from "../shared/adapters/python/environment.ts";
import { type Bench, type Benchmark, readCommandOutput } from "./harness.ts";
import { createProject, ROOTLAST_BIN } from "./local.ts";
import {
  type Command,
  compareWithPeers,
  createOutputTimer,
  getPeerCommand,
  installPeers,
  OFFLINE_ENVIRONMENT,
  type Tool,
} from "./peers.ts";

const DIRECTORY = join(import.meta.dirname, "transform");
const EXAMPLE_DIRECTORY = join(REPOSITORY, "examples/embeddings");
const PEERS_SCRIPT = join(DIRECTORY, "peers.py");
export const TRANSFORM_WORKLOADS = join(DIRECTORY, "workloads.py");
export const TEXT_TRANSFORM = { function: `${TRANSFORM_WORKLOADS}:count_words`, batch_size: 1024 };

interface Workload {
  readonly name: "text" | "embeddings";
  readonly rowCount: number;
  readonly fileCount?: number;
  readonly format?: "parquet" | "jsonl";
  readonly transform: { function: string; batch_size: number; settings?: object };
  readonly requirements?: string;
}

export function createInput(
  python: string,
  directory: string,
  rowCount: number,
  fileCount: number,
  format = "parquet",
): Promise<string> {
  return readCommandOutput(python, [
    PEERS_SCRIPT,
    "create",
    directory,
    `${rowCount}`,
    `${fileCount}`,
    format,
  ]);
}

/** Writes the input, and returns each tool's command. */
export async function prepareTransform(bench: Bench, workload: Workload) {
  const { name, rowCount, fileCount = 10, format, transform, requirements } = workload;
  const packages = requirements ? readFileSync(requirements, "utf8").trim().split("\n") : [];
  const worker = await prepareWorkerPython({
    extras: ["parquet"],
    requirements: packages.join("\n"),
  });
  const pythons = { peers: installPeers(packages), worker: worker.executable };
  const directory = await bench.createTemporaryDirectory();
  const input = join(directory, "input");
  await createInput(pythons.worker, input, rowCount, fileCount, format);
  const project = await createProject(
    bench,
    {},
    { transform: { input, ...transform }, requirements },
  );
  // Downloads the model, so that every measured run is offline.
  await project.runRootlast(["run", project.config, "--preview", "1"]);
  const output = join(project.dataset, "data");
  const env = { ...project.env, ...OFFLINE_ENVIRONMENT, HF_DATASETS_CACHE: directory };
  const getCommand = (tool: Tool): Command =>
    tool === "rootlast"
      ? [process.execPath, [ROOTLAST_BIN, "run", project.config]]
      : getPeerCommand(tool, pythons, [PEERS_SCRIPT, name, input, output, transform.batch_size]);
  return {
    directory,
    input,
    env,
    getCommand,
    runTool: (tool: Tool) => readCommandOutput(...getCommand(tool), { env }),
    resetDirectory: project.resetDirectory,
    timeOutput: createOutputTimer(pythons.worker, output),
  };
}

async function* measureWorkload(bench: Bench, workload: Workload) {
  const rowCount = bench.scaleCount(workload.rowCount);
  const { runTool, resetDirectory, timeOutput } = await prepareTransform(bench, {
    ...workload,
    rowCount,
  });
  const name = [`transform-${workload.name}`, workload.format].filter(Boolean).join("/");
  const note = `${rowCount} rows, from command start to exit.`;
  yield* compareWithPeers(bench, { name, goal: 2, note }, async (tool) => {
    await resetDirectory();
    return timeOutput(rowCount, () => runTool(tool));
  });
}

export const benchmarkTransformText: Benchmark = async function* (bench) {
  const workload = { name: "text", rowCount: 500_000, transform: TEXT_TRANSFORM } as const;
  yield* measureWorkload(bench, workload);
  yield* measureWorkload(bench, { ...workload, format: "jsonl", fileCount: 200 });
};

export const benchmarkEmbeddings: Benchmark = (bench) =>
  measureWorkload(bench, {
    name: "embeddings",
    rowCount: 2560,
    transform: {
      function: `${EXAMPLE_DIRECTORY}/embed.py:Embedder`,
      settings: { model: "Xenova/all-MiniLM-L6-v2" },
      batch_size: 64,
    },
    requirements: `${EXAMPLE_DIRECTORY}/requirements.txt`,
  });

/** Two sizes show whether the time is linear. */
export const benchmarkSubmission: Benchmark = async function* (bench) {
  const input = await bench.createTemporaryDirectory();
  let fileCount = 0;
  for (const targetCount of [25_000, 100_000]) {
    for (; fileCount < bench.scaleCount(targetCount); fileCount++) {
      writeFileSync(`${input}/${fileCount}.jsonl`, `{"id": ${fileCount}, "text": "a b"}\n`);
    }
    const transform = { input: `${input}/*.jsonl`, ...TEXT_TRANSFORM };
    const project = await createProject(bench, {}, { transform });
    const args = [join(DIRECTORY, "submit.ts"), project.config, project.stateDirectory];
    const { rootlast } = await bench.measure({
      async rootlast() {
        await project.resetDirectory();
        return JSON.parse(await readCommandOutput(process.execPath, args));
      },
    });
    const note = "Lists, checksums, packs and stages local files. Goal: peak_mib below 512.";
    yield { name: `transform-submit/${fileCount}`, note, rootlast };
  }
};
