import { rejectSettingsConflict } from "../../domain/run/conflicts.ts";
import { getClaimedDirectory, getClaimUri } from "../../domain/run/locations.ts";
import { serializeSettings } from "../../domain/run/settings.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout, StoredRoot } from "../../extension/output-format.ts";
import type { Claim } from "../../schema/output.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { RunRef } from "../../schema/run.ts";
import { readClaim, type StoredClaim } from "../../store/claims.ts";
import { loadRun } from "../../store/runs.ts";
import { sha256 } from "../../util/hash.ts";
import { checkDataDirectory } from "./check-data-directory.ts";

/** An output that the run may use. */
export interface OutputState {
  readonly layout: OutputLayout;
  /** May be a stale claim of another run. */
  readonly storedClaim: StoredClaim | undefined;
  readonly ownClaim: Claim | undefined;
  readonly ownRoot: StoredRoot | undefined;
}

/** Only reads. Rejects an output that another run has claimed, or that another writer published. */
export async function inspectOutput(
  { run_key, spec }: RunRef,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<OutputState | Rejection> {
  const { objects, registry } = context;
  const storedClaim = await readClaim(layout, context);
  const claim = storedClaim?.claim;
  const ownClaim = claim?.run_key === run_key ? claim : undefined;
  const [storedRoot] = await Promise.all([
    layout.readRoot(objects),
    layout.checkAvailable?.(objects, claim?.replaces !== undefined),
  ]);
  // The root that this run is replacing counts as absent.
  const isReplaced = storedRoot && sha256(storedRoot.bytes) === ownClaim?.replaces?.root_sha256;
  const root = isReplaced ? undefined : storedRoot;

  if (storedClaim && !claim) {
    const cause = `${getClaimUri(layout)} is corrupt, or was written by a newer rootlast`;
    return createRejection("storage.path", cause, "Choose another output, or delete that file.");
  }
  if (claim && !ownClaim && (root || !(await isStaleClaim(claim, spec.staging_uri, context)))) {
    const requester = { run_id: spec.run_id, settings: serializeSettings(spec, registry) };
    const { outputKey } = registry.getTask(spec);
    return rejectSettingsConflict(claim, requester, getClaimedDirectory(layout), outputKey);
  }
  if (root && root.provenance?.run_key !== run_key) {
    const cause = `${root.uri} exists, and this run did not publish it`;
    const fix = "Choose another output. A published dataset is never changed.";
    return createRejection("storage.path", cause, fix);
  }
  const rejection = root ? undefined : await checkDataDirectory(layout, ownClaim, objects);
  return rejection ?? { layout, storedClaim, ownClaim, ownRoot: root };
}

/** A claim is stale if its config lost the race for the run ID after writing it. */
async function isStaleClaim(
  claim: Claim,
  stagingUri: string,
  context: ServiceContext,
): Promise<boolean> {
  // With another staging area it may belong to another deployment, whose runs are not visible here.
  if (claim.staging_uri !== stagingUri) return false;
  const owner = await loadRun(claim.run_id, context);
  return owner !== undefined && owner.run.run_key !== claim.run_key;
}
