import * as z from "zod";
import type {
  DatasetSummary,
  DocumentReader,
  ObjectReference,
  Snapshot,
} from "../../extension/output-format.ts";
import { Count } from "../../schema/values.ts";
import { sumBy } from "../../util/collections.ts";
import { parseProvenance, readRootDocument } from "../common/json-root.ts";
import { coversRange, RecordRange, StoredReference } from "../common/references.ts";

const FORMAT = "signal-dataset.dataset";

const totals = { shard_count: Count, stored_bytes: Count };
const RootDocument = z.object({ snapshot: StoredReference });
const SnapshotDocument = z.object({
  snapshot_id: z.string(),
  record_count: Count,
  ...totals,
  manifests: z.array(RecordRange.extend({ ...totals, object: StoredReference })),
});
const ManifestDocument = RecordRange.extend({
  shards: z.array(RecordRange.extend({ data: StoredReference, metadata: StoredReference })),
});

export async function readSignalDatasetSummary(
  reader: DocumentReader,
): Promise<DatasetSummary | undefined> {
  const root = await readRootDocument(reader, FORMAT, RootDocument);
  const snapshot =
    root && (await reader.read({ path: root.value.snapshot.path }, SnapshotDocument));
  if (snapshot === undefined) return undefined;
  return { snapshotId: snapshot.value.snapshot_id, recordCount: snapshot.value.record_count };
}

export async function readSignalDatasetSnapshot(
  reader: DocumentReader,
): Promise<Snapshot | undefined> {
  const root = await readRootDocument(reader, FORMAT, RootDocument);
  if (root === undefined) return undefined;
  const snapshot = (await reader.read(root.value.snapshot, SnapshotDocument))?.value;
  if (snapshot === undefined) return { recordCount: 0, shardCount: 0, part: undefined };

  const { snapshot_id, manifests, record_count, shard_count } = snapshot;
  const totalsMatch =
    coversRange({ first_ordinal: 0, record_count }, manifests) &&
    sumBy(manifests, (page) => page.shard_count) === shard_count &&
    sumBy(manifests, (page) => page.stored_bytes) === snapshot.stored_bytes;
  if (!totalsMatch) {
    reader.reportError(root.value.snapshot.path, "has totals that differ from its manifests' sums");
  }
  const pages: ObjectReference[][] = [];
  for (const page of manifests) pages.push(await readManifest(reader, page));
  return {
    snapshotId: snapshot_id,
    recordCount: record_count,
    shardCount: shard_count,
    part: { claimPrefix: "", provenance: parseProvenance(root.bytes), objects: pages.flat() },
  };
}

async function readManifest(
  reader: DocumentReader,
  page: z.infer<typeof SnapshotDocument>["manifests"][number],
): Promise<ObjectReference[]> {
  const manifest = (await reader.read(page.object, ManifestDocument))?.value;
  if (manifest === undefined) return [];
  const objects = manifest.shards.flatMap(({ data, metadata }) => [data, metadata]);
  const countsMatch =
    coversRange(page, [manifest]) &&
    coversRange(page, manifest.shards) &&
    manifest.shards.length === page.shard_count &&
    sumBy(objects, (object) => object.stored_bytes) === page.stored_bytes;
  if (!countsMatch)
    reader.reportError(page.object.path, "has counts that differ from the snapshot's");
  return objects;
}
