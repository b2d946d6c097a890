// Small reads are synchronous: the thread pool's overhead is several times the cost of the system call.
import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  type BigIntStats,
} from "node:fs";
import { isAbsolute } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type {
  ObjectContent,
  ObjectInfo,
  ObjectStore,
  ReadOptions,
} from "../../ports/object-store.ts";
import { PermanentError, TooLargeError } from "../../util/errors.ts";
import {
  copyLiveFile,
  createFile,
  deleteFile,
  getGeneration,
  moveFile,
  replaceFile,
  statFile,
  TEMPORARY_FILE_PATTERN,
} from "./atomic-writes.ts";
import { computeFileChecksum, getPrefetchedChecksum, prefetchChecksum } from "./checksums.ts";
import { localDirectories } from "./directories.ts";
import { readIfExists, toFileError } from "./file-errors.ts";

const PAGE_SIZE = 1000;

function toObjectInfo(path: string, stats: BigIntStats): ObjectInfo {
  return {
    uri: path,
    size: Number(stats.size),
    generation: getGeneration(stats),
    updatedAt: Number(stats.mtimeMs),
    crc32c: () => computeFileChecksum(path, stats),
    prepareCrc32c: () => prefetchChecksum(path, stats),
    getPreparedCrc32c: () => getPrefetchedChecksum(path, stats),
  };
}

function readObject(path: string, options: ReadOptions): ObjectContent | undefined {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor, { bigint: true });
    const generation = getGeneration(stats);
    if (!stats.isFile() || (options.generation ?? generation) !== generation) return undefined;
    if (options.maxBytes !== undefined && stats.size > options.maxBytes) {
      throw new TooLargeError(path, options.maxBytes);
    }
    if (options.tailBytes === undefined) return { bytes: readFileSync(descriptor), generation };
    const tail = Buffer.alloc(Math.min(options.tailBytes, Number(stats.size)));
    const byteCount = readSync(descriptor, tail, { position: Number(stats.size) - tail.length });
    return { bytes: tail.subarray(0, byteCount), generation };
  } finally {
    closeSync(descriptor);
  }
}

/** `directory` ends with a slash. */
function* walkDirectory(directory: string, namePrefix: string): Generator<ObjectInfo> {
  for (const entry of readIfExists(directory, () =>
    readdirSync(directory, { withFileTypes: true }),
  ) ?? []) {
    if (!entry.name.startsWith(namePrefix)) continue;
    const path = directory + entry.name;
    if (entry.isDirectory()) {
      yield* walkDirectory(`${path}/`, "");
    } else if (!TEMPORARY_FILE_PATTERN.test(entry.name)) {
      const stats = statFile(path);
      if (stats) yield toObjectInfo(path, stats);
    }
  }
}

function requireAbsolutePath(uri: string): string {
  if (isAbsolute(uri)) return uri;
  throw new PermanentError(`${uri} is not a path on this machine`, "Give an absolute path.");
}

/** Objects as files, named by absolute path. */
export function createFileStore(): ObjectStore {
  return {
    directories: localDirectories,

    async stat(uri) {
      const stats = statFile(requireAbsolutePath(uri));
      return stats && toObjectInfo(uri, stats);
    },

    async read(uri, options = {}) {
      return readIfExists(uri, () => readObject(requireAbsolutePath(uri), options));
    },

    async write(uri, bytes, ifGeneration) {
      try {
        return await (ifGeneration === null
          ? createFile(requireAbsolutePath(uri), bytes)
          : replaceFile(requireAbsolutePath(uri), bytes, ifGeneration));
      } catch (error) {
        throw toFileError(error, "write", uri);
      }
    },

    async *list(prefix) {
      const nameOffset = requireAbsolutePath(prefix).lastIndexOf("/") + 1;
      let page: ObjectInfo[] = [];
      for (const info of walkDirectory(prefix.slice(0, nameOffset), prefix.slice(nameOffset))) {
        if (page.push(info) < PAGE_SIZE) continue;
        yield page;
        page = [];
        await yieldToEventLoop();
      }
      if (page.length > 0) yield page;
    },

    async move(sourceUri, destinationUri) {
      try {
        return await moveFile(requireAbsolutePath(sourceUri), requireAbsolutePath(destinationUri));
      } catch (error) {
        throw toFileError(error, "write", destinationUri);
      }
    },

    async copy(source, generation, destination) {
      try {
        return await copyLiveFile(
          requireAbsolutePath(source),
          generation,
          requireAbsolutePath(destination),
        );
      } catch (error) {
        throw toFileError(error, "write", destination);
      }
    },

    async delete(uri, generation) {
      try {
        return await deleteFile(requireAbsolutePath(uri), generation);
      } catch (error) {
        throw toFileError(error, "delete", uri);
      }
    },
  };
}
