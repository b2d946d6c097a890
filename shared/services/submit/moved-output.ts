import { getRunStagingUri } from "../../domain/run/locations.ts";
import { findClaimedOutputUri, setIdentityUri } from "../../domain/run/relocation.ts";
import { getRunKey } from "../../domain/run/settings.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { Claim } from "../../schema/output.ts";
import type { Run, RunRef } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { isClaimedElsewhere, readClaim } from "../../store/claims.ts";

/** If the local output of `spec` has been moved, returns `spec` with its original run key. */
export async function resolveIdentity(
  spec: RunSpec,
  stored: Run | undefined,
  context: ServiceContext,
): Promise<RunSpec> {
  const { environment, registry } = context;
  if (!environment.runsBatchesLocally) return spec;
  if (stored) return setIdentityUri(spec, stored.spec.identity_uri);
  const layout = registry.getLayout({ run_key: getRunKey(spec, registry), spec });
  const claim = layout && (await readClaim(layout, context))?.claim;
  return setIdentityUri(spec, claim && findClaimedOutputUri(claim, spec, registry));
}

/** Whether this state directory has the staging area of `claim`, which may have been moved or copied. */
export async function hasStagingArea(
  claim: Claim,
  run: RunRef,
  context: ServiceContext,
): Promise<boolean> {
  const { spec } = run;
  if (!context.environment.runsBatchesLocally || claim.staging_uri === spec.staging_uri)
    return true;
  const stagedFiles = await listObjects(context.objects, [`${getRunStagingUri(run)}/`]);
  if (stagedFiles.length === 0) return false;
  return spec.identity_uri !== undefined || !(await isClaimedElsewhere(claim, run, context));
}
