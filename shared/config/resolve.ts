import type { Diagnostics, ParsedConfig, ResolvedTask, UriReference } from "../extension/config.ts";
import type { Environment, Registry, ServiceContext } from "../extension/context.ts";
import type { Executor } from "../extension/executor.ts";
import type { Deployment } from "../schema/deployment.ts";
import { isFieldName, MAX_LABELS } from "../schema/limits.ts";
import type { RunSpec } from "../schema/spec.ts";
import { HOUR_S } from "../util/time.ts";
import { areUrisOverlapping } from "../util/uri.ts";
import { checkCostCap } from "./cost-cap.ts";
import { checkResourceUses, listReservedPrefixes } from "./policy.ts";

/** A run as far as the config and the environment determine it, without reading storage. */
export interface ResolvedConfig {
  readonly config: ParsedConfig;
  readonly executor: Executor;
  readonly execution: Pick<RunSpec, "executor" | "staging_uri" | "labels" | "retry">;
  readonly work: ResolvedTask;
}

/**
 * `preferLocal` decides for a config that neither names nor implies an executor. The name of a local
 * executor selects whichever local executor runs the task's program.
 */
export function selectExecutor(
  config: ParsedConfig,
  registry: Registry,
  preferLocal: boolean,
): Executor {
  const name = config.common.executor?.name;
  const named = name === undefined ? undefined : registry.getExecutor(name);
  if (named && !named.isLocal) return named;
  const capable = Object.values(registry.executors).filter(
    ({ programs, isLocal }) => programs.includes(config.task.program) && (isLocal || !named),
  );
  const executor =
    capable.find((candidate) => candidate.matchesConfig(config)) ??
    capable.find(({ isLocal }) => isLocal === preferLocal) ??
    capable[0];
  if (executor === undefined) throw new Error(`No executor runs ${config.task.program} programs.`);
  return executor;
}

export function resolveConfig(
  config: ParsedConfig,
  { environment, registry }: Pick<ServiceContext, "environment" | "registry">,
  offline: boolean,
): ResolvedConfig {
  const { diagnostics } = config;
  const { deployment } = environment;
  const executor = selectExecutor(config, registry, environment.runsBatchesLocally);
  checkExecutorAvailable(executor, config, environment, offline);
  const { uses, ...resolved } = executor.parseConfig(config, environment, offline);
  const execution = { ...resolved, labels: parseLabels(config), retry: resolveRetry(config) };
  const work = config.taskConfig.resolve({
    environment,
    executor,
    executorSpec: execution.executor,
    dataproc: config.dataproc.values,
  });

  const output = work.newDataset ?? work.sourceDataset;
  if (output) checkOutputNotReserved(output, execution.staging_uri, deployment, diagnostics);
  const premiumResources = executor.findPremiumResources(execution.executor);
  checkCostCap(
    execution.retry,
    { ...premiumResources, tokens: work.usesTokens ?? false },
    diagnostics,
  );
  if (!executor.isLocal && deployment) {
    checkResourceUses([...uses, ...work.uses], deployment, diagnostics);
  } else if (!executor.isLocal && offline) {
    diagnostics.skipCheck("No deployment is set, so no deployment policy was applied.");
  }
  return { config, executor, execution, work };
}

function checkExecutorAvailable(
  { isLocal }: Executor,
  { diagnostics }: ParsedConfig,
  { runsBatchesLocally }: Environment,
  offline: boolean,
): void {
  const at = "executor.name";
  if (diagnostics.hasError(at)) return;
  if (isLocal && !runsBatchesLocally) {
    const fix = "Use dataproc_serverless, or run the config on your machine with `rootlast run`.";
    diagnostics.reject(at, "is local, but a deployment runs only on Dataproc", fix);
  } else if (!isLocal && runsBatchesLocally && !offline) {
    const fix = "Add --local, or set it to local.";
    diagnostics.reject(at, "names Dataproc, but this run is local", fix);
  }
}

function parseLabels({ dataproc, diagnostics }: ParsedConfig): Record<string, string> {
  const { labels = {} } = dataproc.values;
  const at = dataproc.getKeyPath("labels");
  const names = Object.keys(labels);
  if (names.length > MAX_LABELS) {
    diagnostics.reject(at, `has more than ${MAX_LABELS} entries`, "Remove some labels.");
  }
  if (!names.every(isFieldName)) {
    diagnostics.reject(at, "has a name that is empty, very long or like `__name__`", "Rename it.");
  }
  return labels;
}

function resolveRetry({ common: { retry = {} }, task }: ParsedConfig): RunSpec["retry"] {
  return {
    shard_tries: retry.shard_tries ?? (task.idempotent ? 3 : 1),
    shard_timeout_s: retry.shard_timeout ?? HOUR_S,
    max_batches: retry.max_batches ?? 10,
    capacity_deadline_s: retry.capacity_deadline ?? 6 * HOUR_S,
    max_cost_usd: retry.max_cost_usd ?? null,
    ...(retry.prices && { prices: retry.prices }),
  };
}

function checkOutputNotReserved(
  output: UriReference,
  stagingUri: string,
  deployment: Deployment | undefined,
  diagnostics: Diagnostics,
): void {
  const reserved = [
    { name: "the staging area", uri: stagingUri },
    ...(deployment ? listReservedPrefixes(deployment) : []),
  ].find(({ uri }) => areUrisOverlapping(output.uri, uri));
  if (reserved === undefined) return;
  const cause = `overlaps ${reserved.name}, ${reserved.uri}`;
  diagnostics.reject(output.at, cause, "Choose a path outside it.");
}
