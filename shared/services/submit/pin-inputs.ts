import pMap from "p-map";
import { CLAIM_PATH, getInputDocumentUri } from "../../domain/run/locations.ts";
import type { Diagnostics, ResolvedTask } from "../../extension/config.ts";
import type {
  InputDocument,
  InputSet,
  PinnedWork,
  PreviousRun,
  PublishedDataset,
} from "../../extension/inputs.ts";
import { REQUEST_CONCURRENCY, writeIfAbsent } from "../../ports/object-operations.ts";
import type { RunRef } from "../../schema/run.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { readIndexedDataset } from "../../store/shard-index.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { canAccess, type ValidationContext } from "./validation-context.ts";

/** Undefined if an input is invalid, or cannot be read from here. */
export async function pinInputs(
  inputSet: InputSet,
  { output, newDataset, reuseFrom }: ResolvedTask,
  runId: string | undefined,
  context: ValidationContext,
  diagnostics: Diagnostics,
): Promise<PinnedWork | undefined> {
  const { references } = inputSet;
  const accessible = references.filter((reference) => canAccess(reference, context, diagnostics));
  if (accessible.length < references.length) return undefined;
  return inputSet.pin({
    objects: context.objects,
    previous: runId === undefined ? undefined : await loadPreviousRun(runId, context),
    hasVersions: output !== null && context.registry.getFormat(output.format).hasVersions === true,
    async readEarlierSegments() {
      const sources = [newDataset, reuseFrom && { uri: reuseFrom, at: "run.reuse_from" }];
      for (const source of sources) {
        if (!source || !canAccess(source, context, diagnostics)) continue;
        const dataset = await catchPermanentError(readIndexedDataset(source.uri, context));
        if (dataset instanceof PermanentError || !dataset?.index) continue;
        return dataset.index.shards.map(({ segments = [] }) => segments);
      }
      return [];
    },
    readDataset: (uri) => readPublishedDataset(uri, context),
  });
}

export async function stageInputs(
  run: RunRef,
  documents: readonly InputDocument[],
  { objects }: Pick<ValidationContext, "objects">,
): Promise<void> {
  await pMap(
    documents,
    ({ sha256, bytes }) => writeIfAbsent(objects, getInputDocumentUri(run, sha256), bytes),
    { concurrency: REQUEST_CONCURRENCY },
  );
}

async function loadPreviousRun(
  runId: string,
  { submission, objects }: ValidationContext,
): Promise<PreviousRun | undefined> {
  const run = await submission?.loadRun(runId);
  if (submission === undefined || run === undefined) return undefined;
  return {
    spec: run.spec,
    isResumed: submission.isResume,
    readInputDocument: async (sha256) =>
      (await objects.read(getInputDocumentUri(run, sha256)))?.bytes,
  };
}

async function readPublishedDataset(
  uri: string,
  context: ValidationContext,
): Promise<PublishedDataset | undefined> {
  const { format, parts, errors } = await readDatasetSnapshot(uri, context);
  if (format === null) {
    if (!(await context.objects.stat(`${uri}/${CLAIM_PATH}`))) return undefined;
    throw new PermanentError(
      `${uri} is the output of a run that has not published a readable dataset`,
      "Wait until that run is published. `rootlast verify` checks the dataset.",
    );
  }
  const [error] = errors;
  if (error === undefined)
    return { format, paths: parts[0]?.objects.map(({ path }) => path) ?? [] };
  throw new PermanentError(
    `${uri}/${error.path} ${error.fault}`,
    "`rootlast verify` lists every error in that dataset.",
  );
}
