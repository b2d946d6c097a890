// Groups input files into shards. It is pure and independent of the executor, so every submission
// of the same files gets the same work IDs.
import { listIndices, sumBy } from "../../util/collections.ts";
import { getFileIdentity, type InputFile, type InputSegment, type InputShard } from "./manifest.ts";

const KIB = 1024;
const MIN_SHARD_BYTES = 8 * KIB;
const MAX_SHARD_BYTES = 128 * KIB * KIB;
/** The default shard size is the geometric mean of this and the total size. */
const SHARD_SCALE_BYTES = 32 * KIB;
const MIN_SHARD_COUNT = 16;
/** Accounts for the time to open a file. */
const FILE_OVERHEAD_BYTES = 8 * KIB;
const MAX_FILES_PER_SHARD = 1000;

function getWeight({ size }: InputFile): number {
  return size + FILE_OVERHEAD_BYTES;
}

/** Gives 16 shards for 8 MiB, 181 for 1 GiB and 1,810 for 100 GiB. */
export function computeShardBytes(files: readonly InputFile[]): number {
  const total = sumBy(files, getWeight);
  const bytes = Math.min(total / MIN_SHARD_COUNT, Math.sqrt(total * SHARD_SCALE_BYTES));
  return Math.ceil(Math.min(MAX_SHARD_BYTES, Math.max(MIN_SHARD_BYTES, bytes)));
}

/** A text file has no index of its rows, so it cannot be split. */
export function countParts({ format, size }: InputFile, shardBytes: number): number {
  const isSplittable = format === "parquet" || format === "signal_dataset";
  return isSplittable ? Math.max(1, Math.round(size / shardBytes)) : 1;
}

/**
 * Returns shards that cover `files` exactly once. Each of `earlierShards` whose files are all
 * unchanged keeps its identity, and only the other files are packed. `earlierShards` must have
 * every part of each split file. Shards are ordered by their first file.
 */
export function packFiles(
  files: readonly InputFile[],
  shardBytes: number,
  earlierShards: readonly InputShard[] = [],
): InputShard[] {
  const keptShards = findUnchangedShards(files, earlierShards);
  const keptPaths = new Set(keptShards.flatMap((shard) => shard.map(({ path }) => path)));
  const newShards = packInOrder(
    files.filter(({ path }) => !keptPaths.has(path)),
    shardBytes,
  );
  if (keptShards.length === 0) return newShards;
  const fileIndices = new Map(files.map(({ path }, index) => [path, index]));
  const getFileIndex = ([first]: InputShard): number => fileIndices.get(first?.path ?? "") ?? 0;
  return [...keptShards, ...newShards].toSorted((a, b) => getFileIndex(a) - getFileIndex(b));
}

/** The result has the current URI and generation of each file. */
function findUnchangedShards(
  files: readonly InputFile[],
  earlierShards: readonly InputShard[],
): InputShard[] {
  if (earlierShards.length === 0) return [];
  const filesByIdentity = new Map(files.map((file) => [getFileIdentity(file), file]));
  return earlierShards.flatMap((shard) => {
    const segments = shard.map((segment) => {
      const file = filesByIdentity.get(getFileIdentity(segment));
      return file && { ...segment, ...file };
    });
    return segments.every((segment) => segment !== undefined) ? [segments] : [];
  });
}

function packInOrder(files: readonly InputFile[], shardBytes: number): InputShard[] {
  const shards: InputShard[] = [];
  let openShard: InputSegment[] | undefined;
  let openWeight = 0;
  for (const file of files) {
    const part_count = countParts(file, shardBytes);
    if (part_count > 1) {
      for (const part of listIndices(part_count)) shards.push([{ ...file, part, part_count }]);
      openShard = undefined;
      continue;
    }
    openWeight += getWeight(file);
    if (!openShard || openWeight > shardBytes || openShard.length === MAX_FILES_PER_SHARD) {
      openShard = [];
      shards.push(openShard);
      openWeight = getWeight(file);
    }
    openShard.push({ ...file, part: 0, part_count });
  }
  return shards;
}
