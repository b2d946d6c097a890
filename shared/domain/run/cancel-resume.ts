import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import { createCancelledState, createSuccessState, endRun, requestBatchStop } from "./lifecycle.ts";
import {
  getLastBatchNumber,
  getLiveBatch,
  hasJobSucceeded,
  isActive,
  isCommitted,
} from "./states.ts";

/** Whether a command is the last one that was applied, or was sent before it. */
export function isStaleCommand(run: Run, sentAt: string): boolean {
  return run.steered_at !== null && sentAt <= run.steered_at;
}

export function cancelRun(run: Run, sentAt: string, now: number): Run | Rejection {
  if (isStaleCommand(run, sentAt)) return run;
  if (isCommitted(run)) {
    const cause = `it is too late to cancel: the run's state is ${run.state}`;
    return createRejection("run_id", cause, "There is nothing left to stop.");
  }
  const updated = { ...cancelQueuedRequest(run, sentAt), steered_at: sentAt };
  if (!isActive(run.state)) return updated;
  return confirmCancel({ ...requestBatchStop(updated), state: "cancelling", waiting: null }, now);
}

function cancelQueuedRequest(run: Run, sentAt: string): Run {
  const source = run.queued_request?.source;
  if (source === undefined || source.requested_at > sentAt) return run;
  return { ...run, queued_request: { source, rejection: "the run was cancelled" } };
}

/** Ends a cancelling run if its batch has ended. */
export function confirmCancel(run: Run, now: number): Run {
  if (getLiveBatch(run)) return run;
  const terminalState = hasJobSucceeded(run)
    ? createSuccessState("succeeded")
    : createCancelledState(run, "Cancelled on request.");
  return endRun(run, terminalState, now);
}

/** Resets the attempt limits, caps and deadlines of a stopped run. Any other run just continues. */
export function resumeRun(run: Run, sentAt: string): Run {
  const updated = { ...run, steered_at: sentAt };
  if (isActive(run.state) || isCommitted(run)) return updated;
  return {
    ...updated,
    state: "queued",
    reason: null,
    next_step: null,
    ended_at: null,
    failures: [],
    work: { ...run.work, failed: 0 },
    root_sha256: null,
    output_lost: false,
    counts_after_batch: getLastBatchNumber(run),
  };
}
