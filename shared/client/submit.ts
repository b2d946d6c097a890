import { type ClosableContext, openLocalContext } from "../app/wiring.ts";
import { formatFreshCommand } from "../domain/run/commands.ts";
import { getLiveBatch } from "../domain/run/states.ts";
import type { RunStatus } from "../domain/run/status.ts";
import type { ServiceContext } from "../extension/context.ts";
import { followMovedOutput } from "../store/relocation.ts";
import { PermanentError } from "../util/errors.ts";
import { formatCommand } from "../util/shell.ts";
import { isGcsUri } from "../util/uri.ts";
import {
  type ConfigOptions,
  loadConfig,
  type LoadedConfig,
  validateOnline,
} from "./config-source.ts";
import { createValidationError, throwIfRejected } from "./errors.ts";
import { type ConfigRequest, sendRequest } from "./request.ts";
import {
  findOptionalRun,
  requireOwnOutput,
  requireStatus,
  type RunOptions,
  throwRunNotFound,
} from "./runs.ts";
import type { Session } from "./session.ts";
import { sleepWithBackoff } from "./timing.ts";
import { requireConfigForNewCode, uploadConfig } from "./upload.ts";

const BATCH_CREATION_TIMEOUT_MS = 30_000;
/** A run that has no slot after this long is queued behind others. */
const SLOT_TIMEOUT_MS = 5000;

export interface SubmitOptions extends ConfigOptions {
  /** Replace the local run of this ID. Its dataset remains until the new one is complete. */
  readonly fresh?: boolean | undefined;
}

export interface ResumeOptions extends RunOptions, ConfigOptions {
  /** A config with other executor or retry settings. */
  readonly config?: string | undefined;
  /** Let changed code, or another image, generate the missing shards. */
  readonly newCode?: boolean | undefined;
}

export async function submitConfig(
  session: Session,
  config: string,
  options: SubmitOptions,
): Promise<RunStatus> {
  const loaded = await loadConfig(session, config, options);
  if (options.fresh) await discardPreviousRun(loaded);
  const runId = await sendConfig({ action: "run" }, loaded, session);
  return waitUntilStarted(runId, loaded.context, session.closeSignal);
}

export async function requestResume(
  session: Session,
  runId: string,
  options: ResumeOptions,
): Promise<RunStatus> {
  const { config, overrides, newCode } = options;
  const found = await findOptionalRun(session, runId, options);
  const request = { action: "resume", run_id: runId, new_code: newCode } as const;
  if (config === undefined) {
    const { run, context } = found ?? throwRunNotFound(runId);
    await requireOwnOutput({ run, context });
    if (newCode) requireConfigForNewCode(run, context.environment);
    await sendRequest({ ...request, overrides }, context, session.closeSignal);
    return waitUntilStarted(runId, context, session.closeSignal);
  }

  // If the run's document is lost, the config identifies its claim and its staging area.
  const local = found ? found.context.environment.runsBatchesLocally : options.local;
  const loaded = await loadConfig(session, config, { overrides, local });
  if (found && loaded.context !== found.context) {
    throw createValidationError(
      `The run is on Dataproc, but ${config} names the local executor.`,
      "Resume it with a config for Dataproc.",
    );
  }
  await sendConfig(request, loaded, session);
  return waitUntilStarted(runId, loaded.context, session.closeSignal);
}

/** A deployment responds before it creates the batch, so this waits briefly for the batch. */
async function waitUntilStarted(
  runId: string,
  context: ServiceContext,
  signal: AbortSignal,
): Promise<RunStatus> {
  const { runsBatchesLocally, reconcilesInProcess } = context.environment;
  const startedAt = performance.now();
  for (;;) {
    const status = await requireStatus(context, runId);
    const runs = status.members ?? [status];
    if (runsBatchesLocally) for (const run of runs) await requirePublishedFiles(run, context);
    const isCreating = runs.some((run) => getLiveBatch(run)?.state === "creating");
    const timeoutMs = isCreating
      ? BATCH_CREATION_TIMEOUT_MS
      : runs.some(({ slot }) => slot === "wanted")
        ? SLOT_TIMEOUT_MS
        : 0;
    if (reconcilesInProcess || performance.now() - startedAt >= timeoutMs) return status;
    await sleepWithBackoff(startedAt, signal);
  }
}

/** Submission reads only the root, which can exist after the files that it references are deleted. */
async function requirePublishedFiles(run: RunStatus, context: ServiceContext): Promise<void> {
  const { state, spec } = run;
  if (state !== "published" || spec.output === null) return;
  const { verifyDataset } = await import("../services/maintain/verify.ts");
  const { uri, faults } = await verifyDataset(spec.output.uri, context, { sizesOnly: true });
  const [first] = faults;
  if (first === undefined) return;
  const count = faults.length === 1 ? "a file" : `${faults.length} files`;
  throw new PermanentError(
    `${uri} was published, but has since lost ${count}: ${first.path} ${first.fault}.`,
    `Restore the files with \`${formatCommand("repair", uri)}\`, or generate the dataset again with \`${formatFreshCommand(run)}\`.`,
  );
}

async function discardPreviousRun(loaded: LoadedConfig): Promise<void> {
  const { context } = loaded;
  if (!context.environment.runsBatchesLocally) {
    throw createValidationError(
      "--fresh replaces only a local run, and this config is for Dataproc.",
      "Add --local, or choose a new run.run_id and storage.path.",
    );
  }
  // Validation comes first, so that an invalid config discards nothing.
  const validated = await validateOnline(loaded);
  for (const { spec } of [validated, ...validated.members])
    await followMovedOutput(spec, loaded.source, context);
  const { discardRunWithMembers } = await import("../services/maintain/discard-group.ts");
  const opened: ClosableContext[] = [];
  const openStateDirectory = async (stateDirectory: string): Promise<ServiceContext> => {
    const other = await openLocalContext(stateDirectory, context.log);
    opened.push(other);
    return other;
  };
  try {
    throwIfRejected((await discardRunWithMembers(validated, context, openStateDirectory)) ?? {});
  } finally {
    await Promise.all(opened.map((other) => other.close()));
  }
}

/** Returns the ID of the config's run. */
function sendConfig(
  request: ConfigRequest,
  loaded: LoadedConfig,
  session: Session,
): Promise<string> {
  const { uri, overrides, context } = loaded;
  const { deployment } = context.environment;
  if (deployment && !isGcsUri(uri)) return uploadConfig(request, loaded, deployment, session);
  return sendRequest({ ...request, config_uri: uri, overrides }, context, session.closeSignal);
}
