import { readdirSync, realpathSync, rmdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Directories } from "../../ports/object-store.ts";
import { exchangeDirectories } from "./exchange.ts";
import { readIfExists } from "./file-errors.ts";

function resolveLinks(path: string): string {
  const resolved = readIfExists(path, () => realpathSync.native(path));
  return resolved ?? join(resolveLinks(dirname(path)), basename(path));
}

export const localDirectories: Directories = {
  resolveLinks,

  exchange: exchangeDirectories,

  listLinks(directory) {
    const entries =
      readIfExists(directory, () => readdirSync(directory, { withFileTypes: true })) ?? [];
    return entries
      .filter((entry) => entry.isSymbolicLink())
      .map(({ name }) => join(directory, name));
  },

  removeEmptyParents(path, baseDirectory) {
    for (
      let parent = dirname(path);
      parent.length > baseDirectory.length;
      parent = dirname(parent)
    ) {
      try {
        rmdirSync(parent);
      } catch {
        // The directory is not empty, or is already removed.
      }
    }
  },
};
