// A local run stores absolute paths. These functions update them after its files have been moved.
import { relocateRun, type RunLocations } from "../domain/run/relocation.ts";
import type { ServiceContext } from "../extension/context.ts";
import { resolveLinks } from "../ports/delete-files.ts";
import type { ConfigSource, Run, RunRef } from "../schema/run.ts";
import type { RunSpec } from "../schema/spec.ts";
import { isClaimedElsewhere, readClaim, writeClaim } from "./claims.ts";
import { loadRun, parseValidRuns, updateRun } from "./runs.ts";

/** Whether the directory `outputUri` has the claim of `run`. */
export async function hasClaimAt(
  { run_key, spec }: RunRef,
  outputUri: string,
  context: ServiceContext,
): Promise<boolean> {
  const output = spec.output && { ...spec.output, uri: outputUri };
  const layout = context.registry.getLayout({ run_key, spec: { ...spec, output } });
  return layout !== undefined && (await readClaim(layout, context))?.claim?.run_key === run_key;
}

/**
 * Idempotent. If `isCopy`, the run's previous state directory still exists, and keeps the claim of
 * an output that both share.
 */
export async function storeLocations(
  run: Run,
  locations: RunLocations,
  { isCopy }: { readonly isCopy: boolean },
  context: ServiceContext,
): Promise<void> {
  const { objects, registry } = context;
  const relocated = relocateRun(run, locations);
  const layout = registry.getLayout(relocated);
  const stored = layout && (await readClaim(layout, context));
  const claim = stored?.claim;
  if (layout && run.spec.output && claim?.run_key === run.run_key) {
    const isShared =
      isCopy &&
      resolveLinks(layout.output.uri, objects) === resolveLinks(run.spec.output.uri, objects);
    const isOwnClaim = !isShared && !(await isClaimedElsewhere(claim, run, context));
    const updated = { ...claim, staging_uri: locations.stagingUri };
    if (isOwnClaim) await writeClaim(updated, layout, stored, context);
  }
  await updateRun(run, (current) => relocateRun(current, locations), context);
}

/**
 * If the output of `spec` has the claim of the stored run with its ID, and that run's own output
 * no longer does, updates every run of that output.
 */
export async function followMovedOutput(
  spec: RunSpec,
  source: ConfigSource,
  context: ServiceContext,
): Promise<void> {
  const { documents, environment, registry } = context;
  if (!environment.runsBatchesLocally) return;
  const run = (await loadRun(spec.run_id, context))?.run;
  const [from, to] = [run?.spec.output?.uri, spec.output?.uri];
  if (run === undefined || from === undefined || to === undefined || from === to) return;
  if (!(await hasClaimAt(run, to, context)) || (await hasClaimAt(run, from, context))) return;

  const where = [{ field: ["spec", "output", "uri"], equals: from }];
  const runs = parseValidRuns(await documents.query({ collection: "runs", where }), registry);
  // `run` is last, so that the next command completes an interrupted update.
  for (const movedRun of [...runs.filter(({ run_id }) => run_id !== run.run_id), run]) {
    const configUri = movedRun.source.uri === run.source.uri ? source.uri : movedRun.source.uri;
    const locations = { stagingUri: movedRun.spec.staging_uri, outputUri: to, configUri };
    await storeLocations(movedRun, locations, { isCopy: false }, context);
  }
}
