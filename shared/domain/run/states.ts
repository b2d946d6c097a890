import type { Batch, ConfigSource, FollowUp, Run, RunState } from "../../schema/run.ts";
import type { Code } from "../../schema/spec.ts";

export function isTerminal(state: RunState): boolean {
  return ["published", "succeeded", "failed", "cancelled"].includes(state);
}

/** Whether the run may still start a batch. */
export function isActive(state: RunState): boolean {
  return state === "queued" || state === "running";
}

/** Whether it is too late for a cancel or a change of code to have an effect. */
export function isCommitted({ state }: Run): boolean {
  return state === "publishing" || state === "published" || state === "succeeded";
}

/** Only the last batch can be live. */
export function getLiveBatch(run: Run): Batch | undefined {
  const last = run.batches.at(-1);
  return last?.ended_at === null ? last : undefined;
}

/** The side effects of such a job have happened, regardless of a concurrent cancel or resume. */
export function hasJobSucceeded({ spec, batches }: Run): boolean {
  return spec.output === null && batches.at(-1)?.state === "succeeded";
}

/** The batches that count against attempt limits, caps and deadlines. */
export function listBatchesSinceResume(run: Run): Batch[] {
  return run.batches.filter((batch) => batch.number > run.counts_after_batch);
}

export function getLastBatchNumber(run: Run): number {
  return Math.max(run.batches.at(-1)?.number ?? 0, run.counts_after_batch);
}

/** The code that new batches use. */
export function getCurrentCode({ codes }: Pick<Run, "codes">): Code {
  const code = codes.at(-1);
  if (code === undefined) throw new Error("run.codes is empty; expected at least one entry.");
  return code;
}

export function listPendingFollowUps({ state, follow_ups }: Run): FollowUp[] {
  return state === "published" ? follow_ups.filter(({ submitted }) => !submitted) : [];
}

/** The queued request of a table version that has ended, unless it has been rejected. */
export function getPendingRequest({ state, queued_request }: Run): ConfigSource | undefined {
  return isTerminal(state) && queued_request?.rejection === null
    ? queued_request.source
    : undefined;
}

/** Whether a run that has ended must still submit a follow-up or its table's next version. */
export function hasPendingSubmission(run: Run): boolean {
  return listPendingFollowUps(run).length > 0 || getPendingRequest(run) !== undefined;
}

/** Removes the queued request, unless it was sent after `sentAt`. */
export function dropQueuedRequest(run: Run, sentAt: string): Run {
  const { queued_request, ...rest } = run;
  return queued_request && queued_request.source.requested_at <= sentAt ? rest : run;
}
