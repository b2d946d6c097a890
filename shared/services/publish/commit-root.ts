// Makes a root visible. If the claim has `replaces`, this swaps it with the previous publication:
//   1. write the previous publication's paths to `_rootlast/obsolete/`;
//   2. detach its attachments;
//   3. move the new files into the data directory, if the layout has one, and commit the root,
//      conditionally on the previous one;
//   4. delete the obsolete paths, then their lists, then `replaces`.
// Every step is idempotent, and the output is readable after each one.
import { formatFreshCommand } from "../../domain/run/commands.ts";
import { getClaimedDirectory, getClaimUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout, StoredRoot } from "../../extension/output-format.ts";
import { deleteContained, statPaths } from "../../ports/delete-files.ts";
import { listObjects, writeIfAbsent } from "../../ports/object-operations.ts";
import type { ObjectInfo } from "../../ports/object-store.ts";
import { type Claim, ObsoletePaths } from "../../schema/output.ts";
import type { Run } from "../../schema/run.ts";
import { createClaim, isClaimedElsewhere, readClaim, writeClaim } from "../../store/claims.ts";
import { readDatasetSnapshot, readDatasetSummary } from "../../store/datasets.ts";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeCompactJson, tryParseJson } from "../../util/json.ts";
import { detachDependents, findDependents } from "../maintain/dependents.ts";
import { listPublishedPaths } from "../maintain/ownership.ts";
import { EXCHANGE_PREFIX, moveCommittedFiles } from "./move-files.ts";

/** Returns the root's URI. */
export async function commitRoot(
  run: Run,
  layout: OutputLayout,
  bytes: Uint8Array,
  context: ServiceContext,
): Promise<string> {
  const { objects } = context;
  const [claim, existing] = await Promise.all([
    restoreClaim(run, layout, context),
    layout.readRoot(objects),
  ]);
  const isOwnClaim =
    claim?.run_key === run.run_key && !(await isClaimedElsewhere(claim, run, context));
  const replaces = isOwnClaim ? claim.replaces : undefined;
  const existingSha256 = existing && sha256(existing.bytes);
  const needsWrite = existingSha256 !== run.root_sha256;
  const previous = needsWrite && existingSha256 === replaces?.root_sha256 ? existing : undefined;

  if (needsWrite) {
    if (claim && !isOwnClaim) {
      throw new PermanentError(
        `${getClaimUri(layout)} now belongs to the run ${claim.run_key}, staged in ${claim.staging_uri}.`,
        "Choose another output, or remove that run's output.",
      );
    }
    await requireSourceSnapshot(run, layout, context);
    if (replaces && existing === previous) await prepareSwap(run, layout, previous, context);
    const directory = layout.dataDirectory;
    if (directory) {
      if (existing && !previous) {
        throw new PermanentError(
          `Another writer has published ${existing.uri}.`,
          "Move that dataset.",
        );
      }
      const obsoletePaths = replaces
        ? (await readObsoleteLists(layout, context)).paths
        : new Set<string>();
      await moveCommittedFiles({ run, layout, directory, root: bytes, obsoletePaths }, context);
    }
  }
  const uri = await layout.commit(bytes, objects, replaces && { previous });
  if (replaces) await deleteObsoleteFiles(run, layout, context);
  return uri;
}

/** Returns the output's claim, after writing it again if the output was deleted during the run. */
async function restoreClaim(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<Claim | undefined> {
  const stored = await readClaim(layout, context);
  if (stored) return stored.claim;
  await writeClaim(createClaim(run, context.registry), layout, undefined, context);
  return (await readClaim(layout, context))?.claim;
}

/** An attachment for a replaced snapshot would corrupt the dataset. Only local runs replace one. */
async function requireSourceSnapshot(
  run: Run,
  { sourceSnapshotId, output }: OutputLayout,
  context: ServiceContext,
): Promise<void> {
  if (sourceSnapshotId === undefined || !context.environment.runsBatchesLocally) return;
  const snapshotId = (await readDatasetSummary(output.uri, context))?.snapshotId;
  if (snapshotId === sourceSnapshotId) return;
  throw new PermanentError(
    `The snapshot of ${output.uri} is ${snapshotId ?? "missing"}, but this run annotated ${sourceSnapshotId}.`,
    `Annotate the current dataset with \`${formatFreshCommand(run)}\`.`,
  );
}

function getObsoletePrefix(layout: OutputLayout): string {
  return `${getClaimedDirectory(layout)}/_rootlast/obsolete/`;
}

async function prepareSwap(
  run: Run,
  layout: OutputLayout,
  previous: StoredRoot | undefined,
  context: ServiceContext,
): Promise<void> {
  const { objects } = context;
  const { uri } = layout.output;
  const snapshot = await readDatasetSnapshot(uri, context);
  const published = await listPublishedPaths(uri, snapshot, layout.claimPrefix, context);
  const dependents = await findDependents(layout, snapshot, context);
  // If a concurrent command has swapped the root, the paths above may be the new publication's.
  if ((await layout.readRoot(objects))?.generation !== previous?.generation) return;

  const temporaryPaths = (previous && layout.listSwapPaths?.(previous)) ?? [];
  const paths = [...published, ...dependents.paths, ...temporaryPaths];
  const list = encodeCompactJson({ version: 1, paths } satisfies ObsoletePaths);
  await writeIfAbsent(objects, `${getObsoletePrefix(layout)}${sha256(list)}.json`, list);
  await detachDependents(dependents, uri, run.spec.staging_uri, context);
}

async function readObsoleteLists(
  layout: OutputLayout,
  { objects }: ServiceContext,
): Promise<{ lists: ObjectInfo[]; paths: Set<string> }> {
  const lists: ObjectInfo[] = [];
  const paths = new Set<string>();
  for (const file of await listObjects(objects, [getObsoletePrefix(layout)])) {
    const content = await objects.read(file.uri);
    const list = content && tryParseJson(ObsoletePaths, content.bytes);
    if (list === undefined) continue;
    lists.push(file);
    for (const path of list.paths) paths.add(path);
  }
  return { lists, paths };
}

async function deleteObsoleteFiles(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<void> {
  const { objects } = context;
  const { uri } = layout.output;
  const { lists, paths } = await readObsoleteLists(layout, context);
  const { documentPaths, parts } = await readDatasetSnapshot(uri, context);
  const objectPaths = parts.flatMap((part) => [
    ...part.objects.map(({ path }) => path),
    ...(part.retainedPaths ?? []),
  ]);
  const keptPaths = new Set([layout.rootPath, ...documentPaths, ...objectPaths]);
  await deleteContained(uri, await statPaths(uri, paths.difference(keptPaths), objects), context);
  const exchangeBase = `${uri}/${EXCHANGE_PREFIX}`;
  const exchangedFiles = (await listObjects(objects, [exchangeBase])).filter((file) =>
    paths.has(file.uri.slice(exchangeBase.length)),
  );
  await deleteContained(uri, exchangedFiles, context);
  await deleteContained(uri, lists, context);
  const stored = await readClaim(layout, context);
  if (stored?.claim?.run_key !== run.run_key) return;
  await writeClaim({ ...stored.claim, replaces: undefined }, layout, stored, context);
}
