import type { Executor } from "../../extension/executor.ts";
import type { DataprocSpec } from "../../schema/spec.ts";
import { NO_PREMIUM_RESOURCES } from "../../schema/usage.ts";
import { parseDataprocConfig } from "./config.ts";
import { estimateServerlessMaxCost, findRequestedResources } from "./cost.ts";
import { CREATE_WINDOW_MS } from "./limits.ts";
import { checkScalaVersions } from "./runtimes.ts";

/** These keys also apply to a local run, so they do not imply Dataproc. */
const PORTABLE_KEYS = ["extra_packages", "labels"];

const common = {
  programs: ["worker", "spark"],
  isLocal: false,
  createWindowMs: CREATE_WINDOW_MS,
  outOfMemoryRemedy:
    "It ran out of memory: raise spark.executor.memoryOverhead in executor.dataproc.properties.",
  describeRequest: async (batch) => (await import("./request.ts")).buildDataprocRequest(batch),
  connect: async () => (await import("./connect.ts")).createDataprocBatchClient(),
} satisfies Partial<Executor<DataprocSpec>>;

export const dataprocServerlessExecutor: Executor<DataprocSpec> = {
  ...common,
  supportsImages: true,
  reportsUsage: true,
  matchesConfig: ({ dataproc: { values } }) =>
    values.cluster === undefined && Object.keys(values).some((key) => !PORTABLE_KEYS.includes(key)),
  parseConfig: (...args) => parseDataprocConfig("dataproc_serverless", ...args),
  checkProgram: checkScalaVersions,
  findPremiumResources: findRequestedResources,
  estimateMaxCost: estimateServerlessMaxCost,
};

/** Submits jobs to an existing cluster, whose cost does not depend on the job. */
export const dataprocClusterExecutor: Executor<DataprocSpec> = {
  ...common,
  supportsImages: false,
  reportsUsage: false,
  matchesConfig: ({ dataproc }) => dataproc.values.cluster !== undefined,
  parseConfig: (...args) => parseDataprocConfig("dataproc_cluster", ...args),
  findPremiumResources: () => NO_PREMIUM_RESOURCES,
  estimateMaxCost: () => null,
};
