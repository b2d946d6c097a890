// Finds the corrupt shard files of a dataset, and restores them from files with the same checksum.
import { getChecksumsPrefix } from "../../domain/run/locations.ts";
import { computeShardKey } from "../../domain/shards/keys.ts";
import type { Registry } from "../../extension/context.ts";
import type { IntegrityError, SnapshotPart } from "../../extension/output-format.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import type { Provenance } from "../../schema/output.ts";
import type { ShardIndex } from "../../schema/shard-index.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { loadShardInputs, readShardIndex } from "../../store/shard-index.ts";
import { listIndices } from "../../util/collections.ts";
import { listChecksumPages, readChecksums } from "./ownership.ts";

export interface CorruptFile {
  readonly path: string;
  /** Its position in `SnapshotPart.objects`. */
  readonly position: number;
  readonly size: number;
  readonly crc32c: number;
}

export interface CorruptPart {
  readonly provenance: Provenance;
  readonly files: readonly CorruptFile[];
  /** Undefined for a part that has no shard keys. */
  readonly index: ShardIndex | undefined;
}

interface ShardSource {
  readonly spec: RunSpec;
  readonly readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>;
}

/**
 * Undefined if `part` has no file to restore. Omits a file without a stored checksum, since a
 * replacement could not be checked.
 */
export async function readCorruptPart(
  datasetUri: string,
  { provenance, claimPrefix, objects: references }: SnapshotPart,
  errors: readonly IntegrityError[],
  objects: ObjectStore,
): Promise<CorruptPart | undefined> {
  if (provenance === undefined) return undefined;
  const prefix = `${datasetUri}/${getChecksumsPrefix(claimPrefix)}${provenance.winners}-`;
  const checksums = await readChecksums(await listChecksumPages(prefix, objects), objects);
  const corruptPaths = new Set(errors.map(({ path }) => path));
  const files = references.flatMap(({ path, stored_bytes: size }, position) => {
    const crc32c = corruptPaths.has(path) ? checksums.get(path) : undefined;
    return crc32c === undefined ? [] : [{ path, position, size, crc32c }];
  });
  if (files.length === 0) return undefined;
  const index = await readShardIndex(datasetUri, provenance.winners, Infinity, objects);
  return { provenance, files, index };
}

/** Groups the files by the shard of `source.spec` that has their input, or under undefined if none does. */
export async function groupByShard(
  { provenance, files, index }: CorruptPart,
  { spec, readInputDocument }: ShardSource,
  registry: Registry,
): Promise<Map<number | undefined, CorruptFile[]>> {
  const task = registry.getTask(spec);
  const getInput = await loadShardInputs(spec, readInputDocument, registry);
  const layout = registry.getLayout({ spec, run_key: provenance.run_key });
  const { count } = task.listShards(spec.output);
  // A reused file of a table keeps its name, which has the work ID of an earlier version.
  const publishedIndices = new Map(
    index?.shards.flatMap((shard, position) => shard.objects.map(({ path }) => [path, position])),
  );
  const getPublishedIndex = ({ path, position }: CorruptFile): number =>
    publishedIndices.get(path) ??
    (layout?.objectsPerAttempt
      ? Math.floor(position / layout.objectsPerAttempt)
      : parseInt(layout?.getPathOwner(path) ?? "", 10));

  const hasOtherInputs = task.describeRun(spec.task).inputs_sha256 !== provenance.inputs_sha256;
  if (!hasOtherInputs || index === undefined || getInput === undefined) {
    return Map.groupBy(files, (file) =>
      getPublishedIndex(file) < count ? getPublishedIndex(file) : undefined,
    );
  }
  const indicesByKey = new Map(
    listIndices(count).map((shardIndex) => [
      computeShardKey(index.digests, getInput(shardIndex).identity),
      shardIndex,
    ]),
  );
  return Map.groupBy(files, (file) =>
    indicesByKey.get(index.shards[getPublishedIndex(file)]?.key ?? ""),
  );
}

export async function findMatchingFile(
  { size, crc32c }: CorruptFile,
  candidates: readonly ObjectInfo[],
): Promise<ObjectInfo | undefined> {
  for (const candidate of candidates) {
    if (candidate.size === size && (await candidate.crc32c()) === crc32c) return candidate;
  }
  return undefined;
}

/** Returns false if another writer changed the object in the meantime. */
export async function replaceObject(
  uri: string,
  bytes: Uint8Array,
  objects: ObjectStore,
): Promise<boolean> {
  const generation = (await objects.stat(uri))?.generation ?? null;
  return (await objects.write(uri, bytes, generation)) !== undefined;
}
