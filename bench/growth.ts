// Local commands at two sizes of input files, table versions and columns. No ratio may exceed 10.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "../shared/client/index.ts";
import { prepareInProcessQueries } from "./commands.ts";
import { type Bench, type Benchmark, measureDuration, summarizeSamples } from "./harness.ts";
import { createProject } from "./local.ts";

const FUNCTIONS = join(import.meta.dirname, "growth.py");
const GROWTH_FACTOR = 10;

type Project = Awaited<ReturnType<typeof createProject>>;
/** Steps run in order, and once each, because most of them change the table. */
type Step = readonly [label: string, work: () => unknown];
type Scenario = (bench: Bench, count: number) => AsyncIterable<Step>;

/** Linux only. Includes every descendant that has exited, and so the worker. */
function readCpuSeconds(): number {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1)!.split(" ");
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / 100;
}

async function* listQueries(bench: Bench, project: Project): AsyncGenerator<Step> {
  const { config, dataset, runRootlast } = project;
  // Builds the environment that `show` uses, on first use.
  await runRootlast(["show", dataset]);
  yield ["run (published)", () => runRootlast(["run", config])];
  for (const args of [
    ["status", "a"],
    ["list"],
    ["gc", "a"],
    ["show", dataset],
    ["verify", dataset],
  ]) {
    yield [args[0]!, () => runRootlast(args)];
  }
  const client = await bench.registerResource(createClient({ home: project.stateDirectory }));
  for (const [label, query] of await prepareInProcessQueries(bench, client, project.env)) {
    await query();
    yield [label, query];
  }
}

function* listSubmissions({ config, runRootlast }: Project, suffix = ""): Generator<Step> {
  for (const command of ["validate", "plan", "run"]) {
    yield [command + suffix, () => runRootlast([command, config])];
  }
}

const listInputFileSteps: Scenario = async function* (bench, fileCount) {
  const input = await bench.createTemporaryDirectory();
  const writeInput = (id: number) => writeFileSync(`${input}/${id}.jsonl`, `{"id": ${id}}\n`);
  for (let id = 0; id < fileCount; id++) writeInput(id);
  const transform = { input: `${input}/*.jsonl`, function: `${FUNCTIONS}:copy_batch` };
  const project = await createProject(bench, {}, { transform });
  yield* listSubmissions(project);
  writeInput(fileCount);
  yield* listSubmissions(project, " (one more file)");
  yield* listQueries(bench, project);
};

async function createTable(bench: Bench, run: object, column_count: number) {
  const project = await createProject(bench, run);
  const config = {
    ...JSON.parse(readFileSync(project.config, "utf8")),
    generator: `${FUNCTIONS}:generate_row`,
    storage: { path: project.dataset, backend: "delta" },
    column_count,
  };
  const setSampleCount = (num_samples: number) =>
    writeFileSync(
      project.config,
      JSON.stringify({ ...config, run: { ...config.run, num_samples } }),
    );
  setSampleCount(config.run.num_samples);
  await project.runRootlast(["validate", project.config]);
  return { project, setSampleCount };
}

/** Each earlier version removes one shard, so it needs no worker, and 10 shards remain. */
const listVersionSteps: Scenario = async function* (bench, versionCount) {
  const { project, setSampleCount } = await createTable(
    bench,
    { num_samples: 1, shard_size: 1 },
    3,
  );
  const client = await bench.registerResource(createClient({ home: project.stateDirectory }));
  for (let shardCount = versionCount + 9; shardCount >= 10; shardCount--) {
    setSampleCount(shardCount);
    await client.submit(project.config);
    assert.equal((await client.wait("a")).state, "published");
  }
  setSampleCount(11);
  yield* listSubmissions(project, " (next version)");
  yield* listQueries(bench, project);
};

const listColumnSteps: Scenario = async function* (bench, columnCount) {
  const run = { num_samples: 2000, shard_size: 100 };
  const { project, setSampleCount } = await createTable(bench, run, columnCount);
  yield ["run --preview", () => project.runRootlast(["run", project.config, "--preview=10"])];
  yield* listSubmissions(project);
  setSampleCount(2100);
  yield* listSubmissions(project, " (next version)");
  yield* listQueries(bench, project);
  const transform = { input: project.dataset, function: `${FUNCTIONS}:copy_batch` };
  const copy = await createProject(bench, {}, { transform });
  yield ["run (transform)", () => copy.runRootlast(["run", copy.config])];
};

const SCENARIOS: readonly (readonly [name: string, baseCount: number, Scenario])[] = [
  ["input files", 500, listInputFileSteps],
  ["versions", 20, listVersionSteps],
  ["columns", 100, listColumnSteps],
];

async function measureSteps(steps: AsyncIterable<Step>) {
  const samples = new Map<string, { seconds: number; cpuSeconds: number }>();
  for await (const [label, work] of steps) {
    const startCpuSeconds = readCpuSeconds();
    const { value } = await measureDuration(work);
    samples.set(label, { seconds: value, cpuSeconds: readCpuSeconds() - startCpuSeconds });
  }
  return samples;
}

export const benchmarkGrowth: Benchmark = async function* (bench) {
  for (const [name, baseCount, listSteps] of SCENARIOS) {
    const smallCount = bench.scaleCount(baseCount);
    const largeCount = GROWTH_FACTOR * smallCount;
    const smallSamples = await measureSteps(listSteps(bench, smallCount));
    for (const [label, large] of await measureSteps(listSteps(bench, largeCount))) {
      const small = smallSamples.get(label)!;
      const sample = {
        value: large.seconds / small.seconds,
        [`seconds at ${smallCount}`]: small.seconds,
        [`seconds at ${largeCount}`]: large.seconds,
        [`CPU seconds at ${smallCount}`]: small.cpuSeconds,
        [`CPU seconds at ${largeCount}`]: large.cpuSeconds,
      };
      yield {
        name: `growth/${name}/${label}`,
        unit: "times",
        rootlast: summarizeSamples([sample]),
      };
    }
  }
};
