// The optional fields of a Batch that a config passes through.
import type { ParsedConfig, ResourceUse } from "../../extension/config.ts";
import type { Deployment } from "../../schema/deployment.ts";
import type { DataprocSpec } from "../../schema/spec.ts";

export function usesEndUserCredentials({ dataproc }: ParsedConfig): boolean {
  const type = dataproc.values.authentication_config?.user_workload_authentication_type;
  return type === "END_USER_CREDENTIALS";
}

/** Has only the fields that the config sets. */
export function parseBatchFields(
  config: ParsedConfig,
  deployment: Deployment | undefined,
): Partial<DataprocSpec> {
  const { dataproc, diagnostics } = config;
  const { network, subnet, cohort, autotuning_config, repository_config } = dataproc.values;
  if (network !== undefined && subnet !== undefined) {
    diagnostics.reject(
      dataproc.getKeyPath("network"),
      "is given with `subnet`",
      "Keep one of them.",
    );
  }
  const autotuning_scenarios = autotuning_config?.scenarios;
  if (autotuning_scenarios?.length && cohort === undefined) {
    const fix = "Name the series of batches that autotuning learns from, such as daily-sales.";
    diagnostics.requireValue(dataproc.getKeyPath("cohort"), cohort, fix);
  }
  const end_user_credentials = usesEndUserCredentials(config);
  if (end_user_credentials && deployment) {
    diagnostics.reject(
      dataproc.getKeyPath("authentication_config"),
      "is END_USER_CREDENTIALS, which would run the batch as the deployment's functions",
      "Use SERVICE_ACCOUNT, or submit the config without a deployment.",
    );
  }
  const pypi_repository = repository_config?.pypi_repository_config?.pypi_repository;
  return {
    ...(network && { network, subnet: null }),
    ...(cohort && { cohort }),
    ...(autotuning_scenarios && { autotuning_scenarios }),
    ...(pypi_repository && { pypi_repository }),
    ...(end_user_credentials && { end_user_credentials }),
  };
}

export function listBatchFieldUses(
  { network, pypi_repository, project, region }: DataprocSpec,
  { dataproc }: ParsedConfig,
): ResourceUse[] {
  const uses: ResourceUse[] = [];
  if (network !== undefined) {
    // Dataproc uses the network's subnet of the same name in the batch's region.
    const owner = /projects\/([^/]+)/.exec(network)?.[1] ?? project;
    const value = `projects/${owner}/regions/${region}/subnetworks/${network.split("/").at(-1)}`;
    uses.push({ kind: "subnets", value, at: dataproc.getKeyPath("network") });
  }
  const repositoryProject = /-python\.pkg\.dev\/([^/]+)/.exec(pypi_repository ?? "")?.[1];
  if (repositoryProject !== undefined) {
    const at = dataproc.getKeyPath("repository_config");
    uses.push({ kind: "projects", value: repositoryProject, at });
  }
  return uses;
}
