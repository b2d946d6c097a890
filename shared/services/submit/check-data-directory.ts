import { isFileManagerMetadata } from "../../domain/run/locations.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import type { Claim } from "../../schema/output.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import { trimTrailingSlash } from "../../util/uri.ts";

/**
 * Rejects an unpublished output whose data directory has a file that readers would mix with the
 * run's. `ownClaim` allows the files of an interrupted publication, and of one that is being replaced.
 */
export async function checkDataDirectory(
  layout: OutputLayout,
  ownClaim: Claim | undefined,
  objects: ObjectStore,
): Promise<Rejection | undefined> {
  const directory = layout.dataDirectory;
  if (!directory?.isExclusive) return undefined;
  const base = `${layout.output.uri}/`;
  const dataPath = trimTrailingSlash(base + directory.prefix);
  const isLink = objects.directories?.listLinks(layout.output.uri).includes(dataPath);
  if (isLink && ownClaim?.replaces !== undefined) {
    const cause = `${dataPath} is a symbolic link, so the replaced files cannot be deleted, and readers would get both datasets' rows`;
    return createRejection("storage.path", cause, "Replace the link with the directory itself.");
  }
  const isOwnPath = (path: string): boolean =>
    ownClaim !== undefined &&
    (layout.getPathOwner(path) !== undefined ||
      // In layout version 1, a published path is the path in the receipt.
      (ownClaim.replaces !== undefined &&
        layout.getPathOwner(directory.attemptsPrefix + path) !== undefined));
  // Publication moves these out of a local directory.
  const isMovable = (uri: string): boolean =>
    objects.directories !== undefined && isFileManagerMetadata(uri);
  for await (const page of objects.list(base + directory.prefix)) {
    const file = page.find(({ uri }) => !isOwnPath(uri.slice(base.length)) && !isMovable(uri));
    if (file === undefined) continue;
    const cause = `${file.uri} exists, and readers of ${base}${directory.prefix} would include it in the dataset`;
    return createRejection(
      "storage.path",
      cause,
      "Move that file out of the directory, or choose another output.",
    );
  }
  return undefined;
}
