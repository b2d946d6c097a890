// Temporary files and locks use Signal Dataset's naming, so that one pattern excludes both from
// listings, and so that catalog updates by rootlast and by the library are mutually exclusive.
import { randomBytes } from "node:crypto";
import { constants, renameSync, statSync, unlinkSync, type BigIntStats } from "node:fs";
import { copyFile, link, mkdir, open, rm, rmdir, unlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { coalesceByKey } from "../../util/coalesce.ts";
import { getErrorCode, readIfExists } from "./file-errors.ts";
import { withLock } from "./file-lock.ts";

export const TEMPORARY_FILE_PATTERN = /^\..+\.([0-9a-f]{32}|lock)$/;

export function statFile(path: string): BigIntStats | undefined {
  const stats = readIfExists(path, () => statSync(path, { bigint: true, throwIfNoEntry: false }));
  return stats?.isFile() ? stats : undefined;
}

export function getGeneration({ ino, mtimeNs, size }: BigIntStats): string {
  return `${mtimeNs}-${ino}-${size}`;
}

function isLive(path: string, generation: string): boolean {
  const stats = statFile(path);
  return stats !== undefined && getGeneration(stats) === generation;
}

let lastTimestampMs = 0;

/** The kernel's file timestamps are too coarse to distinguish two writes, and inodes are reused. */
function getUniqueTimestampSeconds(): number {
  lastTimestampMs = Math.max(Date.now(), lastTimestampMs + 0.005);
  return lastTimestampMs / 1000;
}

async function syncDirectory(directory: string): Promise<void> {
  const handle = await open(directory, "r");
  await handle.sync().finally(() => handle.close());
}

async function createDirectory(directory: string): Promise<void> {
  const firstCreated = await mkdir(directory, { recursive: true });
  if (firstCreated === undefined) return;
  for (let created = directory; created.length >= firstCreated.length; created = dirname(created)) {
    await syncDirectory(dirname(created));
  }
}

/** Writes and syncs a temporary file. `commit` links or renames it to `path`, or returns false. */
async function writeAtomically(
  path: string,
  bytes: Uint8Array | string,
  commit: (temporary: string) => Promise<boolean>,
): Promise<string | undefined> {
  await createDirectory(dirname(path));
  const name = `.${basename(path).slice(0, 50)}.${randomBytes(16).toString("hex")}`;
  const temporary = join(dirname(path), name);
  const handle = await open(temporary, "wx");
  try {
    await handle.writeFile(bytes);
    const time = getUniqueTimestampSeconds();
    await handle.utimes(time, time);
    await handle.sync();
    if (!(await commit(temporary))) return undefined;
    await syncDirectory(dirname(path));
    return getGeneration(await handle.stat({ bigint: true }));
  } finally {
    await handle.close();
    await unlink(temporary).catch(() => undefined);
  }
}

export async function createFile(path: string, bytes: Uint8Array | string) {
  if (statFile(path)) return undefined;
  return writeAtomically(path, bytes, async (temporary) => {
    try {
      await link(temporary, path);
      return true;
    } catch (error) {
      if (getErrorCode(error) !== "EEXIST") throw error;
      if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
        throw Object.assign(new Error("The path is a directory"), { code: "EISDIR" });
      }
      return false;
    }
  });
}

/** Locking the directory serializes replacements and deletions, and needs no lock file. */
function changeIfLive(path: string, generation: string, change: () => void): Promise<boolean> {
  return withLock(dirname(path), "r", () => {
    const live = isLive(path, generation);
    if (live) change();
    return live;
  });
}

export async function replaceFile(path: string, bytes: Uint8Array, generation: string) {
  if (!isLive(path, generation)) return undefined;
  const libraryLock = join(dirname(path), `.${basename(path)}.lock`);
  return writeAtomically(path, bytes, (temporary) => {
    const renameIfLive = () => changeIfLive(path, generation, () => renameSync(temporary, path));
    // The library replaces only its catalog, and its lock file is never removed.
    return basename(path) === "catalog.json"
      ? withLock(libraryLock, "a", renameIfLive)
      : renameIfLive();
  });
}

export async function deleteFile(path: string, generation: string): Promise<boolean> {
  if (!isLive(path, generation)) return false;
  const deleted = await changeIfLive(path, generation, () => unlinkSync(path));
  // Remove the shard's directory if it is empty. Its ancestors may belong to the user.
  await rmdir(dirname(path)).catch(() => undefined);
  return deleted;
}

/** Prefers a clone, then a hard link, since neither writes the data again. */
export async function copyLiveFile(
  source: string,
  generation: string,
  destination: string,
): Promise<boolean> {
  if (!isLive(source, generation)) return false;
  if (statFile(destination)) return true;
  const directory = dirname(destination);
  await createDirectory(directory);
  const temporary = join(directory, `.copy.${randomBytes(16).toString("hex")}`);
  try {
    await copyFile(source, temporary, constants.COPYFILE_FICLONE_FORCE)
      .catch(() => link(source, temporary))
      .catch(() => copyFile(source, temporary));
    await using handle = await open(temporary, "r");
    await handle.sync();
    await moveFile(temporary, destination);
    return true;
  } catch (error) {
    if (!isLive(source, generation)) return false;
    throw error;
  } finally {
    await rm(temporary, { force: true });
  }
}

/** Concurrent moves into a directory share one `fsync`. */
const syncDirectoryCoalesced = coalesceByKey<object, undefined>(syncDirectory);
const SYNC_CONTEXT = {};

/** A rename, because after a crash between `link` and `unlink` the file would have both names. */
export async function moveFile(source: string, destination: string): Promise<boolean> {
  const directory = dirname(destination);
  await createDirectory(directory);
  if (statFile(destination)) return false;
  try {
    renameSync(source, destination);
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return false;
    throw error;
  }
  await syncDirectoryCoalesced(directory, undefined, SYNC_CONTEXT);
  return true;
}
