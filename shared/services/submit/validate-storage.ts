import type { ResolvedConfig } from "../../config/resolve.ts";
import { CLAIM_PATH } from "../../domain/run/locations.ts";
import type { Diagnostics, SourceDataset, UriReference, WorkSpec } from "../../extension/config.ts";
import type { PinnedWork } from "../../extension/inputs.ts";
import { resolveLinks } from "../../ports/delete-files.ts";
import { readDatasetSummary } from "../../store/datasets.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { isWithin, listAncestors } from "../../util/uri.ts";
import { pinInputs } from "./pin-inputs.ts";
import { canAccess, rejectUnreadable, type ValidationContext } from "./validation-context.ts";

const CLAIM_SUFFIX = `/${CLAIM_PATH}`;

/**
 * Checks what a run reads and where it writes. Returns its work, or undefined if that depends on
 * data that was not read.
 */
export async function validateStorage(
  { work, config: { diagnostics, taskConfig } }: ResolvedConfig,
  context: ValidationContext,
): Promise<PinnedWork | undefined> {
  const { newDataset, sourceDataset, inputSet } = work;
  const isAccessible = (reference: UriReference): boolean =>
    canAccess(reference, context, diagnostics);
  const [pinnedWork] = await Promise.all([
    sourceDataset && isAccessible(sourceDataset)
      ? readSourceDataset(sourceDataset, context, diagnostics)
      : undefined,
    newDataset && isAccessible(newDataset) && checkNotNested(newDataset, context, diagnostics),
  ]);
  if (inputSet) return pinInputs(inputSet, work, taskConfig.runId, context, diagnostics);
  if (sourceDataset === undefined) return work;
  if (pinnedWork === undefined) {
    diagnostics.skipCheck(
      "The size of the dataset to annotate is not known, so one record is assumed.",
    );
  }
  return pinnedWork;
}

async function readSourceDataset(
  source: SourceDataset,
  context: ValidationContext,
  diagnostics: Diagnostics,
): Promise<WorkSpec | undefined> {
  const { uri, at, format } = source;
  const summary = await catchPermanentError(readDatasetSummary(uri, context));
  if (summary instanceof PermanentError) return rejectUnreadable(at, summary, diagnostics);
  if (summary?.format === format && summary.recordCount > 0) return source.resolveWork(summary);
  const { displayName } = context.registry.getFormat(format);
  const fix = "Name the directory that contains root.json, or wait until the dataset is published.";
  return diagnostics.reject(at, `no ${displayName} with records is published at ${uri}`, fix);
}

/** False if the directory is unreadable. */
async function isDataset(uri: string, context: ValidationContext): Promise<boolean> {
  const results = await Promise.all([
    catchPermanentError(context.objects.stat(uri + CLAIM_SUFFIX)),
    catchPermanentError(readDatasetSummary(uri, context)),
  ]);
  return results.some((result) => result !== undefined && !(result instanceof PermanentError));
}

/** Reads one listing page, which detects the usual mistake: a path that is missing its last part. */
async function findDatasetUnder(
  uri: string,
  context: ValidationContext,
): Promise<string | undefined> {
  if (await isDataset(uri, context)) return undefined;
  for await (const page of context.objects.list(`${uri}/`)) {
    return page.find((info) => info.uri.endsWith(CLAIM_SUFFIX))?.uri.slice(0, -CLAIM_SUFFIX.length);
  }
  return undefined;
}

async function checkNotNested(
  { uri, at }: UriReference,
  context: ValidationContext,
  diagnostics: Diagnostics,
): Promise<void> {
  const { objects } = context;
  const realUri = resolveLinks(uri, objects);
  const ancestors = [...new Set([...listAncestors(uri), ...listAncestors(realUri)])];
  const [inner, ...ancestorIsDataset] = await Promise.all([
    catchPermanentError(findDatasetUnder(uri, context)),
    ...ancestors.map((ancestor) => isDataset(ancestor, context)),
  ]);
  const outer = ancestors.find((_, index) => ancestorIsDataset[index]);
  const fix = "Put it beside that dataset.";
  if (outer !== undefined) diagnostics.reject(at, `is inside the dataset at ${outer}`, fix);
  for (const link of objects.directories?.listLinks(uri) ?? []) {
    const target = resolveLinks(link, objects);
    if (isWithin(target, realUri)) continue;
    for (const candidate of [target, ...listAncestors(target)]) {
      if (!(await isDataset(candidate, context))) continue;
      const cause = `contains the symbolic link ${link} into the dataset at ${candidate}`;
      diagnostics.reject(at, cause, "Remove the link, or choose another output.");
    }
  }
  // `inner` equals `uri` if a concurrent submission of this config has just written its claim.
  if (typeof inner === "string" && inner !== uri) {
    diagnostics.reject(at, `contains the dataset at ${inner}`, fix);
  }
}
