import { prepareBatch } from "../../domain/run/batch-plan.ts";
import {
  addBatch,
  createBatchRecord,
  markNeverCreated,
  updateBatch,
} from "../../domain/run/batches.ts";
import { getCurrentCode, getLastBatchNumber } from "../../domain/run/states.ts";
import {
  listExhaustedShards,
  listMissingShards,
  type ShardProgress,
} from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import { saveRun, type StoredRun, updateRun } from "../../store/runs.ts";
import { formatTime } from "../../util/time.ts";
import { acquireSlot } from "./slots.ts";

/**
 * Stores the run's next batch and then creates it. Only the instance whose commit stored a batch
 * creates it, so both a rejection and absence after `create_by` are final. Returns false if no slot
 * is free.
 */
export async function launchBatch(
  stored: StoredRun,
  run: Run,
  progress: ShardProgress,
  context: ServiceContext,
): Promise<boolean> {
  const { batches, clock, log, objects, registry } = context;
  const batchNumber = getLastBatchNumber(run) + 1;
  const slotWrites = await acquireSlot(run, `${run.run_key} ${batchNumber}`, context);
  if (slotWrites === undefined) return false;

  const exhausted = new Set(listExhaustedShards(run, progress).map(({ index }) => index));
  const assignment = {
    batchNumber,
    shardIndices: listMissingShards(run, progress).filter((index) => !exhausted.has(index)),
    failedAttemptCounts: new Map(
      progress.failing.map((shard) => [shard.index, shard.attemptCount]),
    ),
  };
  const { batch, files } = prepareBatch(run, getCurrentCode(run), assignment, context);
  await Promise.all(files.map(({ uri, bytes }) => writeIfAbsent(objects, uri, bytes)));

  const now = clock.now();
  const deadline = now + registry.getExecutor(batch.ref.executor).createWindowMs;
  const work_count = assignment.shardIndices.length;
  const fields = { number: batchNumber, work_count, create_by: formatTime(deadline) };
  const next = addBatch(run, createBatchRecord(run, batch.ref, fields, now));
  if (!(await saveRun(stored, next, context, slotWrites))) return true;

  const logFields = { run_id: run.run_id, batch_id: batch.ref.id };
  try {
    const failure = await batches.create(batch, deadline);
    log(
      "INFO",
      failure ? `The batch was rejected: ${failure.message}` : "Created a batch",
      logFields,
    );
    if (failure === undefined) return true;
    const markFailed = (current: Run): Run =>
      updateBatch(current, batch.ref.id, (record) =>
        markNeverCreated(record, failure, clock.now()),
      );
    await updateRun(run, markFailed, context);
  } catch (error) {
    // The batch may exist nevertheless, in which case the next poll finds it.
    log("WARNING", `The request to create the batch got no response: ${String(error)}`, logFields);
  }
  return true;
}
