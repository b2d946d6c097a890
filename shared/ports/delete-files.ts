import pMap from "p-map";
import { isRelativePath } from "../util/uri.ts";
import type { Log } from "./log.ts";
import { deleteObjects, REQUEST_CONCURRENCY } from "./object-operations.ts";
import type { ObjectInfo, ObjectStore } from "./object-store.ts";

/** Returns `uri` with every symbolic link resolved. A bucket has no links. */
export function resolveLinks(uri: string, objects: ObjectStore): string {
  return objects.directories?.resolveLinks(uri) ?? uri;
}

/** Excludes the files whose path follows a symbolic link out of `baseUri`. */
export function filterContained(
  baseUri: string,
  files: readonly ObjectInfo[],
  objects: ObjectStore,
): ObjectInfo[] {
  const prefix = `${resolveLinks(baseUri, objects)}/`;
  return files.filter(({ uri }) => resolveLinks(uri, objects).startsWith(prefix));
}

/** Returns the existing objects among `paths`, which are relative to `baseUri`. */
export async function statPaths(
  baseUri: string,
  paths: Iterable<string>,
  objects: ObjectStore,
): Promise<ObjectInfo[]> {
  const uris = [...paths].filter(isRelativePath).map((path) => `${baseUri}/${path}`);
  const files = await pMap(uris, (uri) => objects.stat(uri), { concurrency: REQUEST_CONCURRENCY });
  return files.filter((file) => file !== undefined);
}

/** Deletes the `files` that are inside `baseUri`, and the directories that this leaves empty. */
export async function deleteContained(
  baseUri: string,
  files: readonly ObjectInfo[],
  { objects, log }: { readonly objects: ObjectStore; readonly log: Log },
): Promise<void> {
  const contained = filterContained(baseUri, files, objects);
  if (contained.length < files.length) {
    const count = files.length - contained.length;
    log("WARNING", `Kept ${count} obsolete file(s) behind a symbolic link out of ${baseUri}`);
  }
  await deleteObjects(objects, contained);
  for (const { uri } of contained) objects.directories?.removeEmptyParents(uri, baseUri);
}
