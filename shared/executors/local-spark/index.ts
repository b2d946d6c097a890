import { posix } from "node:path";
import { DEFAULT_RUNTIME, parseProperties, RUNTIMES } from "../../config/spark.ts";
import type { Diagnostics, ParsedConfig } from "../../extension/config.ts";
import type { Executor } from "../../extension/executor.ts";
import type { LocalSparkSpec, Program } from "../../schema/spec.ts";
import { NO_PREMIUM_RESOURCES } from "../../schema/usage.ts";

/** The keys of `executor.dataproc` without which a job may behave differently. */
const IGNORED_KEYS = ["image_uri", "secret_properties", "metastore_service"] as const;

function parseSpec(config: ParsedConfig): LocalSparkSpec {
  const { common, dataproc, diagnostics } = config;
  const { runtime_version = DEFAULT_RUNTIME } = dataproc.values;
  if (!RUNTIMES.has(runtime_version)) {
    diagnostics.reject(
      dataproc.getKeyPath("runtime_version"),
      `is ${runtime_version}, whose Spark version rootlast does not know`,
      `For a local run, use one of: ${[...RUNTIMES.keys()].join(", ")}.`,
    );
  }
  for (const key of IGNORED_KEYS) {
    if (dataproc.values[key] !== undefined)
      diagnostics.warn(`A local job does not use executor.dataproc.${key}.`);
  }
  const parallelism = common.executor?.parallelism ?? null;
  return { name: "local_spark", parallelism, runtime_version, properties: parseProperties(config) };
}

/** PySpark 3 is published only for Scala 2.12. */
function checkScalaVersion(program: Program, spec: LocalSparkSpec, diagnostics: Diagnostics): void {
  const runtime = RUNTIMES.get(spec.runtime_version);
  const hasJars = program.kind === "main_jar" || program.jars.length > 0;
  if (!hasJars || !runtime?.spark.startsWith("3.") || runtime.scala === "2.12") return;
  diagnostics.warn(
    `Local Spark ${runtime.spark} has Scala 2.12, but runtime ${spec.runtime_version} has Scala ${runtime.scala}. A jar that is written in Scala needs a build for each.`,
  );
}

/** Runs a job with `spark-submit` in local mode, as a child process of the command. */
export const localSparkExecutor: Executor<LocalSparkSpec> = {
  programs: ["spark"],
  isLocal: true,
  isUnnamed: true,
  supportsImages: false,
  reportsUsage: false,
  // Short, because after a command is killed during creation the next one waits this long.
  createWindowMs: 3000,
  outOfMemoryRemedy:
    "It ran out of memory: raise spark.driver.memory in executor.dataproc.properties, or lower executor.parallelism.",

  matchesConfig: () => false,
  parseConfig: (config, { stateDirectory = "/" }) => ({
    executor: parseSpec(config),
    staging_uri: posix.join(stateDirectory, "staging"),
    uses: [],
  }),
  checkProgram: checkScalaVersion,
  findPremiumResources: () => NO_PREMIUM_RESOURCES,
  estimateMaxCost: () => 0,

  async connect({ environment: { stateDirectory, bucketDirectory }, pushEvent }) {
    if (stateDirectory === undefined || bucketDirectory === undefined)
      throw new Error("A local batch requires a state directory and a bucket directory.");
    const [{ createLocalBatchClient }, { prepareSparkProgram }] = await Promise.all([
      import("../../adapters/local/batch-client.ts"),
      import("./program.ts"),
    ]);
    return createLocalBatchClient(
      posix.join(stateDirectory, "batches"),
      pushEvent,
      (batch, directory) => prepareSparkProgram(batch, directory, bucketDirectory),
    );
  },
};
