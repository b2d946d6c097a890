import { isDeepStrictEqual } from "node:util";
import type { Diagnostics } from "../../extension/config.ts";
import type { InputContext, PinnedWork, PreviousRun } from "../../extension/inputs.ts";
import type { OutputSpec, TransformSpec } from "../../schema/spec.ts";
import { MAX_WORK_IDS } from "../../schema/values.ts";
import { sumBy } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { formatCommand } from "../../util/shell.ts";
import { listInputFiles } from "./files.ts";
import {
  encodeManifest,
  getFileIdentity,
  getShardIdentity,
  type InputFile,
  readManifest,
} from "./manifest.ts";
import { computeShardBytes, countParts, packFiles } from "./packing.ts";
import { readShardInputs, restoreShards } from "./segments.ts";
import type { InputSource } from "./sources.ts";

const MAX_REPORTED_CHANGES = 5;

interface UnpinnedWork {
  readonly task: TransformSpec;
  readonly output: OutputSpec;
  readonly sources: readonly InputSource[];
}

/** Lists and packs the input files. A resume keeps those of the stored run. */
export async function pinWork(
  { task, output, sources }: UnpinnedWork,
  context: InputContext,
  diagnostics: Diagnostics,
): Promise<PinnedWork | undefined> {
  const { previous } = context;
  const previousTask = previous?.spec.task.route === "transform" ? previous.spec.task : undefined;
  if (
    previous?.isResumed &&
    previousTask &&
    isDeepStrictEqual(previousTask.sources, task.sources) &&
    (await previous.readInputDocument(previousTask.inputs.manifest_sha256))
  ) {
    return {
      task: { ...task, inputs: previousTask.inputs },
      output: { ...output, num_samples: previous.spec.output?.num_samples ?? 0 },
    };
  }

  const selection = { sources, format: task.reader.format, outputUri: output.uri };
  const files = await listInputFiles(selection, context, diagnostics);
  if (files === undefined || !checkRecordTypes(files, task, diagnostics)) return undefined;
  const shardBytes = task.shard_bytes ?? computeShardBytes(files);
  const maxShardCount = sumBy(files, (file) => countParts(file, shardBytes));
  if (maxShardCount > MAX_WORK_IDS) {
    const cause = `is ${shardBytes}, which gives ${maxShardCount} shards; the limit is ${MAX_WORK_IDS}`;
    return diagnostics.reject("transform.shard_bytes", cause, "Raise it.");
  }
  // The stored run's grouping takes precedence, so that the same files give the same run key.
  const storedInputs =
    previous &&
    previousTask &&
    (await readShardInputs(previousTask, (hash) => previous.readInputDocument(hash)));
  const earlierSegments =
    storedInputs?.map(({ segments = [] }) => segments) ?? (await context.readEarlierSegments());
  const shards = packFiles(files, shardBytes, restoreShards(earlierSegments, files, task));
  const { index, pages } = encodeManifest(shards);
  const inputs = {
    manifest_sha256: index.sha256,
    content_sha256: sha256(shards.map(getShardIdentity).join()),
    file_count: files.length,
    byte_count: sumBy(files, ({ size }) => size),
  };
  if (
    !context.hasVersions &&
    previous &&
    previousTask &&
    previousTask.inputs.content_sha256 !== inputs.content_sha256
  ) {
    // Any other difference is reported as a conflict of settings.
    const changes = await listChanges(files, previousTask, previous);
    if (changes.length > 0) return rejectChangedInputs(changes, previous, diagnostics);
  }
  return {
    task: { ...task, inputs },
    output: { ...output, num_samples: shards.length },
    inputDocuments: [...pages, index],
  };
}

function checkRecordTypes(
  files: readonly InputFile[],
  { reader }: TransformSpec,
  diagnostics: Diagnostics,
): boolean {
  const signalCount = files.filter(({ format }) => format === "signal_dataset").length;
  if (signalCount > 0 && signalCount < files.length) {
    const cause = "has both a Signal Dataset and tables, but a function takes one type of batch";
    diagnostics.reject("transform.input", cause, "Transform them in separate runs.");
    return false;
  }
  if (signalCount > 0 && reader.columns) {
    const cause = "is set, but the input is a Signal Dataset, which has records and no columns";
    diagnostics.reject("transform.columns", cause, "Remove it.");
    return false;
  }
  return true;
}

/** Empty if the earlier manifest has been deleted. */
async function listChanges(
  files: readonly InputFile[],
  previousTask: TransformSpec,
  previous: PreviousRun,
): Promise<string[]> {
  const shards = await readManifest(previousTask.inputs.manifest_sha256, previous);
  if (shards === undefined) return [];
  const pinnedFiles = new Map(shards.flat().map((file) => [file.path, file]));
  const changes = files.flatMap((file) => {
    const pinned = pinnedFiles.get(file.path);
    pinnedFiles.delete(file.path);
    if (pinned === undefined) return `${file.uri} is new`;
    const isUnchanged =
      getFileIdentity({ ...file, format: pinned.format }) === getFileIdentity(pinned);
    return isUnchanged ? [] : `${file.uri} has changed`;
  });
  return [...changes, ...pinnedFiles.values().map(({ uri }) => `${uri} was removed`)];
}

function rejectChangedInputs(
  changes: readonly string[],
  { spec: { run_id } }: PreviousRun,
  diagnostics: Diagnostics,
): undefined {
  const omittedCount = changes.length - MAX_REPORTED_CHANGES;
  const summary =
    changes.slice(0, MAX_REPORTED_CHANGES).join(", ") +
    (omittedCount > 0 ? `, and ${omittedCount} more` : "");
  return diagnostics.reject(
    "transform.input",
    `differs from the files that the run ${JSON.stringify(run_id)} pinned: ${summary}`,
    "Choose a new run.run_id and storage.path, and set run.reuse_from to the old path to keep its unchanged shards. " +
      `If the run is unfinished, \`${formatCommand("resume", run_id)}\` uses its pinned files. ` +
      "A local run can be replaced with `rootlast run --fresh`.",
  );
}
