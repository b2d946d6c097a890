import {
  applyBatchStatus,
  applyDriverError,
  canClose,
  closeAsFailed,
} from "../../domain/run/batches.ts";
import { getEndMarkerUri } from "../../domain/run/locations.ts";
import { getLiveBatch } from "../../domain/run/states.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { EndMarker, MAX_RECEIPT_BYTES } from "../../schema/receipt.ts";
import type { Batch, Run } from "../../schema/run.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { tryParseJson } from "../../util/json.ts";

/** Dataproc stops a batch at its TTL. This allows for the time that stopping takes. */
const TTL_MARGIN_MS = 60 * 60_000;

/**
 * Returns the run with the executor's status of each open batch. A batch that cannot be read is
 * left unchanged, so that finished work is still published.
 */
export async function pollBatches(run: Run, context: ServiceContext): Promise<Run> {
  const updateIfOpen = async (batch: Batch): Promise<Batch> => {
    if (batch.closed) return batch;
    const now = context.clock.now();
    try {
      const polled = await addDriverError(run, batch, await pollBatch(batch, context), context);
      // A batch that must be deleted is closed by its deletion, after its usage has been stored.
      const executor = context.registry.getExecutor(batch.executor);
      const isClosed = canClose(polled, executor, now) && !polled.delete_when_ended;
      return isClosed ? { ...polled, closed: true } : polled;
    } catch (error) {
      const fields = { run_id: run.run_id, batch_id: batch.id };
      context.log("WARNING", `Could not read the batch: ${String(error)}`, fields);
      return error instanceof PermanentError
        ? expireUnreadableBatch(run, batch, error, now)
        : batch;
    }
  };
  return { ...run, batches: await Promise.all(run.batches.map(updateIfOpen)) };
}

export async function pollBatch(
  batch: Batch,
  { batches, registry, clock }: ServiceContext,
): Promise<Batch> {
  const now = clock.now();
  return applyBatchStatus(
    batch,
    await batches.get(batch),
    registry.getExecutor(batch.executor),
    now,
  );
}

/** Queries the executor, since the run document is stale while nothing reconciles the run. */
export async function hasLiveBatch(run: Run, context: ServiceContext): Promise<boolean> {
  const batch = getLiveBatch(run);
  return batch !== undefined && (await pollBatch(batch, context)).ended_at === null;
}

async function addDriverError(
  run: Run,
  previous: Batch,
  batch: Batch,
  { objects }: ServiceContext,
): Promise<Batch> {
  if (previous.ended_at !== null || batch.state !== "failed") return batch;
  const marker = await catchPermanentError(
    objects.read(getEndMarkerUri(run, batch.number), { maxBytes: MAX_RECEIPT_BYTES }),
  );
  if (marker === undefined || marker instanceof PermanentError) return batch;
  const error = tryParseJson(EndMarker, marker.bytes)?.error;
  return error ? applyDriverError(batch, error) : batch;
}

/** The batch may still be running, so it counts as live until its TTL has certainly expired. */
function expireUnreadableBatch(run: Run, batch: Batch, error: PermanentError, now: number): Batch {
  const { executor } = run.spec;
  const maxLifetimeMs = ("ttl_s" in executor ? executor.ttl_s * 1000 : 0) + TTL_MARGIN_MS;
  if (now - Date.parse(batch.created_at) < maxLifetimeMs) return batch;
  if (batch.ended_at !== null) return { ...batch, closed: true };
  return closeAsFailed(
    batch,
    { kind: "permanent", message: error.message, remedy: error.remedy },
    now,
  );
}
