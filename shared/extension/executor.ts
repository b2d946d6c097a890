import type { BatchClient } from "../ports/batch-client.ts";
import type { BatchSpec } from "../schema/batch.ts";
import type { InboundEvent } from "../schema/messages.ts";
import type { Prices } from "../schema/prices.ts";
import type { ExecutorSpec, Program, RunSpec } from "../schema/spec.ts";
import type { PremiumResources } from "../schema/usage.ts";
import type { Diagnostics, ParsedConfig, ResourceUse } from "./config.ts";
import type { Environment } from "./context.ts";
import type { Task } from "./task.ts";

export type ResolvedExecutor = Pick<RunSpec, "executor" | "staging_uri"> & {
  readonly uses: readonly ResourceUse[];
};

/** A way to run batches. `Spec` is its stored form. */
export interface Executor<Spec extends ExecutorSpec = ExecutorSpec> {
  readonly programs: readonly Task["program"][];
  /** Batches run on this machine, so they use its disk and its Python environment. */
  readonly isLocal: boolean;
  /** `executor.name` does not accept it: the name of another local executor selects it. */
  readonly isUnnamed?: boolean;
  /** Whether a config chooses the container image. */
  readonly supportsImages: boolean;
  /** Whether a batch's billed usage arrives after the batch has ended. */
  readonly reportsUsage: boolean;
  /** How long after the first `create` call a batch can still appear. */
  readonly createWindowMs: number;
  readonly outOfMemoryRemedy: string;

  /** Whether a config that has no `executor.name` implies this executor. */
  matchesConfig(config: ParsedConfig): boolean;
  /** With `offline`, values that only a deployment can supply become placeholders. */
  parseConfig(config: ParsedConfig, environment: Environment, offline: boolean): ResolvedExecutor;
  /** Checks a program of the user's against the runtime. */
  checkProgram?(program: Program, spec: Spec, diagnostics: Diagnostics): void;
  findPremiumResources(spec: Spec): PremiumResources;
  /** The cost in USD if every cap were reached, or null if a price is unknown. */
  estimateMaxCost(spec: RunSpec & { executor: Spec }, prices: Prices): number | null;
  /** The API request that creates `batch`, with secrets by name. */
  describeRequest?(batch: BatchSpec): Promise<object>;
  /** Imports its client library on demand, so that commands which need no batch start quickly. */
  connect(host: ExecutorHost): Promise<BatchClient & { close?(): Promise<void> }>;
}

export interface ExecutorHost {
  readonly environment: Environment;
  /** Delivers an event to the services in this process. */
  readonly pushEvent: (event: InboundEvent) => void;
}
