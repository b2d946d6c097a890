import type { VerifiedAttempts } from "../../domain/run/publication.ts";
import { ListedObjects } from "../../domain/shards/listed-objects.ts";
import type { CommittedAttempt, ShardProgress } from "../../domain/shards/progress.ts";
import { digestChecksums, digestSizes } from "../../domain/shards/receipts.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { forEachPage } from "../../ports/object-operations.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import type { RunRef } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { readTableSchema } from "../../store/table-schemas.ts";

/** Owner IDs number the committed attempts in order, followed by `supersededIds`. */
interface StoredAttempts {
  /** Each `path` is as in the receipt. */
  readonly listed: ListedObjects;
  readonly supersededIds: ReadonlyMap<CommittedAttempt, number>;
  /** By owner ID, 1 if the attempt has a file in the data directory. */
  readonly isMoved: Uint8Array;
  /** The files of superseded attempts that are still in the attempts directory. */
  readonly supersededFiles: ObjectInfo[];
}

const NO_ATTEMPTS: VerifiedAttempts = {
  length: 0,
  recordCount: 0,
  codeIds: new Set(),
  values: () => [].values(),
  listAttempts: () => [].values(),
};

/**
 * Compares each committed attempt's receipt with a listing of the output. Without `checksums`, only
 * names and sizes are compared, and checksums are prefetched.
 */
export async function checkCommittedAttempts(
  run: RunRef,
  layout: OutputLayout,
  progress: ShardProgress,
  { checksums }: { readonly checksums: boolean },
  objects: ObjectStore,
): Promise<{
  valid: VerifiedAttempts;
  corrupt: CommittedAttempt[];
  supersededFiles: ObjectInfo[];
}> {
  const { committed, superseded, schemaVersion } = progress;
  // Workers would restart a lost schema log at 1, and its versions would then be ambiguous.
  if (schemaVersion > 0 && !(await readTableSchema(run, schemaVersion, { objects }))) {
    const corrupt = [...committed.values(), ...superseded];
    return { valid: NO_ATTEMPTS, corrupt, supersededFiles: [] };
  }
  const stored = await listAttempts(layout, progress, checksums, objects);
  const { listed, supersededIds, isMoved, supersededFiles } = stored;

  // An interrupted publication may have moved an attempt that has since been superseded. It stays
  // the committed one if possible, because a deployment cannot delete from the data directory.
  const movedSuperseded = [...supersededIds].filter(([, ownerId]) => isMoved[ownerId]);
  const replacements = new Map(
    movedSuperseded
      .filter(([{ schema = 0 }]) => schema === schemaVersion)
      .map((entry) => [entry[0].index, entry]),
  );
  const selectAttempts = () =>
    committed
      .values()
      .map(
        (attempt, ownerId): [CommittedAttempt, number] =>
          (!isMoved[ownerId] && replacements.get(attempt.index)) || [attempt, ownerId],
      );

  const corrupt = new Set(movedSuperseded.map(([attempt]) => attempt));
  const isValid = new Uint8Array(isMoved.length);
  const summary = { length: 0, recordCount: 0, codeIds: new Set<string>() };
  for (const [expected, ownerId] of selectAttempts()) {
    const actual = listed.getObjects(ownerId);
    const matches =
      digestSizes(actual) === expected.sizes &&
      (!checksums || digestChecksums(actual) === expected.checksums);
    if (!matches) {
      corrupt.add(expected);
      continue;
    }
    if (ownerId >= committed.size) corrupt.delete(expected);
    isValid[ownerId] = 1;
    summary.length++;
    summary.recordCount += expected.records;
    summary.codeIds.add(expected.code);
  }

  const directory = layout.dataDirectory;
  const selectValid = () => selectAttempts().filter(([, ownerId]) => isValid[ownerId]);
  const valid: VerifiedAttempts = {
    ...summary,
    listAttempts: () => selectValid().map(([attempt]) => attempt),
    values: () =>
      selectValid().map(([{ index, attempt, records, code, profile }, ownerId]) => {
        const files = listed.getObjects(ownerId);
        if (directory) for (const file of files) file.path = directory.getPublishedPath(file.path);
        return { index, attempt, records, code, profile, objects: files };
      }),
  };
  return { valid, corrupt: [...corrupt], supersededFiles };
}

async function listAttempts(
  layout: OutputLayout,
  { committed, superseded }: ShardProgress,
  checksums: boolean,
  objects: ObjectStore,
): Promise<StoredAttempts> {
  const directory = layout.dataDirectory;
  const isMoved = new Uint8Array(committed.size + superseded.length);
  const listed = new ListedObjects(isMoved.length);
  const addOwner = ({ index, attempt, owner }: CommittedAttempt): number =>
    listed.addOwner(owner ?? layout.getOwnerKey(formatWorkId(index), attempt));
  for (const attempt of committed.values()) addOwner(attempt);
  const supersededIds = new Map<CommittedAttempt, number>();
  for (const attempt of directory ? superseded : []) {
    // A file of an earlier table version stays in the data directory when it is superseded.
    if (attempt.owner === undefined) supersededIds.set(attempt, addOwner(attempt));
  }

  const supersededFiles: ObjectInfo[] = [];
  const base = `${layout.output.uri}/`;
  const addPage = async (page: readonly ObjectInfo[], isDataDirectory: boolean): Promise<void> => {
    const pendingUpdates: Promise<void>[] = [];
    for (const info of page) {
      const listedPath = info.uri.slice(base.length);
      const ownerKey = layout.getPathOwner(listedPath);
      const ownerId = ownerKey === undefined ? undefined : listed.findOwnerId(ownerKey);
      if (ownerKey === undefined || ownerId === undefined) continue;
      if (isDataDirectory) isMoved[ownerId] = 1;
      else if (ownerId >= committed.size) supersededFiles.push(info);

      const path = directory?.getReceiptPath(listedPath) ?? listedPath;
      const setObject = (crc32c: number): void =>
        listed.setObject(ownerId, ownerKey, { path, size: info.size, crc32c });
      if (!checksums) info.prepareCrc32c?.();
      const crc32c = checksums ? (info.getPreparedCrc32c?.() ?? info.crc32c()) : 0;
      // No promise for each object of a bucket: the functions framework's async hooks are slow.
      if (typeof crc32c === "number") setObject(crc32c);
      else pendingUpdates.push(crc32c.then(setObject));
    }
    await Promise.all(pendingUpdates);
  };

  const prefixes = layout.objectPrefixes.map((prefix) => base + prefix);
  await forEachPage(objects, prefixes, (page) => addPage(page, false));
  // Listed second, so that a file which is moved concurrently is seen at least once.
  if (directory)
    await forEachPage(objects, [base + directory.prefix], (page) => addPage(page, true));
  return { listed, supersededIds, isMoved, supersededFiles };
}
