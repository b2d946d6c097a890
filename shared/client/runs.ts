import { formatRunCommand } from "../domain/run/commands.ts";
import { rejectStateDirectoryConflict } from "../domain/run/conflicts.ts";
import { isGroup } from "../domain/run/group.ts";
import type { RunStatus } from "../domain/run/status.ts";
import type { Environment, ServiceContext } from "../extension/context.ts";
import type { StoredResponse } from "../schema/messages.ts";
import { type Run, RunState } from "../schema/run.ts";
import { createPage, listRuns, parseCursor, type RunFilter } from "../services/query/list-runs.ts";
import {
  getLiveStatus,
  readShardedStatus,
  readStatus,
  type ShardedStatus,
} from "../services/query/status.ts";
import { isClaimedElsewhere, readClaim } from "../store/claims.ts";
import { expandGroup, loadMembers } from "../store/groups.ts";
import { listRejections } from "../store/responses.ts";
import { loadRun } from "../store/runs.ts";
import { getErrorMessage } from "../util/errors.ts";
import { createValidationError, throwIfRejected } from "./errors.ts";
import { findMissingDirectory, followMovedConfigDirectory } from "./relocation.ts";
import { reconcileInProcess, sendRequest } from "./request.ts";
import type { Session } from "./session.ts";

const PAGE_SIZE = 50;

export const SHADOWED_RUN_MESSAGE = "A local run has the same ID. Add --local to select that one.";

export interface RunOptions {
  /** Search only local runs. Otherwise a Dataproc run takes precedence over a local one. */
  readonly local?: boolean | undefined;
}

export interface ListOptions extends RunOptions, RunFilter {}

export interface RunPage {
  readonly runs: RunStatus[];
  /** The `after` of the next page, if there is one. */
  readonly next: string | null;
}

export interface FoundRun {
  readonly run: Run;
  readonly context: ServiceContext;
}

/** The cloud context comes first, so that `cancel` never misses the run that is billed. */
async function openContexts(session: Session, { local }: RunOptions): Promise<ServiceContext[]> {
  const includesCloud = !local && (await session.hasCloudRuns());
  return Promise.all(
    includesCloud ? [session.openCloud(), session.openLocal()] : [session.openLocal()],
  );
}

export async function findRun(
  session: Session,
  runId: string,
  options: RunOptions,
): Promise<FoundRun> {
  return (await findOptionalRun(session, runId, options)) ?? throwRunNotFound(runId);
}

export async function findOptionalRun(
  session: Session,
  runId: string,
  options: RunOptions,
): Promise<FoundRun | undefined> {
  const matches: FoundRun[] = [];
  for (const context of await openContexts(session, options)) {
    const stored = await loadRun(runId, context);
    if (stored) matches.push({ run: stored.run, context });
  }
  if (matches.length > 1) session.log("INFO", SHADOWED_RUN_MESSAGE, { run_id: runId });
  const [found] = matches;
  if (!found?.context.environment.runsBatchesLocally) return found;
  const { run, context } = found;
  const [runWithOutput = run] = await expandGroup(run, context);
  const missingDirectory = findMissingDirectory(runWithOutput);
  if (missingDirectory === undefined) return found;
  await followMovedConfigDirectory(runWithOutput, missingDirectory, context);
  return { run: (await loadRun(runId, context))?.run ?? run, context };
}

/** For an operation that writes to the output of a local run, and reads no config. */
export async function requireOwnOutput({ run, context }: FoundRun): Promise<void> {
  if (!context.environment.runsBatchesLocally) return;
  for (const member of await loadMembers(run, context))
    await requireOwnOutput({ run: member, context });
  const layout = context.registry.getLayout(run);
  if (!layout) return;
  const missingDirectory = findMissingDirectory(run);
  if (missingDirectory !== undefined) {
    throw createValidationError(
      `${missingDirectory}, which contained the config and the output of the run ${JSON.stringify(run.run_id)}, no longer exists.`,
      `Run \`${formatRunCommand(run, "resume", "CONFIG")}\`, where CONFIG is the config's new path.`,
    );
  }
  const claim = (await readClaim(layout, context))?.claim;
  if (claim?.run_key === run.run_key && (await isClaimedElsewhere(claim, run, context))) {
    throwIfRejected(rejectStateDirectoryConflict(run, claim.staging_uri));
  }
}

export function throwRunNotFound(runId: string): never {
  throw createValidationError(
    `There is no run ${JSON.stringify(runId)}.`,
    "`rootlast list` shows the runs. Local ones are stored in ROOTLAST_HOME (./.rootlast), and a " +
      "deployment's need --deployment or ROOTLAST_DEPLOYMENT.",
  );
}

export async function requireStatus(context: ServiceContext, runId: string): Promise<RunStatus> {
  return (await readStatus(runId, context)) ?? throwRunNotFound(runId);
}

/** Remote batches finish without any process noticing, unless a client reconciles their run. */
export function needsReconcileOnRead({
  reconcilesInProcess,
  runsBatchesLocally,
}: Environment): boolean {
  return reconcilesInProcess && !runsBatchesLocally;
}

export async function getRunStatus(
  session: Session,
  runId: string,
  options: RunOptions,
): Promise<RunStatus> {
  const { run, context } = await findRun(session, runId, options);
  const mayAdvance = run.owes || isGroup(run, context.registry);
  if (!needsReconcileOnRead(context.environment) || !mayAdvance) return getLiveStatus(run, context);
  // After an error, the stored status is still returned.
  await reconcileInProcess(runId, context).catch((error: unknown) =>
    session.log("WARNING", "This status may be out of date", { error: getErrorMessage(error) }),
  );
  return requireStatus(context, runId);
}

/** Unlike `getRunStatus`, it never reconciles the run. */
export async function getShardedStatus(
  session: Session,
  runId: string,
  options: RunOptions,
): Promise<ShardedStatus> {
  const { run, context } = await findRun(session, runId, options);
  return readShardedStatus(run, context);
}

export async function requestCancel(
  session: Session,
  runId: string,
  options: RunOptions,
): Promise<RunStatus> {
  const { context } = await findRun(session, runId, options);
  await sendRequest({ action: "cancel", run_id: runId }, context, session.closeSignal);
  return requireStatus(context, runId);
}

export async function listAllRuns(session: Session, options: ListOptions): Promise<RunPage> {
  const { state, after, limit = PAGE_SIZE } = options;
  if (state !== undefined && !RunState.safeParse(state).success) {
    const fix = `Use one of ${RunState.options.join(", ")}.`;
    throw createValidationError(`${JSON.stringify(state)} is not a state.`, fix);
  }
  if (after !== undefined && parseCursor(after) === undefined) {
    const fix = "Use the cursor that the previous page returned.";
    throw createValidationError(`${JSON.stringify(after)} is not a cursor.`, fix);
  }
  const contexts = await openContexts(session, options);
  const pages = await Promise.all(
    contexts.map((context) => listRuns({ ...options, limit }, context)),
  );
  const hasMore = pages.some(({ next }) => next !== null);
  return createPage(
    pages.flatMap(({ runs }) => runs),
    limit,
    hasMore,
  );
}

export async function listAllRejections(
  session: Session,
  options: Pick<ListOptions, "limit" | "local">,
): Promise<StoredResponse[]> {
  const { limit = PAGE_SIZE } = options;
  const contexts = await openContexts(session, options);
  const pages = await Promise.all(contexts.map((context) => listRejections(limit, context)));
  return pages
    .flat()
    .sort((a, b) => (a.created_at < b.created_at ? 1 : -1))
    .slice(0, limit);
}
