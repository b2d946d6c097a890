import { formatRunCommand } from "../../domain/run/commands.ts";
import { getClaimedDirectory, getClaimUri } from "../../domain/run/locations.ts";
import { getRunKey } from "../../domain/run/settings.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { deleteContained, statPaths } from "../../ports/delete-files.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run, RunRef } from "../../schema/run.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { createClaim, hasOwnRoot, readClaim, writeClaim } from "../../store/claims.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { loadRun } from "../../store/runs.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { hasLiveBatch } from "../execute/poll-batches.ts";
import { finishPublishing } from "../publish/publish-run.ts";
import {
  deleteBatches,
  deleteRunRecords,
  deleteStagedFiles,
  listDependentRuns,
} from "./delete-run.ts";
import { listPublishedPaths, listWrittenFiles } from "./ownership.ts";
import {
  checkTakeover,
  type OpenStateDirectory,
  rejectActiveOwner,
  type Takeover,
  type TakeoverRequest,
} from "./takeover.ts";

/**
 * Prepares `--fresh`: deletes the local run with the ID of `spec` and its unpublished files, and
 * claims the output for `spec`. A published dataset remains until `commitRoot` replaces it.
 */
export async function discardRun(
  { spec, code }: { readonly spec: RunSpec; readonly code: Code },
  context: ServiceContext,
  openStateDirectory: OpenStateDirectory,
): Promise<Rejection | undefined> {
  const { registry } = context;
  const layout = registry.getLayout({ spec, run_key: getRunKey(spec, registry) });
  const request = layout && { spec, layout, context, openStateDirectory };
  const run = (await loadRun(spec.run_id, context))?.run;
  const runLayout = run && registry.getLayout(run);
  const dependentRuns = runLayout ? await listDependentRuns(runLayout, context) : [];
  for (const affectedRun of run ? [...dependentRuns, run] : []) {
    if (await hasLiveBatch(affectedRun, context)) {
      const fix = `Stop it first with \`${formatRunCommand(affectedRun, "cancel")}\`.`;
      return createRejection("", `the run ${JSON.stringify(affectedRun.run_id)} is running`, fix);
    }
  }
  if (run && runLayout && run.state === "publishing") {
    await catchPermanentError(finishPublishing(run, runLayout, context));
  }
  const takeover = request && (await catchPermanentError(checkTakeover(request)));
  if (takeover instanceof PermanentError)
    return createRejection("", takeover.message, takeover.remedy);
  if (takeover && "problems" in takeover) return takeover;

  if (run?.spec.revision !== undefined) {
    // The new run may have the key of the table's first version, whose shards it must not adopt.
    const firstVersion = { ...run, run_key: getRunKey(spec, registry) };
    await deleteStagedFiles(firstVersion, spec.staging_uri, context);
    await deleteBatches(firstVersion, context);
  }
  // The documents are deleted first, so that no command can publish shards that are being deleted.
  if (run) await deleteRunRecords(run, context);
  if (run && runLayout) {
    if (layout && getClaimUri(layout) === getClaimUri(runLayout)) {
      await deleteUnpublishedFiles(
        run,
        runLayout,
        takeover?.storedClaim?.claim?.staging_uri,
        context,
      );
    } else {
      await releaseOutput(run, runLayout, context);
      for (const dependent of dependentRuns) {
        await deleteRunRecords(dependent, context);
        await deleteStagedFiles(dependent, spec.staging_uri, context);
      }
    }
  }
  if (run) await deleteStagedFiles(run, spec.staging_uri, context);
  return request && takeover && takeOverOutput(request, takeover, code, run);
}

/** Does nothing if another state directory owns the claim: its files may have the same names. */
async function deleteUnpublishedFiles(
  run: RunRef,
  layout: OutputLayout,
  claimStagingUri: string | undefined,
  context: ServiceContext,
): Promise<void> {
  if ((claimStagingUri ?? run.spec.staging_uri) !== run.spec.staging_uri) return;
  const { objects } = context;
  const { uri } = layout.output;
  const snapshot = await readDatasetSnapshot(uri, context);
  const published = await listPublishedPaths(uri, snapshot, layout.claimPrefix, context);
  // A root that exists but is not visible yet is also unpublished.
  const isInvisible = layout.readVisibleRoot !== undefined && !published.has(layout.rootPath);
  if (isInvisible && (await hasOwnRoot(run.run_key, layout, objects))) {
    await deleteContained(uri, await statPaths(uri, [layout.rootPath], objects), context);
  }
  await deleteContained(uri, await listWrittenFiles(run, layout, published, objects), context);
}

/** Cleans up an output that the new config no longer names. A dataset published there remains. */
async function releaseOutput(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<void> {
  const claim = (await readClaim(layout, context))?.claim;
  if (claim?.run_key !== run.run_key || claim.staging_uri !== run.spec.staging_uri) return;
  if (!claim.replaces && (await layout.readRoot(context.objects))) return;
  await deleteUnpublishedFiles(run, layout, claim.staging_uri, context);
  const { uri } = layout.output;
  const { parts } = await readDatasetSnapshot(uri, context);
  const claimFile = await context.objects.stat(getClaimUri(layout));
  if (claimFile && !parts.some(({ claimPrefix }) => claimPrefix === layout.claimPrefix)) {
    await deleteContained(uri, [claimFile], context);
  }
}

async function takeOverOutput(
  request: TakeoverRequest,
  { storedClaim, publishedRunKey }: Takeover,
  code: Code,
  deletedRun: Run | undefined,
): Promise<Rejection | undefined> {
  const { spec, layout, context } = request;
  const { registry, objects } = context;
  const claim = storedClaim?.claim;
  if (claim === undefined && publishedRunKey === undefined) return undefined;
  if (claim) {
    // The owner may have been resumed since `checkTakeover`.
    const rejection = await rejectActiveOwner(claim, request);
    if (rejection) return rejection;
    const owner = {
      run_key: claim.run_key,
      spec: { ...spec, staging_uri: claim.staging_uri, layout_version: claim.layout_version },
    };
    await deleteUnpublishedFiles(
      owner,
      registry.getLayout(owner) ?? layout,
      claim.staging_uri,
      context,
    );
    if (claim.run_id === spec.run_id) await deleteStagedFiles(owner, spec.staging_uri, context);
  }
  const root = await layout.readRoot(objects);
  const replacement = {
    ...createClaim({ run_key: getRunKey(spec, registry), spec, codes: [code] }, registry),
    replaces: { root_sha256: root ? sha256(root.bytes) : null },
  };
  if (!(await writeClaim(replacement, layout, storedClaim, context))) {
    const cause = `another command changed ${getClaimUri(layout)} concurrently`;
    return createRejection("", cause, "Repeat this command when that one has ended.");
  }
  if (publishedRunKey !== undefined) {
    const isForeign = claim !== undefined && claim.staging_uri !== spec.staging_uri;
    const isOwnDataset = !isForeign && (deletedRun?.run_key === publishedRunKey || claim?.replaces);
    const staging = claim?.run_key === publishedRunKey ? `, staged in ${claim.staging_uri}` : "";
    const origin = isOwnDataset ? "" : ` (by the run ${publishedRunKey}${staging})`;
    const message = `--fresh replaces what was made in ${getClaimedDirectory(layout)}${origin} when the new run is complete`;
    context.log("WARNING", message);
  }
  return undefined;
}
