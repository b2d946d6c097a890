import type { OutputFormat, OutputLayout, StoredRoot } from "../../extension/output-format.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { RunRef } from "../../schema/run.ts";
import type { OutputSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeJsonWithArray } from "../common/json-array.ts";
import { createJsonRoot, ROOT_PATH } from "../common/json-root.ts";
import {
  assignOrdinals,
  getObjectReference,
  splitHashPrefix,
  toReference,
} from "../common/references.ts";
import { readCatalog, updateCatalog } from "./catalog.ts";
import { prepareCatalogDetach } from "./detach.ts";
import { getAnnotationSetPrefix, readAnnotationSets } from "./reader.ts";

const ATTEMPT_PATH = /^([0-9a-f]{2})\/(\1[0-9a-f]{30})\.arrayrecord$/;

function getLayout({ run_key, spec: { task } }: RunRef, output: OutputSpec): OutputLayout {
  if (!("snapshot_id" in task)) throw new Error("An annotation set requires task.snapshot_id.");
  const claimPrefix = getAnnotationSetPrefix(task.name);
  const objectPrefix = `${claimPrefix}${run_key}/objects/`;
  const rootPath = `${claimPrefix}${run_key}/${ROOT_PATH}`;
  const entry = { datasetUri: output.uri, name: task.name, rootPath };
  const jsonRoot = createJsonRoot(output.uri, rootPath);
  const getCopyPath = ({ bytes }: StoredRoot): string =>
    `${claimPrefix}${run_key}-${sha256(bytes).slice(0, 16)}/${ROOT_PATH}`;
  return {
    output,
    claimPrefix,
    ...jsonRoot,
    sourceSnapshotId: task.snapshot_id,
    oneRecordPerSample: true,
    objectsPerAttempt: 1,
    objectPrefixes: splitHashPrefix(objectPrefix, output),
    documentPrefixes: [],

    getOwnerKey: (workId, attempt) => sha256(`${workId}:${attempt}`).slice(0, 32),
    getPathOwner: (path) =>
      path.startsWith(objectPrefix)
        ? ATTEMPT_PATH.exec(path.slice(objectPrefix.length))?.[2]
        : undefined,

    checkAvailable: async (objects, isReplacing) =>
      void (await readCatalog(entry, objects, isReplacing)),

    prepareCommit(shards, provenance) {
      const fields = {
        name: task.name,
        publication_id: run_key,
        source_snapshot_id: task.snapshot_id,
        record_count: output.num_samples,
        metadata: { rootlast: provenance },
      };
      const entries = assignOrdinals(shards.values()).map(({ shard, first_ordinal }) => ({
        first_ordinal,
        object: getObjectReference(shard, 0),
        record_count: shard.records,
      }));
      return [{ root: encodeJsonWithArray(fields, "shards", entries, "") }];
    },

    async commit(root, objects, replacement) {
      const isReplacing = replacement !== undefined;
      const previous = replacement?.previous;
      // The catalog stores each root's size, so it lists a copy while that root is overwritten.
      if (previous && (await readCatalog(entry, objects, true)).root?.path === rootPath) {
        const copy = { path: getCopyPath(previous), bytes: previous.bytes };
        await writeIfAbsent(objects, `${output.uri}/${copy.path}`, copy.bytes);
        await updateCatalog(entry, toReference(copy), objects, true);
      }
      const uri = await jsonRoot.commit(root, objects, replacement);
      await updateCatalog(
        entry,
        toReference({ path: rootPath, bytes: root }),
        objects,
        isReplacing,
      );
      return uri;
    },

    listSwapPaths: (previous) => [getCopyPath(previous)],

    async readVisibleRoot(objects) {
      const { root } = await readCatalog(entry, objects, true);
      return root && createJsonRoot(output.uri, root.path).readRoot(objects);
    },
  };
}

/** An annotation set of a Signal Dataset. Its publication ID is the run key. */
export const annotationSetFormat: OutputFormat = {
  displayName: "annotation set",
  acceptsSparkJobs: false,
  getLayout,
  attachment: {
    prefix: "annotations/",
    getClaimPrefix: getAnnotationSetPrefix,
    readParts: readAnnotationSets,
    prepareDetach: prepareCatalogDetach,
  },
};
