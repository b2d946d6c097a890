// Determines which files in an output rootlast wrote. A matching path alone is never sufficient.
import pMap from "p-map";
import {
  getChecksumsPrefix,
  getReceiptsUri,
  getRunStagingUri,
  parseReceiptUri,
} from "../../domain/run/locations.ts";
import type { AttemptId } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { listObjects, REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import { Checksums } from "../../schema/output.ts";
import type { Run, RunRef } from "../../schema/run.ts";
import { formatWorkId, getAttemptBatchNumber } from "../../schema/values.ts";
import { readClaim } from "../../store/claims.ts";
import type { DatasetSnapshot } from "../../store/datasets.ts";
import { readReceipt } from "../../store/receipts.ts";
import { SHARD_INDEX_PREFIX } from "../../store/shard-index.ts";
import { tryParseJson } from "../../util/json.ts";

type OwnerRun = RunRef & Partial<Pick<Run, "created_at">>;

const CHECKSUM_PAGE_NAME = /\/[0-9a-f]{16}-\d+\.json$/;

export function listStagedFiles(run: RunRef, objects: ObjectStore): Promise<ObjectInfo[]> {
  return listObjects(objects, [`${getRunStagingUri(run)}/`, `${getReceiptsUri(run)}/`]);
}

/** The paths of each publication under `claimPrefix` that has rootlast's provenance. */
export async function listPublishedPaths(
  outputUri: string,
  { parts, documentPaths }: DatasetSnapshot,
  claimPrefix: string,
  { objects, registry }: ServiceContext,
): Promise<Set<string>> {
  const attachmentPrefixes = Object.values(registry.formats).flatMap(
    ({ attachment }) => attachment?.prefix ?? [],
  );
  const isAttachmentPath = (path: string): boolean =>
    attachmentPrefixes.some((prefix) => path.startsWith(prefix));
  const paths = new Set<string>();
  for (const part of parts) {
    if (part.provenance === undefined || !part.claimPrefix.startsWith(claimPrefix)) continue;
    const pages = await listPages(
      outputUri,
      part.claimPrefix,
      `${part.provenance.winners}-`,
      objects,
    );
    const candidates = [
      ...documentPaths.filter((path) => part.claimPrefix !== "" || !isAttachmentPath(path)),
      ...part.objects.map(({ path }) => path),
      ...(part.retainedPaths ?? []),
      ...pages.map(({ uri }) => uri.slice(outputUri.length + 1)),
      // These name the shards even if a manifest is corrupt.
      ...(await readChecksums(pages, objects)).keys(),
    ];
    for (const path of candidates) if (path.startsWith(part.claimPrefix)) paths.add(path);
  }
  return paths;
}

/**
 * Lists the files in the output that `run` wrote, except its root and `keptPaths`. A shard file
 * qualifies if a checksum page or a receipt names it. If its attempt has no success receipt, it
 * qualifies if it has a generated name and was written while `run` owned the claim.
 */
export async function listWrittenFiles(
  run: OwnerRun,
  layout: OutputLayout,
  keptPaths: ReadonlySet<string>,
  objects: ObjectStore,
): Promise<ObjectInfo[]> {
  return (await createWrittenFilesLister(layout, keptPaths, objects))(run);
}

/** Lists the output once, and returns `listWrittenFiles` for any number of runs. */
export async function createWrittenFilesLister(
  layout: OutputLayout,
  keptPaths: ReadonlySet<string>,
  objects: ObjectStore,
): Promise<(run: OwnerRun) => Promise<ObjectInfo[]>> {
  const base = `${layout.output.uri}/`;
  const getPath = ({ uri }: ObjectInfo): string => uri.slice(base.length);
  const isUnreferenced = (file: ObjectInfo): boolean => !keptPaths.has(getPath(file));
  const listUnreferenced = async (prefixes: readonly string[]): Promise<ObjectInfo[]> => {
    const uris = prefixes.map((prefix) => base + prefix);
    return (await listObjects(objects, uris)).filter(isUnreferenced);
  };
  const [shardFiles, documents, allPages, stored] = await Promise.all([
    listUnreferenced(layout.objectPrefixes.concat(layout.dataDirectory?.prefix ?? [])),
    listUnreferenced(layout.documentPrefixes),
    listPages(layout.output.uri, layout.claimPrefix, "", objects),
    readClaim(layout, { objects }),
  ]);
  const pages = allPages.filter(isUnreferenced);
  const owners = new Set(shardFiles.map((file) => layout.getPathOwner(getPath(file))));
  const getOwners = (paths: Iterable<string>) =>
    new Set(Iterator.from(paths).map((path) => layout.getPathOwner(path)));
  const checksums = await readChecksums(pages, objects);
  const publishedOwners = getOwners([...keptPaths, ...checksums.keys()]);

  return async (run) => {
    const staged = await listStagedFiles(run, objects);
    const receiptPaths = new Set(await readReceiptPaths(run, staged, owners, layout, objects));
    const receiptOwners = getOwners(receiptPaths);
    const claimedAt =
      stored?.claim?.run_key === run.run_key
        ? staged.reduce(
            (earliest, { updatedAt }) => Math.min(earliest, updatedAt),
            run.created_at === undefined ? Infinity : Date.parse(run.created_at),
          )
        : Infinity;

    const isWritten = (file: ObjectInfo): boolean => {
      const path = getPath(file);
      const owner = layout.getPathOwner(path);
      if (owner === undefined) return false;
      if (publishedOwners.has(owner) || receiptOwners.has(owner))
        return checksums.has(path) || receiptPaths.has(path);
      const isGeneratedName =
        getAttemptBatchNumber(layout.parseAttemptNumber?.(owner) ?? Infinity) >= 1;
      return isGeneratedName && file.updatedAt >= claimedAt;
    };
    const documentName = new RegExp(`/${run.run_key}-[0-9a-f]{16}(-\\d{8}|/snapshot)\\.json$`);
    return [
      ...shardFiles.filter(isWritten),
      ...documents.filter(({ uri }) => documentName.test(uri)),
      ...pages,
    ];
  };
}

/** Lists the pages of checksums and of shard keys whose names start with `namePrefix`. */
async function listPages(
  outputUri: string,
  claimPrefix: string,
  namePrefix: string,
  objects: ObjectStore,
): Promise<ObjectInfo[]> {
  const pages = [getChecksumsPrefix(claimPrefix), claimPrefix + SHARD_INDEX_PREFIX].map((prefix) =>
    listChecksumPages(`${outputUri}/${prefix}${namePrefix}`, objects),
  );
  return (await Promise.all(pages)).flat();
}

export async function listChecksumPages(
  prefix: string,
  objects: ObjectStore,
): Promise<ObjectInfo[]> {
  return (await listObjects(objects, [prefix])).filter(({ uri }) => CHECKSUM_PAGE_NAME.test(uri));
}

/** Returns the CRC32C of each path in `pages`. */
export async function readChecksums(
  pages: readonly ObjectInfo[],
  objects: ObjectStore,
): Promise<Map<string, number>> {
  const checksums = new Map<string, number>();
  for (const { uri } of pages.filter((page) => !page.uri.includes(`/${SHARD_INDEX_PREFIX}`))) {
    const content = await objects.read(uri);
    const page = content && tryParseJson(Checksums, content.bytes);
    for (const [path, crc32c] of Object.entries(page?.crc32c ?? {})) checksums.set(path, crc32c);
  }
  return checksums;
}

/** Reads only the receipts of `owners`, so the cost does not depend on the run's shard count. */
async function readReceiptPaths(
  run: RunRef,
  staged: readonly ObjectInfo[],
  owners: ReadonlySet<string | undefined>,
  layout: OutputLayout,
  objects: ObjectStore,
): Promise<string[]> {
  const attempts = staged.flatMap(({ uri }) => {
    const id = parseReceiptUri(uri);
    if (id === undefined || !("attempt" in id)) return [];
    const owner = layout.getOwnerKey(formatWorkId(id.index), id.attempt);
    return owners.has(owner) ? [{ id, owner }] : [];
  });
  const directory = layout.dataDirectory;
  const readPaths = async ({ id, owner }: { id: AttemptId; owner: string }): Promise<string[]> => {
    const receipt = await readReceipt(run, id, { objects });
    if (receipt?.status !== "success") return [];
    return receipt.objects
      .flatMap(({ path }) =>
        directory ? [directory.attemptsPrefix + path, directory.getPublishedPath(path)] : [path],
      )
      .filter((path) => layout.getPathOwner(path) === owner);
  };
  return (await pMap(attempts, readPaths, { concurrency: REQUEST_CONCURRENCY })).flat();
}
