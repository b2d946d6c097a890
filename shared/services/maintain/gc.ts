import pMap from "p-map";
import { formatRunCommand } from "../../domain/run/commands.ts";
import { getRunStagingUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { deleteContained, filterContained, statPaths } from "../../ports/delete-files.ts";
import { deleteObjects, REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import type { ObjectInfo } from "../../ports/object-store.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import { deleteEarlierBlocks } from "../../store/blocks.ts";
import { readClaim } from "../../store/claims.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { getSchemaLogPrefix } from "../../store/table-schemas.ts";
import { sumBy } from "../../util/collections.ts";
import { formatCommand } from "../../util/shell.ts";
import { hasLiveBatch } from "../execute/poll-batches.ts";
import { listPublishedPaths, listStagedFiles, createWrittenFilesLister } from "./ownership.ts";

interface GarbageObject {
  readonly uri: string;
  readonly size: number;
  /** `losing` is a file in the output that no root references, and `versioned` one that only earlier table versions do. */
  readonly kind: "losing" | "staged" | "versioned";
}

export interface GarbageReport {
  readonly run_id: string;
  readonly deleted: boolean;
  readonly bytes: number;
  readonly objects: readonly GarbageObject[];
}

export interface GarbageOptions {
  readonly delete?: boolean | undefined;
  /** Includes the files that only earlier versions of a table reference. */
  readonly dropVersions?: boolean | undefined;
}

/** Finds the files that a published run no longer needs. Only its stored root decides what is kept. */
export async function collectGarbage(
  run: Run,
  options: GarbageOptions,
  context: ServiceContext,
): Promise<GarbageReport | Rejection> {
  const { objects, registry } = context;
  const layout = registry.getLayout(run);
  if (run.state !== "published" || layout === undefined) {
    const cause = `the run's state is ${run.state}, and only a published run can be cleaned up`;
    return createRejection("", cause, "Until then, a resume may need its files.");
  }
  if (await hasLiveBatch(run, context)) {
    const fix = `Try again after \`${formatRunCommand(run, "wait")}\`.`;
    return createRejection("", "a batch of the run is still live", fix);
  }
  const { uri } = layout.output;
  const snapshot = await readDatasetSnapshot(uri, context);
  const isOwnDataset = snapshot.parts.some(({ provenance }) => provenance?.run_key === run.run_key);
  if (!isOwnDataset || snapshot.errors.length > 0) {
    const cause = `the root at ${uri} is not this run's, or its documents are corrupt`;
    return createRejection("", cause, `\`${formatCommand("verify", uri)}\` lists the errors.`);
  }
  const storedClaim = await readClaim(layout, context);
  const claim = storedClaim?.claim;
  if (claim && (claim.run_key !== run.run_key || claim.replaces)) {
    const cause = `the run ${claim.run_key}, staged in ${claim.staging_uri}, is replacing ${uri}`;
    return createRejection("", cause, "Finish that run. It deletes the files that it replaces.");
  }

  const published = await listPublishedPaths(uri, snapshot, layout.claimPrefix, context);
  const earlierRuns = (run.table?.earlier_run_keys ?? []).map((run_key) => ({
    run_key,
    spec: run.spec,
  }));
  const earlierStaged = await pMap(
    earlierRuns,
    (versionRun) => listStagedFiles(versionRun, objects),
    {
      concurrency: REQUEST_CONCURRENCY,
    },
  );
  const listWrittenFiles = await createWrittenFilesLister(layout, published, objects);
  const written = new Map<string, ObjectInfo>();
  for (const versionRun of [
    run,
    ...earlierRuns.filter((_, index) => earlierStaged[index]?.length),
  ]) {
    for (const file of await listWrittenFiles(versionRun)) written.set(file.uri, file);
  }
  const unreferenced = filterContained(uri, [...written.values()], objects);
  const retainedPaths = options.dropVersions ? (snapshot.parts[0]?.retainedPaths ?? []) : [];
  const ownPaths = retainedPaths.filter((path) => layout.getPathOwner(path) !== undefined);
  const versioned = filterContained(uri, await statPaths(uri, ownPaths, objects), objects);
  // If the output is corrupted later, a resume needs the schema log to regenerate matching shards.
  const keptPrefixes = [getSchemaLogPrefix(run)];
  // A table's next version takes its lock from the staged code, and `repair` needs the manifest too.
  const stagingUri = getRunStagingUri(run);
  if (run.table) keptPrefixes.push(`${stagingUri}/code/`, `${stagingUri}/scratch/inputs/`);
  const staged = [...(await listStagedFiles(run, objects)), ...earlierStaged.flat()].filter(
    (file) => !keptPrefixes.some((prefix) => file.uri.startsWith(prefix)),
  );
  // A version writes the claim before any file, so an unchanged claim means that none was listed.
  if ((await readClaim(layout, context))?.generation !== storedClaim?.generation) {
    const fix = `Try again after \`${formatRunCommand(run, "wait")}\`.`;
    return createRejection("", `another version of ${uri} has started`, fix);
  }
  if (options.delete) {
    await deleteContained(uri, [...unreferenced, ...versioned], context);
    await deleteObjects(objects, staged);
    await deleteEarlierBlocks(run, context);
  }
  const describeFiles = (files: readonly ObjectInfo[], kind: GarbageObject["kind"]) =>
    files.map((file) => ({ uri: file.uri, size: file.size, kind }));
  const garbage = [
    ...describeFiles(unreferenced, "losing"),
    ...describeFiles(versioned, "versioned"),
    ...describeFiles(staged, "staged"),
  ];
  return {
    run_id: run.run_id,
    deleted: options.delete ?? false,
    bytes: sumBy(garbage, ({ size }) => size),
    objects: garbage.sort((a, b) => (a.uri < b.uri ? -1 : 1)),
  };
}
