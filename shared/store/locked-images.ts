import type { ObjectStore } from "../ports/object-store.ts";
import type { LockWithFiles } from "../ports/requirements-resolver.ts";
import { getLockedFileUri, getLockedImageUri, LockedImage } from "../schema/requirements-lock.ts";
import { tryParseJson } from "../util/json.ts";

/** Undefined if the record, or one of its lock's files, does not exist. */
export async function readLockedImage(
  imagesUri: string,
  key: string,
  objects: ObjectStore,
): Promise<(LockedImage & LockWithFiles) | undefined> {
  const content = await objects.read(getLockedImageUri(imagesUri, key));
  const record = content && tryParseJson(LockedImage, content.bytes);
  if (record === undefined) return undefined;
  const files = new Map<string, Uint8Array>();
  for (const file of record.lock.packages.flatMap((locked) => locked.file ?? [])) {
    const distribution = await objects.read(getLockedFileUri(imagesUri, file.sha256));
    if (distribution === undefined) return undefined;
    files.set(file.name, distribution.bytes);
  }
  return { ...record, files };
}
