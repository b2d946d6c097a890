import { getClaimUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import type { Run } from "../../schema/run.ts";
import { createClaim, readClaim, writeClaim } from "../../store/claims.ts";
import { loadRun } from "../../store/runs.ts";
import { retryOnConflict } from "../../util/concurrency.ts";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";

/**
 * Transfers a table's claim to its next version. The run document orders the versions of one control
 * plane, and the claim orders control planes. Returns false if `run` has been superseded.
 */
export function claimTable(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<boolean> {
  const { objects, registry } = context;
  return retryOnConflict(getClaimUri(layout), async () => {
    const stored = await readClaim(layout, context);
    const claim = stored?.claim;
    if (claim?.run_key === run.run_key) return true;
    // Read after the claim, so that a superseded version cannot overwrite its successor's claim.
    if ((await loadRun(run.run_id, context))?.run.run_key !== run.run_key) return false;
    const isPredecessor =
      claim === undefined ||
      claim.run_key === run.table?.replaced_run_key ||
      (claim.run_id === run.run_id && claim.staging_uri === run.spec.staging_uri);
    if (!isPredecessor) {
      throw new PermanentError(
        `${getClaimUri(layout)} now belongs to the run ${claim.run_key}, staged in ${claim.staging_uri}.`,
        "Wait until that run is published, and submit the config again.",
      );
    }
    const root = await layout.readRoot(objects);
    if (root && root.provenance?.run_id !== run.run_id) {
      const message = `Another writer has published ${root.uri}.`;
      throw new PermanentError(message, "Choose another output.");
    }
    await layout.checkAvailable?.(objects, true);
    const replaces = { root_sha256: root ? sha256(root.bytes) : null };
    const next = { ...createClaim(run, registry), replaces };
    return (await writeClaim(next, layout, stored, context)) || "conflict";
  });
}
