import type { Diagnostics } from "../extension/config.ts";
import type { KeyPath } from "../util/tree.ts";

const VERSION =
  /^(projects\/[\w.:-]+(?:\/locations\/[\w-]+)?\/secrets\/[\w-]+)(?:\/versions\/([\w-]+))?$/;

/**
 * Returns the full resource name of a Secret Manager version. A short name is rejected because it
 * is indistinguishable from a pasted secret value, which would then be stored.
 */
export function parseSecretVersion(
  at: KeyPath,
  name: string,
  diagnostics: Diagnostics,
): string | undefined {
  const [, secret, version = "latest"] = VERSION.exec(name) ?? [];
  if (secret !== undefined) return `${secret}/versions/${version}`;
  return diagnostics.reject(
    at,
    "must name a Secret Manager version, not contain the secret",
    "Write it like projects/my-project/secrets/my-secret/versions/latest.",
  );
}
