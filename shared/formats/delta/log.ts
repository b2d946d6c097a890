import * as z from "zod";
import type { DocumentReader, ObjectReference, Snapshot } from "../../extension/output-format.ts";
import type { Provenance } from "../../schema/output.ts";
import { Count } from "../../schema/values.ts";
import { sumBy } from "../../util/collections.ts";
import { tryParseJson } from "../../util/json.ts";
import { type Action, getCommitPath, LAST_CHECKPOINT_PATH, parseActions } from "./actions.ts";

const MAX_PREFETCHED_COMMITS = 16;
const Statistics = z.object({ numRecords: Count });
const CORRUPT_SNAPSHOT: Snapshot = { recordCount: 0, shardCount: 0, part: undefined };

/** Returns the latest version of the table. Its provenance is that of rootlast's latest commit. */
export async function replayLog(reader: DocumentReader): Promise<Snapshot | undefined> {
  const files = new Map<
    string,
    ObjectReference & { recordCount: number; statistics: string | undefined }
  >();
  const removedPaths = new Set<string>();
  const table = { id: "", version: -1, features: [] as string[] };
  let provenance: Provenance | undefined;
  let shardCount: number | undefined;
  const applyAction = ({ commitInfo, protocol, metaData, add, remove }: Action): void => {
    provenance = commitInfo?.rootlast ?? provenance;
    shardCount = commitInfo?.rootlastShardCount ?? shardCount;
    if (protocol) table.features = protocol.writerFeatures ?? [];
    if (metaData) table.id = metaData.id;
    if (remove) {
      files.delete(remove.path);
      removedPaths.add(remove.path);
    }
    if (add) {
      const recordCount = tryParseJson(Statistics, Buffer.from(add.stats ?? ""))?.numRecords ?? 0;
      const statistics = add.stats ?? undefined;
      files.set(add.path, { path: add.path, stored_bytes: add.size, recordCount, statistics });
      removedPaths.delete(add.path);
    }
  };
  const readOptional = (path: string) => reader.readBytes({ path, optional: true });

  if (!(await readOptional(getCommitPath(0)))) {
    if (!(await readOptional(LAST_CHECKPOINT_PATH))) return undefined;
    const checkpoint = await (await import("./checkpoint.ts")).readLastCheckpoint(reader);
    if (checkpoint === undefined) return CORRUPT_SNAPSHOT;
    checkpoint.actions.forEach(applyAction);
    // A checkpoint has no provenance, and omits files that were removed long ago. The commits that
    // remain have both, and replaying them on the checkpoint gives the same set of files.
    table.version = checkpoint.version;
    while (table.version > 0 && (await readOptional(getCommitPath(table.version)))) table.version--;
  }
  for (let readCount = 0; ; readCount++) {
    // The window grows with the log, so a short one costs few reads past its end.
    for (let offset = 1; offset <= Math.min(readCount >> 1, MAX_PREFETCHED_COMMITS); offset++) {
      reader.prefetch(getCommitPath(table.version + offset));
    }
    const path = getCommitPath(table.version + 1);
    const commit = await readOptional(path);
    if (commit === undefined) break;
    const actions = parseActions(commit);
    if ("error" in actions)
      return reader.reportError(path, `is corrupt: ${actions.error}`) ?? CORRUPT_SNAPSHOT;
    table.version++;
    actions.value.forEach(applyAction);
  }
  const objects = [...files.values()];
  return {
    recordCount: sumBy(objects, ({ recordCount }) => recordCount),
    shardCount: shardCount ?? objects.length,
    part: { claimPrefix: "", provenance, objects, retainedPaths: [...removedPaths] },
    table,
  };
}
