import { parseSecretVersion } from "../../config/secrets.ts";
import { normalizePropertyName } from "../../config/spark.ts";
import type { Diagnostics, ParsedConfig, ResourceUse } from "../../extension/config.ts";
import { isFieldName } from "../../schema/limits.ts";
import type { DataprocSpec } from "../../schema/spec.ts";
import { getMapping, type KeyPath } from "../../util/tree.ts";
import { parseGcsUri } from "../../util/uri.ts";
import { MIN_EXECUTORS } from "./limits.ts";

const EXECUTOR_COUNT =
  /^spark\.(?:executor\.instances|dynamicAllocation\.(?:min|max|initial)Executors)$/;
const CORES = /^spark\.(?:driver|executor)\.cores$/;
const SERVERLESS_CORES = ["4", "8", "16"];
/** Properties whose value is a service account to impersonate. */
const SERVICE_ACCOUNT = /impersonat|service\.?account(?:\.email)?$/i;
const VALIDATED_PROPERTIES = [EXECUTOR_COUNT, CORES, SERVICE_ACCOUNT];
/** Properties whose value is a URI that Spark writes to. Any other URI is treated as a read. */
const WRITE_LOCATION = /eventLog\.dir$|warehouse(?:\.dir)?$|checkpoint|GcsBucket$/i;

function checkNames({ tree, dataproc, diagnostics }: ParsedConfig): void {
  const seen = new Set<string>();
  for (const key of ["properties", "secret_properties"] as const) {
    for (const [rawName, value] of Object.entries(getMapping(tree, dataproc.getKeyPath(key)))) {
      const name = normalizePropertyName(rawName);
      const at = [...dataproc.getKeyPath(key), rawName];
      if (diagnostics.hasError(at)) continue;
      if (!/^[^\s=,]+$/.test(name) || !isFieldName(rawName)) {
        // The name is omitted, since it may be a whole `name=secret`.
        const cause =
          "has a name that is invalid for a property, such as one with a space, a comma or `=`";
        diagnostics.reject(
          dataproc.getKeyPath(key),
          cause,
          "Write each property as `name: value`.",
        );
      } else if (value === null) {
        diagnostics.reject(
          at,
          "has no value",
          'Remove it, or write its value in quotes: "" or "null".',
        );
      } else if (name.startsWith("spark.rootlast.")) {
        diagnostics.reject(at, "is set by rootlast", "Remove it.");
      } else if (seen.has(name)) {
        diagnostics.reject(at, "is set twice", "Keep one of them.");
      } else if (
        key === "secret_properties" &&
        VALIDATED_PROPERTIES.some((pattern) => pattern.test(name))
      ) {
        diagnostics.reject(at, "cannot be checked while it is secret", "Move it to `properties`.");
      }
      seen.add(name);
    }
  }
}

export function parseSecretProperties({ dataproc, diagnostics }: ParsedConfig): {
  versions: Record<string, string>;
  uses: ResourceUse[];
} {
  const secrets = Object.entries(dataproc.values.secret_properties ?? {}).flatMap(
    ([name, rawValue]) => {
      const at = [...dataproc.getKeyPath("secret_properties"), name];
      const value = parseSecretVersion(at, rawValue, diagnostics);
      return value === undefined ? [] : [{ name, value, at }];
    },
  );
  return {
    versions: Object.fromEntries(secrets.map(({ name, value }) => [name, value])),
    uses: secrets.map(({ value, at }) => ({ kind: "secrets", value, at })),
  };
}

function checkSize(
  name: string,
  value: string,
  at: KeyPath,
  executor: DataprocSpec,
  diagnostics: Diagnostics,
): void {
  if (
    EXECUTOR_COUNT.test(name) &&
    !(/^\d+$/.test(value) && Number(value) <= executor.max_executors)
  ) {
    diagnostics.reject(
      at,
      `must be a whole number no greater than max_executors, which is ${executor.max_executors}`,
      "Lower it, or raise `executor.dataproc.max_executors`.",
    );
  }
  const isServerless = executor.name === "dataproc_serverless";
  if (isServerless && EXECUTOR_COUNT.test(name) && Number(value) < MIN_EXECUTORS) {
    const cause = `is ${value}, but Dataproc Serverless requires at least ${MIN_EXECUTORS} executors`;
    diagnostics.reject(at, cause, `Set it to ${MIN_EXECUTORS} or more, or remove it.`);
  }
  if (isServerless && CORES.test(name) && !SERVERLESS_CORES.includes(value)) {
    diagnostics.reject(at, "is not a size that Dataproc Serverless offers", "Use 4, 8 or 16.");
  }
}

function listResourceUses(
  name: string,
  value: string,
  at: KeyPath,
  diagnostics: Diagnostics,
): ResourceUse[] {
  if (SERVICE_ACCOUNT.test(name) && value.includes("@"))
    return [{ kind: "service_accounts", value, at }];
  const kind = WRITE_LOCATION.test(name) ? "write_prefixes" : "read_prefixes";
  const isBucketName = /GcsBucket$/i.test(name) && !value.includes("://");
  return [...(isBucketName ? `gs://${value}` : value).matchAll(/gs:\/\/[^\s,;#"']*/gi)].flatMap(
    ([text]) => {
      const uri = diagnostics.unwrap(at, parseGcsUri(text));
      return uri === undefined ? [] : [{ kind, value: uri, at }];
    },
  );
}

/** Applies the limits of the equivalent config keys, and lists the resources that are used. */
export function checkProperties(executor: DataprocSpec, config: ParsedConfig): ResourceUse[] {
  checkNames(config);
  const { diagnostics, dataproc } = config;
  return Object.entries(dataproc.values.properties ?? {}).flatMap(([rawName, value]) => {
    const at = [...dataproc.getKeyPath("properties"), rawName];
    // A property that contains a credential is already rejected, and must not be quoted.
    if (diagnostics.hasError(at)) return [];
    checkSize(normalizePropertyName(rawName), value.trim(), at, executor, diagnostics);
    return listResourceUses(normalizePropertyName(rawName), value.trim(), at, diagnostics);
  });
}
