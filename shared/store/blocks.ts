import { pMapIterable } from "p-map";
import {
  type AttemptId,
  countBlocks,
  formatAttemptKey,
  getBlockNumber,
  ProgressBuilder,
  type ShardProgress,
} from "../domain/shards/progress.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { DocumentWrite } from "../ports/document-store.ts";
import { type AttemptEntry, Block } from "../schema/block.ts";
import type { Run } from "../schema/run.ts";
import { listIndices, splitIntoChunks } from "../util/collections.ts";
import { getRunPath } from "./runs.ts";

/** Keeps a commit far below Firestore's request limit of 10 MiB. */
const ATTEMPTS_PER_COMMIT = 10_000;
const DELETES_PER_COMMIT = 500;
/** Small reads let a minor garbage collection free each response. */
const BLOCKS_PER_READ = 20;
const READ_CONCURRENCY = 4;

export function getBlocksCollection(runId: string): string {
  return `${getRunPath(runId)}/blocks`;
}

/** Includes the run key, because Firestore keeps the subcollections of a deleted document. */
function getBlockPath(run: Run, blockNumber: number): string {
  return `${getBlocksCollection(run.run_id)}/${run.run_key}-${blockNumber}`;
}

/** The blocks need not be read at one time: they only gain entries, in no particular order. */
export async function* readBlocks(
  run: Run,
  { documents }: Pick<ServiceContext, "documents">,
  blockNumbers: readonly number[] = listIndices(countBlocks(run)),
): AsyncGenerator<Block> {
  const responses = pMapIterable(
    splitIntoChunks(blockNumbers, BLOCKS_PER_READ),
    (numbers) => documents.get(numbers.map((number) => getBlockPath(run, number))),
    { concurrency: READ_CONCURRENCY },
  );
  for await (const response of responses) {
    for (const document of response) if (document) yield Block.parse(document.fields);
  }
}

/** Deletes the blocks of the versions that preceded `run`. */
export async function deleteEarlierBlocks(run: Run, { documents }: ServiceContext): Promise<void> {
  const runKeys = new Set(run.table?.earlier_run_keys);
  if (runKeys.size === 0) return;
  const collection = getBlocksCollection(run.run_id);
  const paths = (await documents.query({ collection }))
    .map(({ path }) => path)
    .filter((path) => runKeys.has(path.slice(collection.length + 1, path.lastIndexOf("-"))));
  for (const chunk of splitIntoChunks(paths, DELETES_PER_COMMIT)) {
    await documents.commit(chunk.map((path) => ({ path, delete: true })));
  }
}

export async function readShardProgress(
  run: Run,
  context: Pick<ServiceContext, "documents">,
  blockNumbers?: readonly number[],
): Promise<ShardProgress> {
  const builder = new ProgressBuilder(run);
  for await (const block of readBlocks(run, context, blockNumbers)) builder.addBlock(block);
  return builder.buildProgress();
}

export async function writeEntries(
  run: Run,
  entries: readonly (AttemptId & { readonly entry: AttemptEntry })[],
  context: ServiceContext,
): Promise<void> {
  await mergeIntoBlocks(run, "attempts", entries, ({ entry }) => JSON.stringify(entry), context);
}

/** Permanently excludes `attempts` from publication. */
export function excludeAttempts(
  run: Run,
  attempts: readonly AttemptId[],
  context: ServiceContext,
): Promise<void> {
  return mergeIntoBlocks(run, "struck", attempts, () => true, context);
}

/** Excludes attempts whose objects are missing or corrupt. */
export async function invalidateAttempts(
  run: Run,
  attempts: readonly AttemptId[],
  context: ServiceContext,
): Promise<void> {
  const message = `${attempts.length} finished shards are missing or corrupt, and will be regenerated`;
  context.log("WARNING", message, { run_id: run.run_id });
  await excludeAttempts(run, attempts, context);
}

async function mergeIntoBlocks<T extends AttemptId>(
  run: Run,
  field: "attempts" | "struck",
  attempts: readonly T[],
  getValue: (attempt: T) => string | true,
  { documents }: ServiceContext,
): Promise<void> {
  for (const chunk of splitIntoChunks(attempts, ATTEMPTS_PER_COMMIT)) {
    // Sorted by block, so that concurrent commits acquire their locks in the same order.
    const writes = [...Map.groupBy(chunk, ({ index }) => getBlockNumber(index))]
      .sort(([a], [b]) => a - b)
      .map(([blockNumber, group]): DocumentWrite => {
        const values = group.map((attempt) => [formatAttemptKey(attempt), getValue(attempt)]);
        const merge = { version: 1, [field]: Object.fromEntries(values) };
        return { path: getBlockPath(run, blockNumber), merge };
      });
    await documents.commit(writes);
  }
}
