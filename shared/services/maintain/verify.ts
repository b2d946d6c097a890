import pMap from "p-map";
import { getChecksumsPrefix } from "../../domain/run/locations.ts";
import { compareByPath } from "../../domain/shards/receipts.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { IntegrityError, ObjectReference } from "../../extension/output-format.ts";
import { listObjects, REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { sumBy } from "../../util/collections.ts";
import { isRelativePath } from "../../util/uri.ts";
import { listChecksumPages, readChecksums } from "./ownership.ts";

export interface Verification {
  readonly uri: string;
  readonly ok: boolean;
  readonly format: string | null;
  readonly records: number;
  readonly shards: number;
  readonly annotation_sets: readonly string[];
  readonly objects: number;
  readonly bytes: number;
  /** Objects checked by size only, because their publisher stored no checksums. */
  readonly without_checksum: number;
  readonly faults: readonly IntegrityError[];
}

/**
 * Checks a dataset and its attachments against the documents stored with them, so a copy can be
 * verified too. With `sizesOnly` it reads no shard, even on a local disk.
 */
export async function verifyDataset(
  uri: string,
  context: Pick<ServiceContext, "objects" | "registry">,
  { sizesOnly = false }: { readonly sizesOnly?: boolean } = {},
): Promise<Verification> {
  const { objects } = context;
  const snapshot = await readDatasetSnapshot(uri, context);
  const references = snapshot.parts.flatMap((part) => part.objects);
  const prefixes = new Set(
    references.flatMap(({ path }) =>
      isRelativePath(path) ? `${uri}/${getListingPrefix(path)}` : [],
    ),
  );
  const listing = await listObjects(objects, [...prefixes]);
  const infosByUri = new Map(listing.map((info) => [info.uri, info]));
  const errors = [...snapshot.errors];
  let totalWithoutChecksum = 0;

  for (const { claimPrefix, provenance, objects: partObjects } of snapshot.parts) {
    const checksumsPrefix = getChecksumsPrefix(claimPrefix);
    const expectsChecksums = !sizesOnly && provenance !== undefined;
    const pages = expectsChecksums
      ? await listChecksumPages(`${uri}/${checksumsPrefix}${provenance.winners}-`, objects)
      : [];
    const checksums = await readChecksums(pages, objects);
    const checkObject = async ({ path, stored_bytes }: ObjectReference): Promise<void> => {
      // A view of another dataset references that dataset's objects by absolute URI.
      const info = isRelativePath(path)
        ? infosByUri.get(`${uri}/${path}`)
        : await objects.stat(path);
      const crc32c = checksums.get(path);
      if (info === undefined) {
        errors.push({ path, fault: "is missing" });
      } else if (info.size !== stored_bytes) {
        errors.push({ path, fault: `has ${info.size} bytes, not ${stored_bytes}` });
      } else if (crc32c !== undefined && crc32c !== (await info.crc32c())) {
        errors.push({ path, fault: "does not match its checksum" });
      }
    };
    await pMap(partObjects, checkObject, { concurrency: REQUEST_CONCURRENCY });
    const withoutChecksum = partObjects.filter(({ path }) => !checksums.has(path)).length;
    totalWithoutChecksum += withoutChecksum;
    if (expectsChecksums && withoutChecksum > 0) {
      errors.push({
        path: checksumsPrefix,
        fault: `is missing the checksums of ${withoutChecksum} objects`,
      });
    }
  }
  return {
    uri,
    ok: errors.length === 0,
    format: snapshot.format,
    records: snapshot.recordCount,
    shards: snapshot.shardCount,
    annotation_sets: snapshot.attachmentNames,
    objects: references.length,
    bytes: sumBy(references, ({ stored_bytes }) => stored_bytes),
    without_checksum: totalWithoutChecksum,
    faults: errors.toSorted(compareByPath),
  };
}

/** A prefix that many objects share: up to a hash's first digit, or a work ID's thousands. */
function getListingPrefix(path: string): string {
  return /^(?:.*objects\/(?:data\/|metadata\/)?.|data\/\d{5})/.exec(path)?.[0] ?? path;
}
