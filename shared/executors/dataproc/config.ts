import { DEFAULT_RUNTIME, parseProperties } from "../../config/spark.ts";
import type { ParsedConfig, ResourceUse } from "../../extension/config.ts";
import type { Environment } from "../../extension/context.ts";
import type { ResolvedExecutor } from "../../extension/executor.ts";
import type { DataprocBlock } from "../../schema/config-blocks.ts";
import { MAX_LABELS } from "../../schema/limits.ts";
import type { DataprocSpec } from "../../schema/spec.ts";
import { HOUR_S } from "../../util/time.ts";
import { parseGcsPrefix } from "../../util/uri.ts";
import {
  listBatchFieldUses,
  parseBatchFields,
  usesEndUserCredentials,
} from "./config-batch-fields.ts";
import { checkDeploymentLimits } from "./config-policy.ts";
import { checkProperties, parseSecretProperties } from "./config-properties.ts";
import { MIN_EXECUTORS } from "./limits.ts";
import { checkRuntime, listUnsupportedKeys } from "./runtimes.ts";

const DEFAULT_TTL_S = 4 * HOUR_S;
const DEFAULT_MAX_EXECUTORS = 20;

/** A cluster fixes these when it is created. */
const SERVERLESS_KEYS = [
  "image_uri",
  "runtime_version",
  "service_account",
  "subnet",
  "network_tags",
  "kms_key",
  "metastore_service",
  "history_server",
  "staging_bucket",
  "network",
  "cohort",
  "autotuning_config",
  "repository_config",
  "authentication_config",
] as const;

/** Offline validation uses these where only a deployment could supply a value. */
const PLACEHOLDERS = {
  project: "DEPLOYMENT-PROJECT",
  region: "DEPLOYMENT-REGION",
  staging_uri: "gs://deployment-staging",
  service_account: "DEPLOYMENT-SERVICE-ACCOUNT",
};

export function parseDataprocConfig(
  name: DataprocSpec["name"],
  config: ParsedConfig,
  { deployment }: Environment,
  offline: boolean,
): ResolvedExecutor {
  const { diagnostics, dataproc } = config;
  const { values } = dataproc;
  const isServerless = name === "dataproc_serverless";
  const getRequired = (key: keyof typeof PLACEHOLDERS): string => {
    const value = values[key] ?? deployment?.[key];
    if (value === undefined && offline) {
      diagnostics.skipCheck(`executor.dataproc.${key} is left for a deployment to supply.`);
    } else {
      const fix = "Set it, or name a deployment with --deployment.";
      diagnostics.requireValue(dataproc.getKeyPath(key), value, fix);
    }
    return value ?? PLACEHOLDERS[key];
  };
  if (isServerless) checkServerlessKeys(config);
  else checkClusterKeys(config);
  if (values.max_executors !== undefined && values.max_executors < MIN_EXECUTORS) {
    diagnostics.warn(`max_executors is raised to ${MIN_EXECUTORS}, Dataproc's minimum.`);
  }

  const secrets = parseSecretProperties(config);
  const stagingBucket = values.staging_bucket?.replace(/^gs:\/\/|\/$/g, "");
  const { max_ttl_s = Infinity, max_executors = Infinity } = deployment?.policy ?? {};
  const executor: DataprocSpec = {
    name,
    project: getRequired("project"),
    region: getRequired("region"),
    cluster: values.cluster ?? null,
    service_account:
      isServerless && !usesEndUserCredentials(config)
        ? getRequired("service_account")
        : (values.service_account ?? null),
    runtime_version: values.runtime_version ?? DEFAULT_RUNTIME,
    subnet: isServerless ? (values.subnet ?? deployment?.subnet ?? null) : null,
    network_tags: values.network_tags ?? [],
    kms_key: values.kms_key ?? null,
    metastore_service: values.metastore_service ?? null,
    history_server: values.history_server ?? null,
    staging_bucket: isServerless ? (stagingBucket ?? deployment?.staging_bucket ?? null) : null,
    ttl_s: Math.ceil(values.ttl ?? Math.min(DEFAULT_TTL_S, max_ttl_s)),
    max_executors: Math.max(
      MIN_EXECUTORS,
      values.max_executors ?? Math.min(DEFAULT_MAX_EXECUTORS, max_executors),
    ),
    properties: parseProperties(config),
    secret_properties: secrets.versions,
    // Anyone who can view a batch can read its properties, including resolved secrets.
    delete_batch: values.delete_batch === true || secrets.uses.length > 0,
    ...parseBatchFields(config, deployment),
  };
  const staging_uri =
    diagnostics.unwrap(
      dataproc.getKeyPath("staging_uri"),
      parseGcsPrefix(getRequired("staging_uri")),
    ) ??
    deployment?.staging_uri ??
    PLACEHOLDERS.staging_uri;
  const uses = [
    ...listResourceUses(executor, config),
    ...listBatchFieldUses(executor, config),
    ...secrets.uses,
    ...checkProperties(executor, config),
  ];
  if (deployment) checkDeploymentLimits(executor, staging_uri, deployment, config);
  return { executor, staging_uri, uses };
}

