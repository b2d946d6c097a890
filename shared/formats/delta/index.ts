import type { OutputFormat, StoredRoot } from "../../extension/output-format.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import { PermanentError } from "../../util/errors.ts";
import { createMovingLayout } from "../common/data-directory.ts";
import { ROOT_PATH, writeRoot } from "../common/json-root.ts";
import { getCommitPath, LAST_CHECKPOINT_PATH, LOG_PREFIX, parseCommitInfo } from "./actions.ts";
import { listAddedPaths, prepareCommit } from "./commit.ts";
import { replayLog } from "./log.ts";

/** Newest first. */
async function listCommitUris(tableUri: string, objects: ObjectStore): Promise<string[]> {
  const uris = (await listObjects(objects, [`${tableUri}/${LOG_PREFIX}`])).map(({ uri }) => uri);
  return uris
    .filter((uri) => /\/_delta_log\/\d{20}\.json$/.test(uri))
    .toSorted()
    .toReversed();
}

async function readCommit(uri: string, objects: ObjectStore): Promise<StoredRoot | undefined> {
  const content = await objects.read(uri);
  return content && { ...content, uri, provenance: parseCommitInfo(content.bytes)?.rootlast };
}

/** Returns rootlast's latest commit, or the first commit of a table that has none by rootlast. */
async function readRoot(tableUri: string, objects: ObjectStore): Promise<StoredRoot | undefined> {
  let commit: StoredRoot | undefined;
  for (const uri of await listCommitUris(tableUri, objects)) {
    commit = await readCommit(uri, objects);
    if (commit?.provenance) break;
  }
  return commit;
}

async function checkAvailable(
  tableUri: string,
  objects: ObjectStore,
  isReplacing: boolean,
): Promise<void> {
  const remedy = "Choose another output.";
  if (await objects.stat(`${tableUri}/${ROOT_PATH}`)) {
    throw new PermanentError(`${tableUri} has a ${ROOT_PATH}, so it is another dataset.`, remedy);
  }
  const commitUris = isReplacing ? await listCommitUris(tableUri, objects) : [];
  const [latestUri] = commitUris;
  if (latestUri && !(await readCommit(latestUri, objects))?.provenance) {
    const message = `Another writer committed ${latestUri}, and a new version would discard its changes.`;
    throw new PermanentError(message, remedy);
  }
  const isTruncated = latestUri && commitUris.at(-1) !== `${tableUri}/${getCommitPath(0)}`;
  if (isTruncated && !(await objects.stat(`${tableUri}/${LAST_CHECKPOINT_PATH}`))) {
    const message = `The log of ${tableUri} cannot be replayed: it has neither version 0 nor ${LAST_CHECKPOINT_PATH}.`;
    throw new PermanentError(message, "Restore one of them, or choose another output.");
  }
}

function getVersionNumber(root: Uint8Array): number {
  return (parseCommitInfo(root)?.readVersion ?? -1) + 1;
}

/** Parquet files in `data/`. The root is a commit in the Delta Lake log, which is never rewritten. */
export const deltaFormat: OutputFormat = {
  displayName: "Delta table",
  recordType: "row",
  typeSystem: "delta",
  acceptsSparkJobs: false,
  hasVersions: true,

  getLayout: (_run, output) => ({
    ...createMovingLayout(output, { isExclusive: false, listAddedPaths }),
    rootPath: getCommitPath(0),
    prepareCommit,
    readRoot: (objects) => readRoot(output.uri, objects),
    checkAvailable: (objects, isReplacing) => checkAvailable(output.uri, objects, isReplacing),
    getVersionNumber,
    commit: (root, objects) =>
      writeRoot(`${output.uri}/${getCommitPath(getVersionNumber(root))}`, root, null, objects),
  }),
  readSnapshot: replayLog,
  getTableOpener(uri, { part, table }) {
    // Another writer's partitions, deletion vectors or renamed columns are not in the Parquet files.
    const hasOtherFeatures = table?.features.some((name) =>
      ["deletionVectors", "columnMapping"].includes(name),
    );
    if (part?.provenance === undefined || hasOtherFeatures) return undefined;
    const expression = `pl.scan_delta(${JSON.stringify(uri)})`;
    return { packages: ["polars", "deltalake"], imports: "import polars as pl", expression };
  },
};
