import * as z from "zod";
import type { DocumentReader, Snapshot, SnapshotPart } from "../../extension/output-format.ts";
import { Count } from "../../schema/values.ts";
import { sha256 } from "../../util/hash.ts";
import { parseProvenance } from "../common/json-root.ts";
import { coversRange, RecordRange, StoredReference } from "../common/references.ts";
import { Catalog, CATALOG_POINTER_PATH, CatalogPointer } from "./catalog.ts";

const SetRoot = z.object({
  source_snapshot_id: z.string(),
  record_count: Count,
  shards: z.array(RecordRange.extend({ object: StoredReference })),
});

export function getAnnotationSetPrefix(name: string): string {
  return `annotations/sets/${name}/`;
}

export async function readAnnotationSets(
  reader: DocumentReader,
  { snapshotId, recordCount }: Snapshot,
): Promise<Map<string, SnapshotPart>> {
  const sets = new Map<string, SnapshotPart>();
  if (snapshotId === undefined) return sets;
  const pointer = await reader.read({ path: CATALOG_POINTER_PATH, optional: true }, CatalogPointer);
  const catalog = pointer && (await reader.read(pointer.value.revision, Catalog));
  if (!pointer || !catalog) return sets;
  const { path } = pointer.value.revision;
  if (!path.includes(sha256(catalog.bytes))) {
    reader.reportError(path, "does not match the hash in its name");
  }
  for (const [name, reference] of Object.entries(catalog.value.sets)) {
    const root = await reader.read(reference, SetRoot);
    if (root === undefined) continue;
    const { source_snapshot_id, record_count, shards } = root.value;
    const matchesSnapshot =
      source_snapshot_id === snapshotId &&
      record_count === recordCount &&
      coversRange({ first_ordinal: 0, record_count }, shards);
    if (!matchesSnapshot) {
      reader.reportError(reference.path, "does not have one row for each record of the snapshot");
    }
    sets.set(name, {
      claimPrefix: getAnnotationSetPrefix(name),
      provenance: parseProvenance(root.bytes),
      objects: shards.map(({ object }) => object),
    });
  }
  return sets;
}
