import type { Executor } from "../../extension/executor.ts";
import {
  type BatchFailure,
  type BatchRef,
  type BatchStatus,
  isBatchTerminal,
} from "../../schema/batch.ts";
import type { WorkError } from "../../schema/receipt.ts";
import type { Batch, Run } from "../../schema/run.ts";
import { addUsage, NO_USAGE } from "../../schema/usage.ts";
import { takeLastWhile } from "../../util/collections.ts";
import { formatTime } from "../../util/time.ts";
import { listBatchesSinceResume } from "./states.ts";

/** Usage normally arrives within two minutes of the end. After this timeout it counts as lost. */
const USAGE_TIMEOUT_MS = 15 * 60_000;
/** How many recent batches that no cap counts are kept, which bounds the run document. */
const HISTORY_LENGTH = { billed: 50, unbilled: 9 };

export function createBatchRecord(
  run: Run,
  ref: BatchRef,
  fields: Pick<Batch, "number" | "work_count" | "create_by">,
  now: number,
): Batch {
  const { executor } = run.spec;
  return {
    ...ref,
    ...fields,
    state: "creating",
    done_before: run.work.done,
    created_at: formatTime(now),
    ended_at: null,
    failure: null,
    stop_requested: false,
    usage: null,
    usage_final: false,
    metered_at: null,
    delete_when_ended: "delete_batch" in executor && executor.delete_batch,
    closed: false,
    console_url: null,
    output_uri: null,
  };
}

export function addBatch(run: Run, batch: Batch): Run {
  const all = [...run.batches, batch];
  const [firstCapacityFailure] = listCapacityFailures(run);
  const batches = all.filter((entry, index) => {
    const age = all.length - index;
    if (!entry.closed || entry === firstCapacityFailure) return true;
    if (!countsAgainstCap(entry)) return age <= HISTORY_LENGTH.unbilled;
    return age <= HISTORY_LENGTH.billed || entry.number > run.counts_after_batch;
  });
  const earlier_usage = all
    .filter((entry) => !batches.includes(entry))
    .reduce((total, { usage }) => total && usage && addUsage(total, usage), run.earlier_usage);
  return { ...run, batches, earlier_usage, waiting: null, progress_at: batch.created_at };
}

/** The latest consecutive batches that failed for capacity. The deadline counts from the first. */
export function listCapacityFailures(run: Run): Batch[] {
  return takeLastWhile(listBatchesSinceResume(run), ({ failure }) => failure?.kind === "capacity");
}

export function updateBatch(run: Run, id: string, update: (batch: Batch) => Batch): Run {
  return { ...run, batches: run.batches.map((batch) => (batch.id === id ? update(batch) : batch)) };
}

export function countsAgainstCap({ failure }: Batch): boolean {
  return failure?.kind !== "capacity" && failure?.kind !== "interrupted";
}

/** Closes a batch whose final status the executor will never report. */
export function closeAsFailed(batch: Batch, failure: BatchFailure, now: number): Batch {
  return { ...batch, state: "failed", ended_at: formatTime(now), failure, closed: true };
}

export function markNeverCreated(batch: Batch, failure: BatchFailure, now: number): Batch {
  const failed = closeAsFailed(batch, truncateMessage(failure), now);
  return { ...failed, usage: NO_USAGE, usage_final: true };
}

/** `status` is undefined if the executor has no such batch. `now` precedes the request for it. */
export function applyBatchStatus(
  batch: Batch,
  status: BatchStatus | undefined,
  executor: Executor,
  now: number,
): Batch {
  if (status === undefined) return applyAbsence(batch, executor, now);
  const updated = {
    ...applyUsage(batch, status, now),
    console_url: status.consoleUrl,
    output_uri: status.outputUri ?? batch.output_uri,
  };
  if (batch.ended_at !== null) return updated;
  const failure = status.failure && truncateMessage(status.failure);
  const ended_at = isBatchTerminal(status.state) ? formatTime(now) : null;
  return { ...updated, state: status.state, failure, ended_at };
}

function applyAbsence(batch: Batch, executor: Executor, now: number): Batch {
  if (batch.ended_at !== null) return { ...batch, closed: true };
  if (formatTime(now) <= batch.create_by) return batch;
  if (batch.state !== "creating") {
    const message = "The batch was deleted before its final state was read.";
    return closeAsFailed(batch, { kind: "program", message, remedy: null }, now);
  }
  const kind = executor.isLocal ? "interrupted" : "capacity";
  const message = "The request to create the batch had no effect.";
  return markNeverCreated(batch, { kind, message, remedy: null }, now);
}

function applyUsage(batch: Batch, status: BatchStatus, now: number): Batch {
  const total = status.usage ?? (status.failure?.kind === "capacity" ? NO_USAGE : null);
  if (total !== null) return { ...batch, usage: total, usage_final: true };
  const rate = status.usagePerSecond;
  if (rate === null || batch.ended_at !== null) return batch;
  const seconds = Math.max(0, now - Date.parse(batch.metered_at ?? batch.created_at)) / 1000;
  const usage = addUsage(batch.usage ?? NO_USAGE, rate, seconds);
  return { ...batch, usage, metered_at: formatTime(now) };
}

/** The driver's error is more specific than the executor's. */
export function applyDriverError(batch: Batch, error: WorkError): Batch {
  const summary = `The driver stopped before its work was done: ${error.message.slice(0, 1000)}`;
  const message = `${summary}\n${error.traceback.slice(-1500).trim()}`.trim();
  return { ...batch, failure: { kind: "permanent", message, remedy: null } };
}

/** Whether the batch has ended, and its usage is final or no longer expected. */
export function canClose(batch: Batch, { reportsUsage }: Executor, now: number): boolean {
  if (batch.closed || batch.ended_at === null) return false;
  return batch.usage_final || !reportsUsage || now - Date.parse(batch.ended_at) > USAGE_TIMEOUT_MS;
}

function truncateMessage(failure: BatchFailure): BatchFailure {
  return { ...failure, message: failure.message.slice(0, 1000) };
}
