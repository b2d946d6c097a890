import { getReceiptUri, parseWorkId } from "../../domain/run/locations.ts";
import { getLiveBatch, isActive } from "../../domain/run/states.ts";
import { type AttemptId, countBlocks, getBlockNumber } from "../../domain/shards/progress.ts";
import { createReceiptValidator } from "../../domain/shards/receipts.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { type AttemptEntry, WORK_IDS_PER_BLOCK } from "../../schema/block.ts";
import { MAX_RECEIPT_BYTES } from "../../schema/receipt.ts";
import type { Run } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { readShardProgress, writeEntries } from "../../store/blocks.ts";
import { type FetchedReceipt, fetchReceipt } from "../../store/receipts.ts";
import { findRunByKey } from "../../store/runs.ts";
import { coalesceByKey, createPerInstanceMap } from "../../util/coalesce.ts";
import { listIndices, splitIntoChunks } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { formatTime } from "../../util/time.ts";

interface InvalidReceipt {
  readonly uri: string;
  readonly reason: string;
}

interface RunLookup {
  readonly run: Run | undefined;
  readonly sequenceNumber: number;
}

/** Resolves once the receipt is committed, in one commit with any that arrived concurrently. */
export async function recordReceipt(
  uri: string,
  runKey: string,
  id: AttemptId,
  context: ServiceContext,
): Promise<void> {
  const [receipt, lookup] = await Promise.all([
    fetchReceipt(uri, id, context),
    findRunCoalesced(runKey, undefined, context),
  ]);
  if (receipt) await recordCoalesced(runKey, { receipt, ...lookup }, context);
}

let lookupCount = 0;

const findRunCoalesced = coalesceByKey<ServiceContext, undefined, RunLookup>(
  async (runKey, _, context) => ({
    sequenceNumber: ++lookupCount,
    run: await findRunByKey(runKey, context),
  }),
);

const recordCoalesced = coalesceByKey<ServiceContext, RunLookup & { receipt: FetchedReceipt }>(
  async (_runKey, items, context) => {
    // Only the latest lookup started after all these receipts were written, and has all their code.
    const { run } = items.reduce((a, b) => (a.sequenceNumber > b.sequenceNumber ? a : b));
    const receipts = items.map(({ receipt }) => receipt);
    if (run === undefined) {
      const orphans = receipts.map(({ uri }) => ({ uri, reason: "no run has this run key" }));
      return recordInvalidReceipts(null, orphans, context);
    }
    const entries = await recordReceipts(run, receipts, context);
    if (!isActive(run.state)) return;
    // A failure before the batch's first success may require an early stop.
    const hasEarlyFailure =
      entries.some((entry) => "error" in entry) && run.work.done === getLiveBatch(run)?.done_before;
    if (hasEarlyFailure || (await isRunComplete(run, context))) {
      await context.bus.requestReconcile(run.run_id);
    }
  },
);

/** Validates `receipts` and merges them into the run's blocks. Idempotent. */
export async function recordReceipts(
  run: Run,
  receipts: readonly FetchedReceipt[],
  context: ServiceContext,
): Promise<AttemptEntry[]> {
  const validateReceipt = createReceiptValidator(run, context.registry);
  const entries: (AttemptId & { entry: AttemptEntry })[] = [];
  const invalid: InvalidReceipt[] = [];
  for (const { uri, index, attempt, content } of receipts) {
    const work_id = formatWorkId(index);
    if (index >= run.work.total) {
      invalid.push({ uri, reason: "the run has no such work ID" });
    } else if (uri !== getReceiptUri(run, work_id, attempt)) {
      invalid.push({ uri, reason: "it is outside the run's staging area" });
    } else {
      const result =
        content === "too_large"
          ? { error: `it is larger than ${MAX_RECEIPT_BYTES} bytes` }
          : validateReceipt({ index, attempt }, content);
      if ("error" in result) invalid.push({ uri, reason: result.error });
      const entry: AttemptEntry = "value" in result ? result.value : { invalid: true };
      if ("error" in entry)
        context.log("INFO", "An attempt failed", { run_id: run.run_id, work_id });
      entries.push({ index, attempt, entry });
    }
  }
  // Must come first: a receipt that has an entry is never read again.
  await recordInvalidReceipts(run.run_id, invalid, context);
  await writeEntries(run, entries, context);
  return entries.map(({ entry }) => entry);
}

export async function recordInvalidReceipts(
  run_id: string | null,
  receipts: readonly InvalidReceipt[],
  { clock, log, documents }: ServiceContext,
): Promise<void> {
  const at = formatTime(clock.now());
  for (const chunk of splitIntoChunks(receipts, 500)) {
    const writes = chunk.map(({ uri, reason }) => {
      const fields = { run_id: run_id ?? undefined, work_id: parseWorkId(uri) };
      log("WARNING", `The receipt ${uri} is invalid: ${reason}`, fields);
      const set = { version: 1, uri, run_id, reason, at };
      return { path: `bad_receipts/${sha256(uri).slice(0, 32)}`, set };
    });
    await documents.commit(writes);
  }
}

/** By run key, the number of leading blocks that this instance has read as complete. */
const getCompleteBlockCounts = createPerInstanceMap<number>();
const MAX_CACHED_RUNS = 1000;

/**
 * Starts at the block that was incomplete last time, and reads in growing steps, so a commit costs
 * about one read. The instance that commits the last receipt reads after all other commits. An
 * invalidated attempt can make the cache stale, which causes one unnecessary reconcile.
 */
async function isRunComplete(run: Run, context: ServiceContext): Promise<boolean> {
  const cache = getCompleteBlockCounts(context);
  if (cache.size > MAX_CACHED_RUNS) cache.clear();
  const blockCount = countBlocks(run);
  for (let first = cache.get(run.run_key) ?? 0, step = 1; first < blockCount; step *= 8) {
    const numbers = listIndices(Math.min(step, blockCount - first)).map((offset) => first + offset);
    const { committed } = await readShardProgress(run, context, numbers);
    const endIndex = Math.min((first + numbers.length) * WORK_IDS_PER_BLOCK, run.work.total);
    for (let index = first * WORK_IDS_PER_BLOCK; index < endIndex; index++) {
      if (committed.has(index)) continue;
      cache.set(run.run_key, getBlockNumber(index));
      return false;
    }
    first += numbers.length;
  }
  cache.delete(run.run_key);
  return true;
}
