// Write access to the config bucket lets a user run code as the worker service account. The
// deployment's policy keeps them from using the control plane's permissions.
import type { Diagnostics, ResourceUse } from "../extension/config.ts";
import type { Deployment } from "../schema/deployment.ts";
import { formatList } from "../util/suggestions.ts";
import { isWithin } from "../util/uri.ts";

type Resource = Omit<ResourceUse, "at">;

function matchesEntry({ kind, value }: Resource, entry: string): boolean {
  if (kind === "image_repositories") return isWithin(value.replace(/[:@][^/]*$/, ""), entry);
  if (kind === "secrets") return value.replace(/\/versions\/[^/]+$/, "") === entry;
  return kind.endsWith("_prefixes") ? isWithin(value, entry) : value === entry;
}

/** The config bucket is readable under every policy. */
export function isAllowed({ policy, config_bucket }: Deployment, resource: Resource): boolean {
  const implicit = resource.kind === "read_prefixes" ? [`gs://${config_bucket}`] : [];
  return [...implicit, ...policy[resource.kind]].some((entry) => matchesEntry(resource, entry));
}

export function checkResourceUses(
  uses: readonly ResourceUse[],
  deployment: Deployment,
  diagnostics: Diagnostics,
): void {
  for (const { kind, value, at } of uses) {
    if (isAllowed(deployment, { kind, value }) || diagnostics.hasError(at)) continue;
    const entries = deployment.policy[kind];
    diagnostics.reject(
      at,
      `${value} is not among the deployment's ${kind.replace("_", " ")}`,
      `It allows ${formatList(entries) || "none"}. Its owner can add to \`policy.${kind}\` in Terraform.`,
    );
  }
}

/** Prefixes that no config may write to, under any policy. */
export function listReservedPrefixes(deployment: Deployment): { name: string; uri: string }[] {
  return [
    { name: "the config bucket", uri: `gs://${deployment.config_bucket}` },
    { name: "the staging area", uri: deployment.staging_uri },
    { name: "the list of qualified images", uri: deployment.images_uri },
  ];
}
