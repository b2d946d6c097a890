// A file system stores no checksums, so each one is computed by reading the file.
import { type BigIntStats, closeSync, openSync, read } from "node:fs";
import { open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { crc32c } from "node:zlib";
import pLimit from "p-limit";
import { getGeneration, statFile } from "./atomic-writes.ts";
import { closeChecksumCache, readCachedChecksum, writeCachedChecksum } from "./checksum-cache.ts";
import { readIfExists } from "./file-errors.ts";

const CHUNK_BYTES = 1024 * 1024;
/** Twice the longest tick of the kernel's clock for file timestamps. */
const TIMESTAMP_RESOLUTION_MS = 20;

const readInto = promisify(read);

/** Enough concurrency to saturate libuv's thread pool. Each read reuses a pooled buffer. */
const limitReads = pLimit(16);
const bufferPool: Buffer[] = [];

async function readChecksum(path: string, size: bigint): Promise<number> {
  const descriptor = readIfExists(path, () => openSync(path, "r"));
  // Retryable: the next listing will omit the file.
  if (descriptor === undefined) throw new Error(`${path} was deleted while it was being checked`);
  const buffer = bufferPool.pop() ?? Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    let crc = 0;
    for (let remainingBytes = Number(size); remainingBytes > 0;) {
      const { bytesRead } = await readInto(descriptor, buffer, 0, CHUNK_BYTES, null);
      if (bytesRead === 0) break;
      crc = crc32c(buffer.subarray(0, bytesRead), crc);
      remainingBytes -= bytesRead;
    }
    return crc;
  } finally {
    bufferPool.push(buffer);
    closeSync(descriptor);
  }
}

export function computeFileChecksum(path: string, stats: BigIntStats): Promise<number> {
  return limitReads(readChecksum, path, stats.size);
}

/** The kernel updates `ctime` on every write, and no program can reset it. */
const getFingerprint = (stats: BigIntStats): string => `${getGeneration(stats)}-${stats.ctimeNs}`;

/**
 * Excludes a file that is cheap to read, and a file system whose timestamps are in whole
 * milliseconds or seconds, where two writes can give one fingerprint.
 */
function isCacheable({ size, ctimeNs }: BigIntStats): boolean {
  return size > CHUNK_BYTES && ctimeNs % 1_000_000n !== 0n;
}

/** By fingerprint. A result is undefined if the file changed or could not be read. */
const pendingPrefetches = new Map<string, Promise<number | undefined>>();

/** Lower than `limitReads`, because prefetching competes with a running batch. */
const limitPrefetches = pLimit({ concurrency: 4, rejectOnClear: true });

async function readAndCacheChecksum(path: string, stats: BigIntStats): Promise<number | undefined> {
  // A second write within one clock tick would not change `ctime`, so read only after that tick.
  const ageMs = Math.max(0, Date.now() - Number(stats.ctimeMs));
  if (ageMs < TIMESTAMP_RESOLUTION_MS) await sleep(TIMESTAMP_RESOLUTION_MS - ageMs);
  await using handle = await open(path, "r");
  // Otherwise a power failure could lose bytes that were read from the page cache.
  await handle.datasync();
  const checksum = await readChecksum(path, stats.size);
  const fingerprint = getFingerprint(stats);
  if (getFingerprint(await handle.stat({ bigint: true })) !== fingerprint) return undefined;
  writeCachedChecksum(fingerprint, checksum);
  return checksum;
}

/** Starts computing a large file's checksum, for `getPrefetchedChecksum` in any process. */
export function prefetchChecksum(path: string, stats = statFile(path)): void {
  if (stats === undefined || !isCacheable(stats)) return;
  const fingerprint = getFingerprint(stats);
  if (pendingPrefetches.has(fingerprint) || readCachedChecksum(fingerprint) !== undefined) return;
  const checksum = limitPrefetches(readAndCacheChecksum, path, stats).catch(() => undefined);
  pendingPrefetches.set(fingerprint, checksum);
}

/** Cancels queued prefetches, which would otherwise keep the process alive after a run stops. */
export function cancelChecksumPrefetch(): void {
  limitPrefetches.clearQueue();
  pendingPrefetches.clear();
  closeChecksumCache();
}

/** Reads the file unless its checksum was prefetched and `stats` has not changed since. */
export async function getPrefetchedChecksum(path: string, stats: BigIntStats): Promise<number> {
  if (!isCacheable(stats)) return computeFileChecksum(path, stats);
  const fingerprint = getFingerprint(stats);
  const pending = pendingPrefetches.get(fingerprint);
  pendingPrefetches.delete(fingerprint);
  return (await pending) ?? readCachedChecksum(fingerprint) ?? computeFileChecksum(path, stats);
}
