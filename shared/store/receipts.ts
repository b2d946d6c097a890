import { getReceiptUri } from "../domain/run/locations.ts";
import {
  type AttemptId,
  type FailingShard,
  listExhaustedShards,
  type ShardProgress,
} from "../domain/shards/progress.ts";
import type { ServiceContext } from "../extension/context.ts";
import { MAX_RECEIPT_BYTES, Receipt, type WorkError } from "../schema/receipt.ts";
import type { Run, RunRef, ShardFailure } from "../schema/run.ts";
import { formatWorkId } from "../schema/values.ts";
import { TooLargeError } from "../util/errors.ts";
import { tryParseJson } from "../util/json.ts";

export interface FetchedReceipt extends AttemptId {
  readonly uri: string;
  readonly content: Uint8Array | "too_large";
}

type ObjectContext = Pick<ServiceContext, "objects">;

/** With these limits, the run document stays under 200 KiB for any tracebacks. */
const MAX_STORED_FAILURES = 10;
const MAX_TRACEBACK_LENGTH = 4000;
const MAX_OUTPUT_LENGTH = 1000;

export async function fetchReceipt(
  uri: string,
  { index, attempt }: AttemptId,
  { objects }: ObjectContext,
): Promise<FetchedReceipt | undefined> {
  try {
    const content = await objects.read(uri, { maxBytes: MAX_RECEIPT_BYTES });
    return content && { uri, index, attempt, content: content.bytes };
  } catch (error) {
    if (error instanceof TooLargeError) return { uri, index, attempt, content: "too_large" };
    throw error;
  }
}

/** Undefined if the receipt is missing or invalid. */
export async function readReceipt(
  run: RunRef,
  id: AttemptId,
  context: ObjectContext,
): Promise<Receipt | undefined> {
  const uri = getReceiptUri(run, formatWorkId(id.index), id.attempt);
  const content = (await fetchReceipt(uri, id, context))?.content;
  return content instanceof Uint8Array ? tryParseJson(Receipt, content) : undefined;
}

export async function readAttemptError(
  run: Run,
  id: AttemptId,
  context: ObjectContext,
): Promise<WorkError | undefined> {
  const receipt = await readReceipt(run, id, context);
  return receipt?.status === "failure" ? receipt.error : undefined;
}

/** The errors of the first failing work IDs, starting with those that have no attempts left. */
export async function describeFailures(
  run: Run,
  progress: ShardProgress,
  context: ObjectContext,
): Promise<ShardFailure[]> {
  const shards = [...new Set([...listExhaustedShards(run, progress), ...progress.failing])];
  const describeShard = async (shard: FailingShard): Promise<ShardFailure[]> => {
    const { attempt, attemptCount } = shard;
    const work_id = formatWorkId(shard.index);
    const error =
      run.failures.find((stored) => stored.work_id === work_id && stored.attempt === attempt) ??
      (await readAttemptError(run, shard, context));
    if (error === undefined) return [];
    const traceback = error.traceback.slice(-MAX_TRACEBACK_LENGTH);
    const output = error.output.slice(-MAX_OUTPUT_LENGTH);
    return [{ ...error, traceback, output, work_id, attempt, tries: attemptCount }];
  };
  return (await Promise.all(shards.slice(0, MAX_STORED_FAILURES).map(describeShard))).flat();
}
