import * as z from "zod";
import { createBatchRecord } from "../../domain/run/batches.ts";
import { getOwnerId } from "../../domain/run/identity.ts";
import { getBatchRefsUri, getRunStagingUri } from "../../domain/run/locations.ts";
import { keepSettingsText } from "../../domain/run/settings.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import { BatchRef, hasOtherOwner, isBatchTerminal } from "../../schema/batch.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Batch, Run } from "../../schema/run.ts";
import { tryParseJson } from "../../util/json.ts";
import { formatTime } from "../../util/time.ts";

const StagedPlan = z.object({ task: z.unknown() });

/** Takes the settings text from the run's first staged plan, if it has one. */
async function adoptSettingsText(run: Run, objects: ObjectStore): Promise<Run> {
  const plans = await listObjects(objects, [`${getRunStagingUri(run)}/plans/`]);
  const [first] = plans.toSorted((a, b) => a.uri.localeCompare(b.uri, "en", { numeric: true }));
  const content = first && (await objects.read(first.uri));
  const plan = content && tryParseJson(StagedPlan, content.bytes);
  return { ...run, spec: { ...run.spec, task: keepSettingsText(run.spec.task, plan?.task) } };
}

/**
 * A new run may continue one whose documents were lost. This numbers its batches after those that
 * are staged, and adopts the last of them, which is the only one that can be live.
 */
export async function adoptBatches(
  newRun: Run,
  { isPublished, isResume }: { readonly isPublished: boolean; readonly isResume: boolean },
  { objects, batches, registry, environment, clock }: ServiceContext,
): Promise<Run | Rejection> {
  const run = await adoptSettingsText(newRun, objects);
  const prefix = `${getBatchRefsUri(run)}/`;
  const [last] = (await listObjects(objects, [prefix]))
    .map((info) => ({ ...info, number: parseInt(info.uri.slice(prefix.length), 10) }))
    .filter(({ number }) => number > 0)
    .toSorted((a, b) => b.number - a.number || b.updatedAt - a.updatedAt);
  if (last === undefined) return isPublished ? { ...run, earlier_usage: null } : run;

  const { number } = last;
  const renumbered = { ...run, earlier_usage: null, counts_after_batch: number };
  const content = await objects.read(last.uri);
  const ref = content && tryParseJson(BatchRef, content.bytes);
  if (ref === undefined) return renumbered;
  const state = (await batches.get(ref))?.state;
  if (hasOtherOwner(ref, getOwnerId(run.spec, environment))) {
    if (state === undefined || isBatchTerminal(state) || isPublished) return renumbered;
    const cause = `batch ${ref.id} of this run is ${state}, and was created by another deployment, or by a command without one`;
    const fix = "Wait for the batch to end, or cancel the run where it was submitted.";
    return createRejection("run.run_id", cause, fix);
  }
  const { idempotent } = registry.getTask(run.spec);
  if (state === undefined && isPublished) return renumbered;
  if (idempotent && (state === "failed" || state === "cancelled")) return renumbered;

  // A resume resets the attempt limits, so an ended batch must not count against them.
  if (idempotent && isResume && state === "succeeded") return renumbered;

  const now = clock.now();
  const create_by = formatTime(now + registry.getExecutor(ref.executor).createWindowMs);
  const batch: Batch = {
    ...createBatchRecord(run, ref, { number, work_count: run.work.total, create_by }, now),
    // An absent batch may still be created, or may have run and been deleted.
    state: idempotent ? "creating" : "pending",
    stop_requested: idempotent && state === "cancelling",
  };
  return { ...renumbered, batches: [batch], counts_after_batch: number - 1 };
}
