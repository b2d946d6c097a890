import type { CommittedShards, PreparedCommit } from "../../extension/output-format.ts";
import type { Provenance } from "../../schema/output.ts";
import { splitIntoChunks, sumBy } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeIndentedJson } from "../../util/json.ts";
import { assignOrdinals, getObjectReference, toReference } from "../common/references.ts";

const SHARDS_PER_MANIFEST = 10_000;
const layout_version = "0.1";

/** The documents are byte-identical to those that the signal-dataset library writes. */
export function* prepareSignalDatasetCommit(
  committedShards: CommittedShards,
  provenance: Provenance,
): PreparedCommit {
  // The format has no empty shard.
  const shards = committedShards.values().filter(({ records }) => records > 0);
  const snapshotId = `${provenance.run_key}-${provenance.winners}`;
  const allEntries = assignOrdinals(shards).map(({ shard, first_ordinal }) => ({
    data: getObjectReference(shard, 0),
    first_ordinal,
    metadata: getObjectReference(shard, 1),
    record_count: shard.records,
  }));
  const manifests = [];
  for (const entries of splitIntoChunks(allEntries, SHARDS_PER_MANIFEST)) {
    const range = {
      first_ordinal: entries[0]?.first_ordinal,
      record_count: sumBy(entries, (entry) => entry.record_count),
    };
    const stem: string = `${snapshotId}-${String(manifests.length).padStart(8, "0")}`;
    // The keys here and in `entries` are already sorted, which allows the faster native serializer.
    const fields = {
      first_ordinal: range.first_ordinal,
      format: "signal-dataset.manifest",
      layout_version,
      record_count: range.record_count,
      shards: entries,
    };
    const manifest = {
      path: `manifests/${sha256(stem).slice(0, 2)}/${stem}.json`,
      bytes: Buffer.from(`${JSON.stringify(fields, null, 2)}\n`),
    };
    yield manifest;
    manifests.push({
      ...range,
      shard_count: entries.length,
      stored_bytes: sumBy(
        entries,
        ({ data, metadata }) => data.stored_bytes + metadata.stored_bytes,
      ),
      object: toReference(manifest),
    });
  }
  const snapshot = {
    path: `snapshots/${snapshotId}/snapshot.json`,
    bytes: encodeIndentedJson({
      format: "signal-dataset.snapshot",
      layout_version,
      snapshot_id: snapshotId,
      record_count: sumBy(manifests, (manifest) => manifest.record_count),
      shard_count: sumBy(manifests, (manifest) => manifest.shard_count),
      stored_bytes: sumBy(manifests, (manifest) => manifest.stored_bytes),
      manifests,
    }),
  };
  yield snapshot;
  yield {
    root: encodeIndentedJson({
      format: "signal-dataset.dataset",
      layout_version,
      dataset_id: provenance.run_id,
      snapshot: toReference(snapshot),
      record_codec: { name: "safetensors" },
      shard_format: { name: "array_record" },
      metadata: { rootlast: provenance },
      min_reader_version: "0.3.0",
    }),
  };
}
