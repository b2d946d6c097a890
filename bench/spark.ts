// The Dataproc driver against a hand-written `mapInArrow` job, on one cluster and one disk.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Bench, type Benchmark, readCommandOutput } from "./harness.ts";
import { waitForProgress } from "./incremental.ts";
import { createProject } from "./local.ts";
import { createOutputTimer } from "./peers.ts";
import { startCluster } from "./spark/cluster.ts";
import { FRAME_ROWS, TABLE_WORKLOADS } from "./tables.ts";
import { createInput, TEXT_TRANSFORM, TRANSFORM_WORKLOADS } from "./transform.ts";

const DIRECTORY = join(import.meta.dirname, "spark");
const NOTE = "From command start to exit, on two executors of one core.";

type Cluster = Awaited<ReturnType<typeof startCluster>>;
type Project = Awaited<ReturnType<typeof createProject>>;

interface Scenario {
  readonly properties?: readonly string[];
  /** Runs concurrently with the command. */
  readonly injectFault?: () => Promise<void>;
}

/** Returns a function that times one side. `jobArgs` are the workloads file and job.py's source. */
function createSparkTimer(
  cluster: Cluster,
  project: Project,
  [workloads, ...jobArgs]: readonly [string, string, string],
  rowCount: number,
) {
  const output = join(project.dataset, "data");
  const timeOutput = createOutputTimer(cluster.python, output);
  const env = { ...cluster.env, ROOTLAST_HOME: project.stateDirectory };
  return (side: "rootlast" | "job", { properties = [], injectFault }: Scenario = {}) =>
    async () => {
      await project.resetDirectory();
      const args = [...cluster.submitArgs, ...properties.map((text) => `--conf=${text}`)];
      const job = [`--py-files=${workloads}`, join(DIRECTORY, "job.py"), ...jobArgs, output];
      const runSide = () =>
        side === "rootlast"
          ? readCommandOutput(
              process.execPath,
              [join(DIRECTORY, "run.ts"), project.config, ...args],
              { env },
            )
          : readCommandOutput("spark-submit", [...args, ...job], { env });
      return timeOutput(rowCount, () => Promise.all([injectFault?.(), runSide()]));
    };
}

async function measureGeneration(bench: Bench, cluster: Cluster) {
  const num_samples = bench.scaleCount(400);
  const project = await createProject(
    bench,
    { num_samples, shard_size: 10, seed: 0 },
    {
      generator: `${TABLE_WORKLOADS}:generate_frame`,
      storage: { path: "./dataset", backend: "files" },
    },
  );
  const jobArgs = [TABLE_WORKLOADS, "generate", String(num_samples)] as const;
  const timeSide = createSparkTimer(cluster, project, jobArgs, num_samples * FRAME_ROWS);
  const statistics = await bench.measure({
    rootlast: timeSide("rootlast"),
    baseline: timeSide("job"),
  });
  return { name: "spark/generate", goal: 1, note: NOTE, ...statistics };
}

export const benchmarkSpark: Benchmark = async function* (bench) {
  const cluster = await startCluster(bench);
  yield await measureGeneration(bench, cluster);

  const rowCount = bench.scaleCount(2_000_000);
  const directory = await bench.createTemporaryDirectory();
  const [input, progressPath] = [join(directory, "input"), join(directory, "progress")];
  await createInput(cluster.python, input, rowCount, 40);
  const project = await createProject(bench, {}, { transform: { input, ...TEXT_TRANSFORM } });
  const timeSide = createSparkTimer(
    cluster,
    project,
    [TRANSFORM_WORKLOADS, "transform", input],
    rowCount,
  );
  const measureScenario = async (name: string, goal: number, scenario?: Scenario) => ({
    name: `spark/${name}`,
    goal,
    note: NOTE,
    ...(await bench.measure({
      rootlast: timeSide("rootlast", scenario),
      baseline: timeSide("job", scenario),
    })),
  });
  yield await measureScenario("transform", 1);
  yield await measureScenario("lost-executor", 2, {
    properties: [`spark.executorEnv.BENCH_PROGRESS=${progressPath}`],
    async injectFault() {
      writeFileSync(progressPath, "");
      await waitForProgress(progressPath, 0.9 * rowCount);
      await cluster.killExecutor();
    },
  });

  const properties = [`spark.executorEnv.BENCH_STRAGGLER=${join(project.directory, "straggler")}`];
  const straggler = await measureScenario("straggler", 2, { properties });
  yield straggler;
  const speculation = { properties: [...properties, "spark.speculation=true"] };
  const tuned = await bench.measure({ baseline: timeSide("job", speculation) });
  yield { ...straggler, name: "spark/straggler/job-with-speculation", goal: undefined, ...tuned };
};
