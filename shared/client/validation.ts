import { prepareFirstBatch } from "../domain/run/batch-plan.ts";
import type { Registry } from "../extension/context.ts";
import { formatProblem } from "../schema/problem.ts";
import type { ExecutorSpec, OutputSpec, RunSpec, TaskSpec } from "../schema/spec.ts";
import type { PlannedReuse } from "../services/reuse/plan-reuse.ts";
import { checkPlanVersion } from "../services/submit/resolve-image.ts";
import { validateConfig, type ValidatedConfig } from "../services/submit/validate-config.ts";
import { loadRun } from "../store/runs.ts";
import { sumBy } from "../util/collections.ts";
import { catchPermanentError, getErrorMessage, PermanentError } from "../util/errors.ts";
import {
  type ConfigOptions,
  loadConfig,
  type LoadedConfig,
  validateOffline,
} from "./config-source.ts";
import { RefusedError } from "./errors.ts";
import type { Session } from "./session.ts";
import { runWithTimeout } from "./timing.ts";

/** `plan` must work offline, so its requests to Google Cloud have a short timeout. */
const ONLINE_TIMEOUT = { timeoutMs: 10_000, signals: [], getTimeoutMessage: () => "no response" };

export interface ValidationSummary {
  readonly run_id: string;
  readonly executor: ExecutorSpec["name"];
  readonly route: TaskSpec["route"];
  /** Its size is unknown, and `work_count` null, if it depends on a dataset that was not read. */
  readonly output: (Pick<OutputSpec, "format" | "uri"> & Partial<OutputSpec>) | null;
  readonly work_count: number | null;
  /** Present if the run reads input files, and they were listed. */
  readonly inputs?: { readonly file_count: number; readonly byte_count: number };
  /** The ID of the first run that would follow. */
  readonly follow_up: string | null;
  /** Only for a config with `run.splits`: the run of each split. */
  readonly members?: readonly ValidationSummary[];
  readonly notes: readonly string[];
  /** The checks that are not possible from here. */
  readonly unchecked: readonly string[];
}

export interface RunPlan extends ValidationSummary {
  /** The first request to Dataproc, in REST form, with secrets by name. Null for a local run. */
  readonly request: object | null;
  /** Dataproc's bill if every cap were reached. Null if a price is unknown. */
  readonly max_cost_usd: number | null;
  readonly retry: RunSpec["retry"];
  /** For each run that has a dataset to reuse shards from. The shards have not been verified. */
  readonly reuse: readonly PlannedReuse[];
  /** The files that are staged with the run and its follow-ups: uploaded, unless the run is local. */
  readonly files: readonly { readonly uri: string; readonly size: number }[];
}

export async function validateConfigFile(
  session: Session,
  config: string,
  options: ConfigOptions,
): Promise<ValidationSummary> {
  const loaded = await loadConfig(session, config, options);
  return summarizeConfig(await validateOffline(loaded), loaded.context.registry);
}

export async function planRun(
  session: Session,
  config: string,
  options: ConfigOptions,
): Promise<RunPlan> {
  const loaded = await loadConfig(session, config, options);
  const { context } = loaded;
  const { environment, registry } = context;
  const offline = await validateOffline(loaded);
  // The request is exact only if the default image's record and any source dataset have been read.
  const dependsOnCloud = environment.deployment !== undefined || !offline.isWorkResolved;
  const validated = dependsOnCloud ? await tryValidateOnline(loaded, offline) : offline;
  const runs = validated.members.length > 0 ? validated.members : [validated];
  const { spec, code } = runs[0] ?? validated;
  await requireCurrentImage(runs[0] ?? validated, context);
  const executor = registry.getExecutor(spec.executor.name);
  // `tryValidateOnline` returns the offline spec if Google Cloud could not be read.
  const isReachable = environment.runsBatchesLocally || validated.spec !== offline.spec;
  const costs = runs.map((run) => executor.estimateMaxCost(run.spec, environment.prices));
  return {
    ...summarizeConfig(validated, registry),
    request: (await executor.describeRequest?.(prepareFirstBatch(spec, code, context))) ?? null,
    max_cost_usd: costs.includes(null) ? null : sumBy(costs, (cost) => cost ?? 0),
    retry: spec.retry,
    reuse: isReachable ? await planReuse(runs, context) : [],
    files: listStagedFiles(validated),
  };
}

