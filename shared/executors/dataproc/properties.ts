import type { BatchSpec } from "../../schema/batch.ts";
import type { DataprocSpec } from "../../schema/spec.ts";

export type Properties = Readonly<Record<string, string>>;

/** Lists the properties that hold secrets, so that `scrub` can redact their values. */
const SECRET_NAMES_PROPERTY = "spark.rootlast.hidden";

const MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors";
/** Spark's initial executor count is the largest of these, even above `MAX_EXECUTORS`. */
const INITIAL_COUNT_PROPERTIES = [
  "spark.executor.instances",
  "spark.dynamicAllocation.initialExecutors",
  "spark.dynamicAllocation.minExecutors",
];

/** Dataproc rejects a lower count. */
const MIN_EXECUTORS = 2;
const SERVERLESS_CORES = 4;

/** The Spark properties of a batch. `secrets` maps a property name to its secret value. */
export function buildSparkProperties(
  { plan }: BatchSpec,
  executor: DataprocSpec,
  secrets: Properties,
): Properties {
  const userProperties = stripSparkPrefix(executor.properties);
  const secretProperties = stripSparkPrefix(secrets);
  const names = Object.keys(secretProperties).toSorted();
  const mergedProperties = {
    // Dataproc's default of 0.3 suits short tasks. A shard is a long task, and should not be queued.
    ...(plan && { "spark.dynamicAllocation.executorAllocationRatio": "1.0" }),
    ...(names.length > 0 && { "spark.redaction.regex": buildRedactionRegex(names) }),
    ...userProperties,
    ...secretProperties,
  };
  const maxExecutors = computeMaxExecutors(executor, userProperties, plan?.workCount);
  const counts = INITIAL_COUNT_PROPERTIES.filter((name) => name in mergedProperties).map(
    (name): [string, string] => [
      name,
      String(Math.min(maxExecutors, parseCount(userProperties[name]) ?? maxExecutors)),
    ],
  );
  return {
    ...mergedProperties,
    ...Object.fromEntries(counts),
    [MAX_EXECUTORS]: String(maxExecutors),
    ...(plan && { "spark.rootlast.plan": plan.uri }),
    ...(names.length > 0 && { [SECRET_NAMES_PROPERTY]: names.join(",") }),
  };
}

/** Redacts the values of the batch's secret properties from `text`. */
export function redactSecrets(text: string, properties: Properties | null | undefined): string {
  const normalizedProperties = stripSparkPrefix(properties ?? {});
  return (normalizedProperties[SECRET_NAMES_PROPERTY]?.split(",") ?? [])
    .map((name) => normalizedProperties[name]?.trim() ?? "")
    .filter((secret) => secret !== "")
    .toSorted((a, b) => b.length - a.length)
    .reduce((scrubbed, secret) => scrubbed.replaceAll(secret, "[secret]"), text);
}

function computeMaxExecutors(
  executor: DataprocSpec,
  userProperties: Properties,
  workCount: number | undefined,
): number {
  // The executor size of a cluster is not known here, so assume one core.
  const defaultCores = executor.name === "dataproc_serverless" ? SERVERLESS_CORES : 1;
  const cores = parseCount(userProperties["spark.executor.cores"]) || defaultCores;
  const tasksPerExecutor = Math.max(
    1,
    Math.floor(cores / (parseCount(userProperties["spark.task.cpus"]) || 1)),
  );
  const usableCount = Math.ceil((workCount ?? Infinity) / tasksPerExecutor);
  const requestedCount = parseCount(userProperties[MAX_EXECUTORS]) ?? Infinity;
  return Math.max(MIN_EXECUTORS, Math.min(executor.max_executors, usableCount, requestedCount));
}

function parseCount(text: string | undefined): number | undefined {
  return text !== undefined && /^\s*\d+\s*$/.test(text) ? Number(text) : undefined;
}

/** Dataproc accepts `spark:spark.x` for `spark.x`, and returns a batch's properties in that form. */
function stripSparkPrefix(properties: Properties): Properties {
  return Object.fromEntries(
    Object.entries(properties).map(([name, value]) => [name.trim().replace(/^spark:/, ""), value]),
  );
}

/** Extends Spark's default pattern with `names`, to redact their values in its UI and event log. */
function buildRedactionRegex(names: readonly string[]): string {
  const literals = names.map((name) => name.replaceAll(/[^\w-]/g, "."));
  return ["(?i)secret|password|token|access[.]?key", ...literals].join("|");
}
