import type { DomainContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { formatTime } from "../../util/time.ts";
import type { ShardProgress } from "../shards/progress.ts";
import { listCapacityFailures } from "./batches.ts";
import { checkCostLimit, checkRetryLimits, checkUniformFailure } from "./failure-rules.ts";
import {
  createCancelledState,
  createFailedState,
  createSuccessState,
  type TerminalState,
} from "./lifecycle.ts";
import { getLiveBatch, hasJobSucceeded, listBatchesSinceResume } from "./states.ts";

export type Decision =
  | { readonly next: "watch" | "publish" | "start" }
  | { readonly next: "wait"; readonly waiting: NonNullable<Run["waiting"]> }
  | { readonly next: "end"; readonly terminalState: TerminalState };

const INITIAL_BACKOFF_MS = 30_000;
const MAX_BACKOFF_MS = 15 * 60_000;

/** The next step of an active run, whose `batches`, `work` and `failures` must be up to date. */
export function decideNextStep(
  run: Run,
  progress: ShardProgress,
  context: DomainContext,
  now: number,
): Decision {
  const { registry } = context;
  const { task, output } = run.spec;
  const error =
    output && registry.getTask(run.spec).checkPublishable?.(task, output, progress.counters);
  if (error) return decideEnd(createFailedState(run, error.reason, error.remedy));
  if (output && run.work.done === run.work.total) return { next: "publish" };
  if (hasJobSucceeded(run)) return decideEnd(createSuccessState("succeeded"));

  const lastBatch = listBatchesSinceResume(run).at(-1);
  if (lastBatch?.state === "cancelled" && !lastBatch.stop_requested) {
    const reason = `Batch ${lastBatch.id} was cancelled from outside rootlast.`;
    return decideEnd(createCancelledState(run, reason));
  }
  const earlyFailure =
    checkCostLimit(run, progress, context) ?? checkUniformFailure(run, progress, registry);
  if (earlyFailure) return decideEnd(earlyFailure);
  if (getLiveBatch(run)) return { next: "watch" };
  if (lastBatch === undefined) return { next: "start" };

  const nonRetryableFailure = checkRetryLimits(run, progress, lastBatch, registry);
  if (nonRetryableFailure) return decideEnd(nonRetryableFailure);
  return decideBackoff(run, now) ?? { next: "start" };
}

function decideEnd(terminalState: TerminalState): Decision {
  return { next: "end", terminalState };
}

function decideBackoff(run: Run, now: number): Decision | undefined {
  const failures = listCapacityFailures(run);
  const [first, last] = [failures[0], failures.at(-1)];
  if (!first?.ended_at || !last?.ended_at || !last.failure) return undefined;
  const cause = last.failure.message;
  const deadline = Date.parse(first.ended_at) + run.spec.retry.capacity_deadline_s * 1000;
  const lastEndedAt = Date.parse(last.ended_at);
  if (lastEndedAt >= deadline) {
    const reason = `No batch could start within retry.capacity_deadline: ${cause}`;
    return decideEnd(createFailedState(run, reason, last.failure.remedy));
  }
  const delayMs = Math.min(INITIAL_BACKOFF_MS * 2 ** (failures.length - 1), MAX_BACKOFF_MS);
  const retryAt = Math.min(lastEndedAt + delayMs, deadline);
  if (now >= retryAt) return undefined;
  const waiting = { cause, next_try_at: formatTime(retryAt), deadline: formatTime(deadline) };
  return { next: "wait", waiting };
}
