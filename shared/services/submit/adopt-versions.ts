import * as z from "zod";
import { getPlanOutputUri } from "../../domain/run/batch-plan.ts";
import { getRunStagingUri } from "../../domain/run/locations.ts";
import { getRunKey } from "../../domain/run/settings.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import { type RunSpec, RunVersions } from "../../schema/spec.ts";
import { readClaim } from "../../store/claims.ts";
import { tryParseJson } from "../../util/json.ts";

const StagedPlan = z.object({
  version: RunVersions.shape.plan_version.unwrap(),
  output: z.object({ uri: z.string() }),
});

/**
 * `spec` has the versions of a new run. A run that exists keeps its own, which are in its document,
 * or else in its claim, or else in its staged plans.
 */
export async function adoptVersions(
  spec: RunSpec,
  stored: Run | undefined,
  context: ServiceContext,
): Promise<RunSpec> {
  const { objects, registry } = context;
  const run = { spec, run_key: getRunKey(spec, registry) };
  const { plan_version: _plan, layout_version: _layout, ...unversioned } = spec;
  if (stored?.run_key === run.run_key) {
    // The run key ignores the order of `storage.schema`, but the schema of a shard does not.
    const columns = stored.spec.output?.columns;
    const output = spec.output && columns ? { ...spec.output, columns } : spec.output;
    return { ...unversioned, output, ...RunVersions.parse(stored.spec) };
  }
  const layout = registry.getLayout(run);
  if (layout === undefined) return spec;
  const claim = (await readClaim(layout, context))?.claim;
  if (claim?.run_key === run.run_key) return { ...unversioned, ...RunVersions.parse(claim) };

  const [planFile] = await listObjects(objects, [`${getRunStagingUri(run)}/plans/`]);
  const content = planFile && (await objects.read(planFile.uri));
  const plan = content && tryParseJson(StagedPlan, content.bytes);
  if (plan === undefined) return spec;
  const layout_version = plan.output.uri === getPlanOutputUri(layout) ? spec.layout_version : 1;
  return { ...spec, plan_version: plan.version, layout_version };
}
