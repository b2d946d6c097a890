import { checkResourceUses, listReservedPrefixes } from "../../config/policy.ts";
import type { ParsedConfig } from "../../extension/config.ts";
import type { DataprocBlock } from "../../schema/config-blocks.ts";
import type { Deployment } from "../../schema/deployment.ts";
import type { DataprocSpec } from "../../schema/spec.ts";
import { formatDuration } from "../../util/scalars.ts";
import { areUrisOverlapping } from "../../util/uri.ts";

/** Checks the deployment's caps, and any staging location other than the deployment's. */
export function checkDeploymentLimits(
  executor: DataprocSpec,
  stagingUri: string,
  deployment: Deployment,
  { diagnostics, dataproc }: ParsedConfig,
): void {
  const rejectAboveCap = (key: keyof DataprocBlock, cap: string | number, policyKey: string) =>
    diagnostics.reject(
      dataproc.getKeyPath(key),
      `is above the deployment's cap of ${cap}`,
      `Lower it, or have the deployment's owner raise \`policy.${policyKey}\`.`,
    );
  const checkStaging = (key: keyof DataprocBlock, value: string): void => {
    const at = dataproc.getKeyPath(key);
    const reserved = listReservedPrefixes(deployment).find(({ uri }) =>
      areUrisOverlapping(value, uri),
    );
    if (reserved) diagnostics.reject(at, `overlaps ${reserved.name}`, "Omit it.");
    checkResourceUses([{ kind: "write_prefixes", value, at }], deployment, diagnostics);
  };

  const { max_executors, max_ttl_s } = deployment.policy;
  if (executor.max_executors > max_executors) {
    rejectAboveCap("max_executors", max_executors, "max_executors");
  }
  if (executor.ttl_s > max_ttl_s) rejectAboveCap("ttl", formatDuration(max_ttl_s), "max_ttl_s");
  if (stagingUri !== deployment.staging_uri) {
    checkStaging("staging_uri", stagingUri);
    diagnostics.warn(
      "Receipts outside the deployment's staging area send no events, so progress is reported late.",
    );
  }
  if (executor.staging_bucket !== null && executor.staging_bucket !== deployment.staging_bucket) {
    checkStaging("staging_bucket", `gs://${executor.staging_bucket}`);
  }
}
