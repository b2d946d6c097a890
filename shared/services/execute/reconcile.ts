import { confirmCancel } from "../../domain/run/cancel-resume.ts";
import { decideNextStep } from "../../domain/run/next-step.ts";
import { isGroup } from "../../domain/run/group.ts";
import { applyProgress, createFailedState, endRun } from "../../domain/run/lifecycle.ts";
import { getLiveBatch, isActive } from "../../domain/run/states.ts";
import type { ShardProgress } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { invalidateAttempts, readShardProgress } from "../../store/blocks.ts";
import { describeFailures } from "../../store/receipts.ts";
import { loadRun, saveRun, type StoredRun, updateRun } from "../../store/runs.ts";
import { coalesceByKey } from "../../util/coalesce.ts";
import { MAX_COMMIT_ATTEMPTS } from "../../util/concurrency.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { formatTime } from "../../util/time.ts";
import { checkCommittedAttempts } from "../publish/check-attempts.ts";
import { finishPublishing, publishRun } from "../publish/publish-run.ts";
import { stageConversions } from "../reuse/stage-conversions.ts";
import { requireUnchangedInputs } from "./check-inputs.ts";
import { launchBatch } from "./launch-batch.ts";
import { recordMissedReceipts } from "./missed-receipts.ts";
import { runPendingActions } from "./pending-actions.ts";
import { pollBatches } from "./poll-batches.ts";
import { reconcileGroup } from "./reconcile-group.ts";
import { listQueuedRuns } from "./slots.ts";

/** After this long without progress, receipts are listed in case their events were lost. */
const RECEIPT_LISTING_INTERVAL_MS = 2 * 60_000;

/** Advances a run as far as is possible now, from any state that a crash can leave. */
export function reconcileRun(runId: string, context: ServiceContext): Promise<void> {
  return reconcileSerially(runId, undefined, context);
}

const reconcileSerially = coalesceByKey<ServiceContext, undefined>(async (runId, _, context) => {
  for (let pass = 0; pass < MAX_COMMIT_ATTEMPTS; pass++) {
    const stored = await loadRun(runId, context);
    // A member can be resumed by itself, so a group that has ended may have to continue.
    if (stored && isGroup(stored.run, context.registry))
      return reconcileGroup(stored.run, reconcileRun, context);
    if (!stored?.run.owes) return;
    const next = await catchPermanentError(advanceRun(stored, context));
    if (next instanceof PermanentError) {
      await failRun(stored.run, next, context);
      continue;
    }
    const saved = next && (await saveRun(stored, next, context));
    if (saved === undefined) continue;
    await runPendingActions(saved, context);
    if (stored.run.slot === "held" && saved.slot !== "held") {
      const [oldest] = await listQueuedRuns(context, 1);
      if (oldest) await context.bus.requestReconcile(oldest.run_id);
    }
    return;
  }
});

/** Returns the run to store, or undefined after a step that requires reading the run again. */
async function advanceRun(stored: StoredRun, context: ServiceContext): Promise<Run | undefined> {
  const { registry, clock, objects } = context;
  const { state, waiting } = stored.run;
  const layout = registry.getLayout(stored.run);
  if (state === "publishing" && layout)
    return void (await finishPublishing(stored.run, layout, context));
  const isBackingOff = waiting !== null && formatTime(clock.now()) < waiting.next_try_at;
  if (isBackingOff) return pollBatches(stored.run, context);
  if (!isActive(state)) return advanceStoppedRun(stored.run, context);

  if (stored.run.reuse === "pending" && layout) {
    const { seedReusedShards } = await import("../reuse/seed-shards.ts");
    return void (await seedReusedShards(stored.run, layout, context));
  }

  const recorded = await readShardProgress(stored.run, context);
  // Complete work is published regardless of its batch's state, so the batch is not polled.
  const isComplete = layout !== undefined && recorded.committed.size === stored.run.work.total;
  const polled = isComplete ? stored.run : await pollBatches(stored.run, context);
  const { run, progress } = await refreshProgress(polled, recorded, context);
  const now = clock.now();
  const decision = decideNextStep(run, progress, context, now);
  if (decision.next === "end") return endRun(run, decision.terminalState, now);
  if (decision.next === "wait") return { ...run, waiting: decision.waiting };
  if (decision.next === "watch") return run;
  if (decision.next === "publish" && layout) {
    await requireUnchangedInputs(run, context);
    return void (await publishRun(stored, layout, progress, context));
  }

  if (layout && progress.committed.size > 0) {
    const { corrupt } = await checkCommittedAttempts(
      run,
      layout,
      progress,
      { checksums: false },
      objects,
    );
    if (corrupt.length > 0) return void (await invalidateAttempts(run, corrupt, context));
  }
  if (layout) await stageConversions(run, layout, progress, context);
  return (await launchBatch(stored, run, progress, context))
    ? undefined
    : { ...run, waiting: null };
}

async function advanceStoppedRun(previous: Run, context: ServiceContext): Promise<Run> {
  const polled = await pollBatches(previous, context);
  const hasBatchJustEnded =
    getLiveBatch(previous) !== undefined && getLiveBatch(polled) === undefined;
  // A failure to read the final counts must not keep the run from ending.
  const run =
    hasBatchJustEnded && previous.state !== "published"
      ? await readShardProgress(polled, context)
          .then(async (recorded) => (await refreshProgress(polled, recorded, context)).run)
          .catch(() => polled)
      : polled;
  return run.state === "cancelling" ? confirmCancel(run, context.clock.now()) : run;
}

/** Updates the run's counts, and lists the receipts if any of their events may be missing. */
async function refreshProgress(
  previous: Run,
  recorded: ShardProgress,
  context: ServiceContext,
): Promise<{ run: Run; progress: ShardProgress }> {
  const now = context.clock.now();
  let progress = recorded;
  let run = applyProgress(previous, progress, now);
  const lastUpdateAt = Math.max(
    Date.parse(run.progress_at),
    Date.parse(run.receipts_listed_at ?? run.progress_at),
  );
  const mayHaveMissedReceipts =
    !context.environment.deliversReceiptEvents ||
    !getLiveBatch(run) ||
    now - lastUpdateAt >= RECEIPT_LISTING_INTERVAL_MS;
  if (run.work.done < run.work.total && mayHaveMissedReceipts) {
    await recordMissedReceipts(run, context);
    progress = await readShardProgress(run, context);
    run = { ...applyProgress(previous, progress, now), receipts_listed_at: formatTime(now) };
  }
  return { run: { ...run, failures: await describeFailures(run, progress, context) }, progress };
}

async function failRun(run: Run, error: PermanentError, context: ServiceContext): Promise<void> {
  const applyUpdate = (current: Run): Run =>
    isActive(current.state) || current.state === "publishing"
      ? endRun(
          current,
          createFailedState(current, error.message, error.remedy),
          context.clock.now(),
        )
      : current;
  await updateRun(run, applyUpdate, context);
}
