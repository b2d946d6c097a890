import type { DomainContext, Registry } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { NO_USAGE } from "../../schema/usage.ts";
import { formatTime } from "../../util/time.ts";
import { formatShardRanges, listExhaustedShards, type ShardProgress } from "../shards/progress.ts";
import { updateBatch } from "./batches.ts";
import { formatRunCommand } from "./commands.ts";
import { computeCost } from "./cost.ts";
import { getLiveBatch, hasPendingSubmission, isActive, isTerminal } from "./states.ts";

type InitialFields = Pick<Run, "run_key" | "spec" | "source" | "codes" | "parent_run_id">;

export function createRun(fields: InitialFields, registry: Registry, now: number): Run {
  const { spec } = fields;
  return {
    version: 1,
    run_id: spec.run_id,
    state: "queued",
    reason: null,
    next_step: null,
    work: { total: registry.getTask(spec).listShards(spec.output).count, done: 0, failed: 0 },
    batches: [],
    failures: [],
    recovered: { count: 0, work_ids: "" },
    root: null,
    labels: spec.labels,
    created_at: formatTime(now),
    updated_at: formatTime(now),
    ended_at: null,
    progress_at: formatTime(now),
    cost_usd: 0,
    earlier_usage: NO_USAGE,
    counters: {},
    notes: [],
    waiting: null,
    slot: null,
    follow_ups: [],
    counts_after_batch: 0,
    steered_at: null,
    receipts_listed_at: null,
    root_sha256: null,
    output_lost: false,
    unannounced: [],
    owes: true,
    ...fields,
  };
}

export function applyProgress(run: Run, progress: ShardProgress, now: number): Run {
  const done = progress.committed.size;
  return {
    ...run,
    work: { total: run.work.total, done, failed: listExhaustedShards(run, progress).length },
    counters: progress.counters,
    // Stored here, because the status of a published run does not read its blocks.
    recovered: {
      count: progress.recovered.length,
      work_ids: formatShardRanges(progress.recovered),
    },
    progress_at: done === run.work.done ? run.progress_at : formatTime(now),
  };
}

export type TerminalState =
  | { readonly state: "published" | "succeeded"; readonly reason: null; readonly next_step: null }
  | { readonly state: "failed" | "cancelled"; readonly reason: string; readonly next_step: string };

export function createSuccessState(state: "published" | "succeeded"): TerminalState {
  return { state, reason: null, next_step: null };
}

export function createFailedState(run: Run, reason: string, remedy?: string | null): TerminalState {
  const resume = formatRunCommand(run, "resume");
  const next_step = remedy ? `${remedy} Then run: ${resume}` : `To try again, run: ${resume}`;
  return { state: "failed", reason, next_step };
}

export function createCancelledState(run: Run, reason: string): TerminalState {
  const next_step = `To continue it, run: ${formatRunCommand(run, "resume")}`;
  return { state: "cancelled", reason, next_step };
}

export function endRun(run: Run, terminalState: TerminalState, now: number): Run {
  const { state, reason } = terminalState;
  const at = formatTime(now);
  // The batch of a published run is about to exit, and gets a grace period to do so.
  const stopping = state === "published" ? run : requestBatchStop(run);
  const unannounced = [...run.unannounced, { state, reason, at }];
  return { ...stopping, ...terminalState, ended_at: at, waiting: null, unannounced };
}

export function requestBatchStop(run: Run): Run {
  const live = getLiveBatch(run);
  return live ? updateBatch(run, live.id, (batch) => ({ ...batch, stop_requested: true })) : run;
}

/** Fails a published run whose root has since been deleted or replaced. */
export function markOutputLost(run: Run, now: number): Run {
  const reason = `The run was published, but ${run.root} has since been deleted or replaced.`;
  const next_step = `To regenerate what is missing, run: ${formatRunCommand(run, "resume")}`;
  const work = { ...run.work, done: 0 };
  const lost = { ...run, root: null, root_sha256: null, output_lost: true, work };
  return endRun(lost, { state: "failed", reason, next_step }, now);
}

/** Whether a batch must still be closed, an event published or a config submitted. */
export function hasPendingActions(run: Run): boolean {
  return (
    run.batches.some(({ closed }) => !closed) ||
    run.unannounced.length > 0 ||
    hasPendingSubmission(run)
  );
}

/** Recomputes the fields that depend on the others. Called before every commit. */
export function updateDerivedFields(run: Run, context: DomainContext): Run {
  const owes = !isTerminal(run.state) || hasPendingActions(run);
  // `applyMembers` computes the state and cost of a group, which needs no slot.
  if (context.registry.getTask(run.spec).deriveMembers) return { ...run, owes };
  const hasLiveBatch = getLiveBatch(run) !== undefined;
  const needsSlot = isActive(run.state) && run.waiting === null;
  const slot = hasLiveBatch ? "held" : needsSlot ? "wanted" : null;
  return {
    ...run,
    state: isActive(run.state) ? (hasLiveBatch ? "running" : "queued") : run.state,
    slot: context.environment.maxLiveBatches === Infinity ? null : slot,
    cost_usd: computeCost(run, context).cost_usd,
    owes,
  };
}