/** A run that exists keeps its plan version and its image, so only a new run is checked. */
async function requireCurrentImage(
  validated: ValidatedConfig,
  context: LoadedConfig["context"],
): Promise<void> {
  const { run_id, plan_version = 1 } = validated.spec;
  const rejection = checkPlanVersion(plan_version, validated);
  if (rejection === undefined) return;
  const stored = await runWithTimeout(ONLINE_TIMEOUT, () => loadRun(run_id, context)).catch(
    () => undefined,
  );
  if (stored === undefined) throw new RefusedError(rejection.problems);
}

/** Omits a run whose sources cannot be read from here. */
async function planReuse(
  runs: readonly ValidatedConfig[],
  context: LoadedConfig["context"],
): Promise<PlannedReuse[]> {
  const { countReusableShards } = await import("../services/reuse/plan-reuse.ts");
  const results = runs.map((run) => catchPermanentError(countReusableShards(run, context)));
  return (await Promise.all(results)).flatMap((result) =>
    result === undefined || result instanceof PermanentError ? [] : result,
  );
}

function listStagedFiles({ codesByKey, programFiles }: ValidatedConfig): RunPlan["files"] {
  const files = [...codesByKey.values()].flatMap((code) => code.files);
  const sizes = new Map(files.map(({ uri, bytes }) => [uri, bytes.length]));
  for (const { file, source } of programFiles) {
    sizes.set(source instanceof Uint8Array ? file.name : source.uri, file.size);
  }
  return [...sizes].map(([uri, size]) => ({ uri, size }));
}

/** Returns `offline`, with a warning, if Google Cloud cannot be read. */
async function tryValidateOnline(
  { source, context }: LoadedConfig,
  offline: ValidatedConfig,
): Promise<ValidatedConfig> {
  const addWarning = (reason: string): ValidatedConfig => ({
    ...offline,
    warnings: [...offline.warnings, `Google Cloud could not be read: ${reason}`],
  });
  const online = await runWithTimeout(ONLINE_TIMEOUT, () => validateConfig(source, context)).catch(
    (error: unknown) => addWarning(getErrorMessage(error)),
  );
  if (!("problems" in online)) return online;
  // The deployment may be able to read what the caller cannot, and other errors may follow from that.
  const unreadable = online.problems.filter(({ code }) => code === "unreadable");
  const confirmedProblems = online.problems.filter(
    ({ missing_file }) => missing_file || unreadable.length === 0,
  );
  if (confirmedProblems.length > 0) throw new RefusedError(confirmedProblems);
  return addWarning(unreadable.map(formatProblem).join("\n"));
}

function summarizeMembers(configs: readonly ValidatedConfig[], registry: Registry) {
  const members = configs.map((config) => summarizeConfig(config, registry));
  return { members, work_count: sumBy(members, ({ work_count }) => work_count ?? 0) };
}

function summarizeConfig(
  { spec, isWorkResolved, followUps, members, warnings, skippedChecks }: ValidatedConfig,
  registry: Registry,
): ValidationSummary {
  const { output } = spec;
  return {
    run_id: spec.run_id,
    executor: spec.executor.name,
    route: spec.task.route,
    output: isWorkResolved ? output : output && { format: output.format, uri: output.uri },
    work_count: isWorkResolved ? registry.getTask(spec).listShards(output).count : null,
    ...(isWorkResolved && "inputs" in spec.task && { inputs: spec.task.inputs }),
    follow_up: (members[0]?.followUps ?? followUps)[0]?.run_id ?? null,
    ...(members.length > 0 && summarizeMembers(members, registry)),
    notes: warnings,
    unchecked: skippedChecks,
  };
}
