import { createHash } from "node:crypto";
import { createReadStream, existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import type { FoundFile } from "../../ports/code-inspector.ts";
import { sha256 } from "../../util/hash.ts";
import { readIfExists, toFileError } from "./file-errors.ts";

/** These entries mark a virtual environment and a dataset. */
const EXCLUDED_DIRECTORY_MARKERS = ["pyvenv.cfg", "_rootlast"];

/** Yields `path` if it is a file, and otherwise the files below it. Follows symbolic links. */
export function* findFiles(
  path: string,
  shouldEnter: (directory: string) => boolean,
  ancestors: readonly string[] = [],
): Generator<FoundFile> {
  const stats = readIfExists(path, () => statSync(path));
  if (stats === undefined) return;
  const realUri = realpathSync.native(path);
  if (stats.isFile()) yield { uri: path, realUri };
  if (!stats.isDirectory()) return;
  if (ancestors.length > 0) {
    const isCycle = ancestors.some((ancestor) => `${ancestor}/`.startsWith(`${realUri}/`));
    if (isCycle || !shouldEnter(path)) return;
    if (EXCLUDED_DIRECTORY_MARKERS.some((name) => existsSync(join(path, name)))) return;
  }
  for (const name of readIfExists(path, () => readdirSync(path)) ?? []) {
    yield* findFiles(join(path, name), shouldEnter, [...ancestors, realUri]);
  }
}

/** A directory's hash covers the names of its visible entries, as in the worker's data_files.py. */
export async function hashPath(path: string): Promise<string | undefined> {
  const stats = readIfExists(path, () => statSync(path));
  try {
    if (stats?.isDirectory()) {
      const names = readdirSync(path, "latin1").filter((name) => !/^\.|^__pycache__$/.test(name));
      return sha256(Buffer.from(names.toSorted().join("/"), "latin1"));
    }
    if (!stats?.isFile()) return undefined;
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(path)) hash.update(chunk);
    return hash.digest("hex");
  } catch (error) {
    throw toFileError(error, "read", path);
  }
}
