import { createGroupStatus, isGroup } from "../../domain/run/group.ts";
import { applyProgress, markOutputLost } from "../../domain/run/lifecycle.ts";
import { getLiveBatch, isTerminal } from "../../domain/run/states.ts";
import {
  createRunStatus,
  formatShardStates,
  markInterrupted,
  type RunStatus,
} from "../../domain/run/status.ts";
import type { ShardProgress } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { isBatchTerminal } from "../../schema/batch.ts";
import type { Run } from "../../schema/run.ts";
import { readShardProgress } from "../../store/blocks.ts";
import { hasLostOutput } from "../../store/claims.ts";
import { loadMembers } from "../../store/groups.ts";
import { describeFailures } from "../../store/receipts.ts";
import { loadRun } from "../../store/runs.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";

/** Longer than the gap between two batches, and than checking any but the largest outputs. */
const IDLE_TIMEOUT_MS = 60_000;

export async function readStatus(
  runId: string,
  context: ServiceContext,
): Promise<RunStatus | undefined> {
  const run = (await loadRun(runId, context))?.run;
  return run && getLiveStatus(run, context);
}

/**
 * Only reads. The blocks are newer than the run document between sweeps. A caller who may read the
 * document but not the buckets gets the document's values.
 */
export async function getLiveStatus(
  run: Run,
  context: ServiceContext,
  knownProgress?: ShardProgress,
): Promise<RunStatus> {
  if (isGroup(run, context.registry)) return readGroupStatus(run, context);
  const status = await catchPermanentError(readLiveStatus(run, context, knownProgress));
  if (!(status instanceof PermanentError)) return status;
  const notes = [...run.notes, `This could not be checked against storage: ${status.message}`];
  return createRunStatus({ ...run, notes }, undefined, context, context.clock.now());
}

async function readGroupStatus(group: Run, context: ServiceContext): Promise<RunStatus> {
  const runs = await loadMembers(group, context);
  const members = await Promise.all(runs.map((run) => getLiveStatus(run, context)));
  // A local member that waits for another one is idle, but has not been interrupted.
  const isAdvancing = members.some(({ state, progress, ended_at }) =>
    ended_at === null
      ? state === "running" && !progress.interrupted
      : context.clock.now() - Date.parse(ended_at) < IDLE_TIMEOUT_MS,
  );
  const clearInterrupted = (member: RunStatus): RunStatus =>
    isAdvancing && member.state === "queued"
      ? {
          ...member,
          reason: null,
          next_step: null,
          progress: { ...member.progress, interrupted: false },
        }
      : member;
  return createGroupStatus(group, members.map(clearInterrupted));
}

/** Blocks are redundant once a root exists, and stale once the output is lost. */
function hasCurrentBlocks({ root_sha256, output_lost }: Run): boolean {
  return root_sha256 === null && !output_lost;
}

async function readLiveStatus(
  run: Run,
  context: ServiceContext,
  knownProgress?: ShardProgress,
): Promise<RunStatus> {
  const now = context.clock.now();
  if (await hasLostOutput(run, context)) {
    return createRunStatus(markOutputLost(run, now), undefined, context, now);
  }
  if (!hasCurrentBlocks(run)) return createRunStatus(run, undefined, context, now);
  const [progress, interrupted] = await Promise.all([
    knownProgress ?? readShardProgress(run, context),
    isInterrupted(run, context),
  ]);
  const failures = await describeFailures(run, progress, context);
  const status = createRunStatus(
    { ...applyProgress(run, progress, now), failures },
    progress,
    context,
    now,
  );
  return interrupted ? markInterrupted(status) : status;
}

/** A run whose batches are local advances only while a command reconciles it. */
async function isInterrupted(
  run: Run,
  { environment, batches, clock }: ServiceContext,
): Promise<boolean> {
  if (isTerminal(run.state) || !environment.runsBatchesLocally) return false;
  const live = getLiveBatch(run);
  const status = live && (await batches.get(live));
  if (status?.failure?.kind === "interrupted") return true;
  const isIdle = status === undefined || isBatchTerminal(status.state);
  return isIdle && clock.now() - Date.parse(run.updated_at) > IDLE_TIMEOUT_MS;
}

export interface ShardedStatus {
  readonly run: RunStatus;
  /** See `formatShardStates`. */
  readonly shards: string;
}

export async function readShardedStatus(
  stored: Run,
  context: ServiceContext,
): Promise<ShardedStatus> {
  if (isGroup(stored, context.registry))
    return { run: await readGroupStatus(stored, context), shards: "" };
  const progress = hasCurrentBlocks(stored) ? await readShardProgress(stored, context) : undefined;
  const run = await getLiveStatus(stored, context, progress);
  if (progress) return { run, shards: formatShardStates(run, progress) };
  return { run, shards: (run.output_lost ? "m" : "d").repeat(run.work.total) };
}
