import { statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32c } from "node:zlib";
import { DatabaseSync } from "node:sqlite";
import { afterEach, expect, it, vi } from "vitest";
import { cancelChecksumPrefetch } from "../../shared/adapters/local/checksums.ts";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";

const BYTES = Buffer.alloc(1_500_000, "shard");
/** Stored in place of the real checksum, to show which calls do not read the file. */
const MARKER = 7;

afterEach(() => {
  cancelChecksumPrefetch();
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

/** Prefetches a file's checksum, and closes the cache as a command does when it exits. */
async function prefetchFile() {
  const directory = createTemporaryDirectory();
  vi.stubEnv("ROOTLAST_CACHE", directory);
  const [path, cachePath] = [join(directory, "shard"), join(directory, "checksums.sqlite")];
  const writeShard = (bytes: Buffer) => {
    writeFileSync(path, bytes);
    utimesSync(path, 1000, 1000);
  };
  writeShard(BYTES);
  const statShard = async () => (await createFileStore().stat(path))!;
  const info = await statShard();
  info.prepareCrc32c!();
  expect(await info.getPreparedCrc32c!()).toBe(crc32c(BYTES));
  cancelChecksumPrefetch();
  using database = new DatabaseSync(cachePath);
  expect(database.prepare("UPDATE checksums SET crc32c = ?").run(MARKER).changes).toBe(1);
  return { path, cachePath, writeShard, statShard };
}

it("gives publication the cached checksum, and `verify` that of the bytes", async () => {
  const info = await (await prefetchFile()).statShard();
  expect(await info.getPreparedCrc32c!()).toBe(MARKER);
  expect(await info.crc32c()).toBe(crc32c(BYTES));
});

it("reads a file that was overwritten with its inode, size and mtime unchanged", async () => {
  const { path, writeShard, statShard } = await prefetchFile();
  const { ino, size, mtimeMs } = statSync(path);
  const corruptBytes = Buffer.alloc(BYTES.length, "other");
  writeShard(corruptBytes);
  expect(statSync(path)).toMatchObject({ ino, size, mtimeMs });
  expect(await (await statShard()).getPreparedCrc32c!()).toBe(crc32c(corruptBytes));
});

it("reads the file again after a day", async () => {
  const { statShard } = await prefetchFile();
  vi.setSystemTime(Date.now() + 24 * 3_600_000);
  expect(await (await statShard()).getPreparedCrc32c!()).toBe(crc32c(BYTES));
});

it("reads the file if the cache is corrupt", async () => {
  const { cachePath, statShard } = await prefetchFile();
  writeFileSync(cachePath, "not a database");
  const info = await statShard();
  info.prepareCrc32c!();
  expect(await info.getPreparedCrc32c!()).toBe(crc32c(BYTES));
});
