import { availableParallelism } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { LocalSparkSpec, Program } from "../../schema/spec.ts";

type Properties = Readonly<Record<string, string>>;

const SQL_DRIVER_CLASS = "org.apache.spark.sql.hive.thriftserver.SparkSQLCLIDriver";
const DRIVER_ENV_PREFIX = "spark.dataproc.driverEnv.";
/** These size a cluster, and local mode rejects some of their values. */
const CLUSTER_PROPERTY = /^spark\.(?:dynamicAllocation|(?:driver|executor|task)\.resource)\./;

export const LOOPBACK_ADDRESS = "127.0.0.1";

/** Mounts each `gs://<bucket>` at `<bucketDirectory>/<bucket>`, for all of Spark's own I/O. */
export function buildBucketMounts(buckets: readonly string[], bucketDirectory: string): Properties {
  const mounts = buckets.map((bucket): [string, string] => [
    `spark.hadoop.fs.viewfs.mounttable.${bucket}.linkFallback`,
    pathToFileURL(join(bucketDirectory, bucket)).href,
  ]);
  return {
    "spark.hadoop.fs.gs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
    ...Object.fromEntries(mounts),
  };
}

export function getDriverEnvironment({ properties }: LocalSparkSpec): Properties {
  return Object.fromEntries(
    Object.entries(properties)
      .filter(([name]) => name.startsWith(DRIVER_ENV_PREFIX))
      .map(([name, value]) => [name.slice(DRIVER_ENV_PREFIX.length), value]),
  );
}

/** The arguments of `spark-submit`. `overrides` take precedence over the config's properties. */
export function buildSubmitArgs(
  program: Program,
  spec: LocalSparkSpec,
  overrides: Properties,
): string[] {
  const userProperties = Object.entries(spec.properties).filter(
    ([name]) => name.startsWith("spark.") && !CLUSTER_PROPERTY.test(name),
  );
  const properties = {
    "spark.log.level": "WARN",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    ...Object.fromEntries(userProperties),
    "spark.driver.host": LOOPBACK_ADDRESS,
    "spark.driver.bindAddress": LOOPBACK_ADDRESS,
    ...overrides,
  };
  const { jars, files, archives, py_files } = program;
  const lists = Object.entries({ jars, files, archives, "py-files": py_files });
  // As on a cluster, a task gets four attempts.
  const maxFailures = spec.properties["spark.task.maxFailures"] ?? "4";
  return [
    `--master=local[${spec.parallelism ?? availableParallelism()},${maxFailures}]`,
    "--deploy-mode=client",
    ...Object.entries(properties).flatMap(([name, value]) => ["--conf", `${name}=${value}`]),
    ...lists.flatMap(([option, uris]) => (uris.length > 0 ? [`--${option}`, uris.join(",")] : [])),
    ...buildMainArgs(program),
  ];
}

/** `spark-internal` replaces the main file when the class is already on the class path. */
function buildMainArgs({ kind, main, args }: Program): string[] {
  if (kind === "main_class") return ["--class", main, "spark-internal", ...args];
  if (kind !== "sql") return [main, ...args];
  const variables = args.flatMap((variable) => ["--define", variable]);
  return ["--class", SQL_DRIVER_CLASS, "spark-internal", "-f", main, ...variables];
}