function rejectKeysIfSet(
  keys: readonly (keyof DataprocBlock)[],
  cause: string,
  fix: string,
  { diagnostics, dataproc }: ParsedConfig,
): void {
  for (const key of keys) {
    if (dataproc.values[key] !== undefined)
      diagnostics.reject(dataproc.getKeyPath(key), cause, fix);
  }
}

function checkClusterKeys(config: ParsedConfig): void {
  const { diagnostics, dataproc } = config;
  const at = dataproc.getKeyPath("cluster");
  diagnostics.requireValue(at, dataproc.values.cluster, "Name the existing cluster.");
  const fix = "Remove it: a job uses the settings that the cluster was created with.";
  rejectKeysIfSet(SERVERLESS_KEYS, "is not supported on a cluster", fix, config);
  if (Object.keys(dataproc.values.labels ?? {}).length === MAX_LABELS) {
    diagnostics.warn(
      `A cluster job carries ${MAX_LABELS - 1} labels at most; the last by name is omitted.`,
    );
  }
  if (config.common.retry?.max_cost_usd !== undefined) {
    const cause = "cannot be enforced, since a cluster reports no cost for one job";
    diagnostics.reject("retry.max_cost_usd", cause, "Remove it. `ttl` limits a job's duration.");
  }
}

function checkServerlessKeys(config: ParsedConfig): void {
  const { diagnostics, dataproc, requestedAt } = config;
  const version = dataproc.values.runtime_version ?? DEFAULT_RUNTIME;
  checkRuntime(dataproc.getKeyPath("runtime_version"), version, requestedAt, diagnostics);
  const fix = `Remove it, or use runtime ${DEFAULT_RUNTIME}.`;
  rejectKeysIfSet(
    listUnsupportedKeys(version),
    `is not supported by runtime ${version}`,
    fix,
    config,
  );
  const clusterFix = "Set `executor.name: dataproc_cluster`.";
  rejectKeysIfSet(["cluster"], "is not used by Dataproc Serverless", clusterFix, config);
}

/** Converts any form that Dataproc accepts to `projects/P/regions/R/subnetworks/N`. */
function normalizeSubnet(subnet: string, { project, region }: DataprocSpec): string {
  const path = subnet.replace(/^https:\/\/[^/]+\/compute\/\w+\//, "");
  if (path.startsWith("projects/")) return path;
  const regional = path.startsWith("regions/") ? path : `regions/${region}/subnetworks/${path}`;
  return `projects/${project}/${regional}`;
}

function listResourceUses(
  executor: DataprocSpec,
  { dataproc, diagnostics }: ParsedConfig,
): ResourceUse[] {
  const toUses = (kind: ResourceUse["kind"], key: keyof DataprocBlock, value?: string | null) =>
    value ? [{ kind, value, at: dataproc.getKeyPath(key) }] : [];
  const subnet = executor.subnet && normalizeSubnet(executor.subnet, executor);
  const subnetRegion = subnet?.split("/")[3] ?? executor.region;
  if (subnetRegion !== executor.region && executor.region !== PLACEHOLDERS.region) {
    const cause = `is in ${subnetRegion}, but the batch would run in ${executor.region}`;
    diagnostics.reject(
      dataproc.getKeyPath("subnet"),
      cause,
      "Name a subnet in the batch's region.",
    );
  }
  const resourceKeys = ["kms_key", "metastore_service", "history_server"] as const;
  return [
    ...toUses("projects", "project", executor.project),
    ...toUses("regions", "region", executor.region),
    ...toUses("service_accounts", "service_account", executor.service_account),
    ...toUses("subnets", "subnet", subnet),
    ...toUses("clusters", "cluster", executor.cluster),
    ...toUses("image_repositories", "image_uri", dataproc.values.image_uri),
    ...resourceKeys.flatMap((key) => toUses("projects", key, executor[key]?.split("/")[1])),
  ];
}
