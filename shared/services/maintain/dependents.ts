// The attachments of a dataset are pinned to its snapshot, so replacing the dataset removes them.
import { formatRunCommand } from "../../domain/run/commands.ts";
import { CLAIM_PATH } from "../../domain/run/locations.ts";
import type { Registry, ServiceContext } from "../../extension/context.ts";
import type { AttachmentType, Detachment, OutputLayout } from "../../extension/output-format.ts";
import { deleteContained } from "../../ports/delete-files.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { ObjectInfo } from "../../ports/object-store.ts";
import { Claim } from "../../schema/output.ts";
import type { Run } from "../../schema/run.ts";
import { hasOwnRoot } from "../../store/claims.ts";
import type { DatasetSnapshot } from "../../store/datasets.ts";
import { PermanentError } from "../../util/errors.ts";
import { tryParseJson } from "../../util/json.ts";
import { hasLiveBatch } from "../execute/poll-batches.ts";
import {
  deleteRunRecords,
  deleteStagedFiles,
  isDependentPrefix,
  listDependentRuns,
} from "./delete-run.ts";
import { listWrittenFiles } from "./ownership.ts";

interface DependentClaim {
  readonly claim: Claim;
  readonly claimPrefix: string;
  readonly file: ObjectInfo;
}

interface Dependents {
  readonly runs: readonly Run[];
  readonly claims: readonly DependentClaim[];
  /** The files that rootlast wrote for the attachments, in addition to those in their roots. */
  readonly paths: readonly string[];
  readonly detachments: readonly Detachment[];
}

/** The attachment formats whose data lies inside the directory that `layout` claims. */
function listAttachmentTypes(layout: OutputLayout, { formats }: Registry): AttachmentType[] {
  return Object.values(formats).flatMap(({ attachment }) =>
    attachment && isDependentPrefix(attachment.prefix, layout) ? [attachment] : [],
  );
}

export async function listDependentClaims(
  layout: OutputLayout,
  { objects, registry }: ServiceContext,
): Promise<DependentClaim[]> {
  const base = `${layout.output.uri}/`;
  const claims: DependentClaim[] = [];
  for (const type of listAttachmentTypes(layout, registry)) {
    for (const file of await listObjects(objects, [base + type.prefix])) {
      const claimPrefix = type.getClaimPrefix(file.uri.split("/").at(-3) ?? "");
      const content =
        file.uri === base + claimPrefix + CLAIM_PATH && (await objects.read(file.uri));
      const claim = content && tryParseJson(Claim, content.bytes);
      if (claim) claims.push({ claim, claimPrefix, file });
    }
  }
  return claims;
}

/** Only reads. Throws if a dependent run of this state directory has a live batch. */
export async function findDependents(
  layout: OutputLayout,
  { format, parts, attachmentNames }: DatasetSnapshot,
  context: ServiceContext,
): Promise<Dependents> {
  const { objects, registry } = context;
  const { uri } = layout.output;
  // A table has no attachments, and Firestore has no index for this query.
  const acceptsAttachments = "readSummary" in registry.getFormat(format ?? layout.output.format);
  const runs = acceptsAttachments ? await listDependentRuns(layout, context) : [];
  const paths: (readonly string[])[] = [];
  for (const run of runs) {
    if (await hasLiveBatch(run, context)) {
      throw new PermanentError(
        `${uri} cannot be replaced while the run ${JSON.stringify(run.run_id)} annotates it.`,
        `Stop that run with \`${formatRunCommand(run, "cancel")}\`.`,
      );
    }
    const runLayout = registry.getLayout(run);
    if (runLayout === undefined) continue;
    const files = await listWrittenFiles(run, runLayout, new Set(), objects);
    paths.push(files.map((file) => file.uri.slice(uri.length + 1)));
    if (await hasOwnRoot(run.run_key, runLayout, objects)) paths.push([runLayout.rootPath]);
  }
  const claims = await listDependentClaims(layout, context);
  const owned = [...claims, ...parts.filter(({ provenance }) => provenance)];
  const ownPrefixes = new Set(owned.map(({ claimPrefix }) => claimPrefix));
  const detachments = await Promise.all(
    listAttachmentTypes(layout, registry).map((type) =>
      type.prepareDetach(uri, attachmentNames, ownPrefixes, context),
    ),
  );
  paths.push(...detachments.map(({ obsoletePaths }) => obsoletePaths));
  return { runs, claims, paths: paths.flat(), detachments };
}

/** Hides the attachments, and releases their run IDs and claims. Their data files remain. */
export async function detachDependents(
  { runs, claims, detachments }: Dependents,
  datasetUri: string,
  stagingUri: string,
  context: ServiceContext,
): Promise<void> {
  for (const detachment of detachments) await detachment.apply();
  for (const run of runs) {
    await deleteRunRecords(run, context);
    await deleteStagedFiles(run, stagingUri, context);
  }
  await deleteContained(
    datasetUri,
    claims.map(({ file }) => file),
    context,
  );
}
