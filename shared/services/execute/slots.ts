import * as z from "zod";
import type { ServiceContext } from "../../extension/context.ts";
import type { DocumentWrite } from "../../ports/document-store.ts";
import type { Run } from "../../schema/run.ts";
import { createRunQuery, getRunPath } from "../../store/runs.ts";
import { formatTime } from "../../util/time.ts";

/**
 * Each run document records whether it has a slot, so no slot can leak. Every commit that acquires
 * one also updates this document, which keeps two runs from acquiring the last.
 */
const LOCK_DOCUMENT = "system/slots";
const SlotLock = z.object({ yielded_at: z.string().nullable().catch(null) });

/** An older run that leaves a free slot unused for this long is skipped. */
const YIELD_TIMEOUT_MS = 5 * 60_000;

const QueuedRun = z.object({ run_id: z.string(), created_at: z.string() });

/** Returns the writes to commit with the new batch, or undefined if the run must wait. */
export async function acquireSlot(
  run: Run,
  batchId: string,
  context: ServiceContext,
): Promise<DocumentWrite[] | undefined> {
  const { environment, documents, clock } = context;
  if (environment.maxLiveBatches === Infinity) return [];
  const now = clock.now();
  // The lock is read first, so any later acquisition by another run makes this commit fail.
  const [lock] = await documents.get([LOCK_DOCUMENT]);
  const [freeCount, queued] = await Promise.all([
    countFreeSlots(context, run),
    listQueuedRuns(context),
  ]);
  if (freeCount <= 0) return undefined;

  const ifRevision = lock?.revision ?? null;
  const older = queued.filter(
    (other) => other.run_id !== run.run_id && other.created_at < run.created_at,
  );
  if (older.length >= freeCount) {
    const { yielded_at } = SlotLock.parse(lock?.fields ?? {});
    if (yielded_at === null) {
      const set = { version: 1, ...lock?.fields, yielded_at: formatTime(now) };
      await documents.commit([{ path: LOCK_DOCUMENT, set, ifRevision }]);
    }
    if (yielded_at === null || now - Date.parse(yielded_at) < YIELD_TIMEOUT_MS) return undefined;
  }
  const set = { version: 1, taken_by: batchId, yielded_at: null };
  return [{ path: LOCK_DOCUMENT, set, ifRevision }];
}

/** The slot of `requester` counts as free, since its next batch replaces its last. */
export async function countFreeSlots(
  { documents, environment }: ServiceContext,
  requester?: Run,
): Promise<number> {
  const owners = await documents.query(createRunQuery("slot", "held"));
  const requesterPath = requester && getRunPath(requester.run_id);
  return environment.maxLiveBatches - owners.filter(({ path }) => path !== requesterPath).length;
}

/** Oldest first. */
export async function listQueuedRuns(
  { documents, environment }: ServiceContext,
  limit = environment.maxLiveBatches,
): Promise<z.infer<typeof QueuedRun>[]> {
  const orderBy = { field: "created_at", direction: "asc" } as const;
  const queued = await documents.query({ ...createRunQuery("slot", "wanted"), orderBy, limit });
  return queued.flatMap(({ fields }) => QueuedRun.safeParse(fields).data ?? []);
}
