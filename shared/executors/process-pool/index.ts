import { posix } from "node:path";
import type { Executor } from "../../extension/executor.ts";
import { NO_PREMIUM_RESOURCES } from "../../schema/usage.ts";

/** Runs the worker in child processes of the command. */
export const processPoolExecutor: Executor = {
  programs: ["worker"],
  isLocal: true,
  supportsImages: false,
  reportsUsage: false,
  // Short, because after a command is killed during creation the next one waits this long.
  createWindowMs: 3000,
  outOfMemoryRemedy:
    "It ran out of memory: lower executor.parallelism, or use less for each sample.",

  matchesConfig: () => false,
  parseConfig: ({ common }, { stateDirectory = "/" }) => ({
    executor: { name: "local", parallelism: common.executor?.parallelism ?? null },
    staging_uri: posix.join(stateDirectory, "staging"),
    uses: [],
  }),
  findPremiumResources: () => NO_PREMIUM_RESOURCES,
  estimateMaxCost: () => 0,

  async connect({ environment: { stateDirectory }, pushEvent }) {
    if (stateDirectory === undefined) throw new Error("A local batch requires a state directory.");
    const { createProcessBatchClient } = await import("./batch-client.ts");
    return createProcessBatchClient(posix.join(stateDirectory, "batches"), pushEvent);
  },
};
