import { isDeepStrictEqual } from "node:util";
import { canClose, updateBatch } from "../../domain/run/batches.ts";
import {
  dropQueuedRequest,
  getLiveBatch,
  getPendingRequest,
  listPendingFollowUps,
} from "../../domain/run/states.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { formatProblem } from "../../schema/problem.ts";
import type { Batch, FollowUp, Run } from "../../schema/run.ts";
import { refreshGroup } from "../../store/groups.ts";
import { updateRun } from "../../store/runs.ts";
import { sha256 } from "../../util/hash.ts";
import { handleRequestOnce } from "../submit/respond.ts";
import { submitRun } from "../submit/submit-run.ts";

/** Long enough for the driver of a published run to detect that its work is done, and exit. */
const DRIVER_EXIT_GRACE_MS = 2 * 60_000;

type RunUpdate = (run: Run) => Run;

/**
 * Executes the run's pending actions, then marks the successful ones complete. Actions must be
 * idempotent: a crash before the update repeats them. A failed action does not block the others.
 */
export async function runPendingActions(run: Run, context: ServiceContext): Promise<void> {
  const { batches, registry, clock } = context;
  // Stored before the end event is marked as published, so that the sweep finds the group's next step.
  const endedGroupId = run.unannounced.length > 0 ? run.group_id : undefined;
  if (endedGroupId) await refreshGroup(endedGroupId, context);
  const now = clock.now();
  const closable = run.batches.filter((batch) =>
    canClose(batch, registry.getExecutor(batch.executor), now),
  );
  const results = await Promise.allSettled([
    ...listBatchesToCancel(run, now).map((batch) => batches.cancel(batch)),
    ...closable.map((batch) => closeBatch(batch, context)),
    ...run.unannounced.map((event) => publishEndEvent(run, event, context)),
    ...listPendingFollowUps(run).map((followUp) => submitFollowUp(run, followUp, context)),
  ]);
  const updates = results.flatMap(
    (result) => (result.status === "fulfilled" && result.value) || [],
  );
  const applyUpdates = (current: Run): Run =>
    updates.reduce((next, update) => update(next), current);
  const updated = updates.length > 0 ? await updateRun(run, applyUpdates, context) : run;
  // After the update, because the next version would publish this one's end event again.
  if (updated?.unannounced.length === 0) await submitQueuedRequest(updated, context);
  if (endedGroupId) await context.bus.requestReconcile(endedGroupId);
  const failed = results.find((result) => result.status === "rejected");
  if (failed) throw failed.reason;
}

function listBatchesToCancel(run: Run, now: number): Batch[] {
  const live = getLiveBatch(run);
  if (live === undefined || live.state === "cancelling") return [];
  const isOverdue = run.ended_at !== null && now - Date.parse(run.ended_at) > DRIVER_EXIT_GRACE_MS;
  return live.stop_requested || isOverdue ? [live] : [];
}

async function closeBatch(batch: Batch, { batches }: ServiceContext): Promise<RunUpdate> {
  if (batch.delete_when_ended) await batches.delete(batch);
  return (run) => updateBatch(run, batch.id, (record) => ({ ...record, closed: true }));
}

async function publishEndEvent(
  { run_id, root }: Run,
  event: Run["unannounced"][number],
  { bus, log }: ServiceContext,
): Promise<RunUpdate> {
  const { state, reason } = event;
  await bus.publishEvent({
    version: 1,
    run_id,
    root: state === "published" ? root : null,
    ...event,
  });
  const alert = state === "failed" ? "failed" : undefined;
  log("INFO", `The run has ended: ${state}`, { run_id, alert, reason: reason ?? undefined });
  return (current) => ({
    ...current,
    unannounced: current.unannounced.filter((other) => !isDeepStrictEqual(other, event)),
  });
}

async function submitFollowUp(
  parent: Run,
  { run_id, source }: FollowUp,
  context: ServiceContext,
): Promise<RunUpdate> {
  const id = sha256(JSON.stringify([parent.run_key, parent.ended_at, source])).slice(0, 32);
  const { problems } = await handleRequestOnce(id, source.uri ?? "request", context, () =>
    submitRun(source, { parent }, context),
  );
  if (problems.length === 0) await context.bus.requestReconcile(run_id);
  const refusal = problems.slice(0, 3).map(formatProblem).join("\n") || null;
  return (current) => ({
    ...current,
    follow_ups: current.follow_ups.map((other) =>
      isDeepStrictEqual(other.source, source) ? { ...other, submitted: true, refusal } : other,
    ),
  });
}

async function submitQueuedRequest(run: Run, context: ServiceContext): Promise<void> {
  const source = getPendingRequest(run);
  if (source === undefined) return;
  const id = sha256(JSON.stringify(["queued", run.run_key, run.ended_at, source])).slice(0, 32);
  const { problems } = await handleRequestOnce(id, source.uri ?? "request", context, () =>
    submitRun(source, {}, context),
  );
  const rejection = problems.slice(0, 3).map(formatProblem).join("\n");
  const recordOutcome = (current: Run): Run => {
    // After a concurrent resume, the request stays queued until the version ends again.
    if (current.ended_at !== run.ended_at || !isDeepStrictEqual(getPendingRequest(current), source))
      return current;
    return rejection
      ? { ...current, queued_request: { source, rejection } }
      : dropQueuedRequest(current, source.requested_at);
  };
  // A new version has another run key, and is not updated.
  await updateRun(run, recordOutcome, context);
  if (!rejection) await context.bus.requestReconcile(run.run_id);
}
