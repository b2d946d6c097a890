import { captureOutput, DeployError, type Arguments } from "./command.ts";
import { callApi, getAccessToken, queryGcloud } from "./gcloud.ts";
import type { Deployment, Plan } from "./terraform.ts";

export interface CheckResult {
  readonly status: "ok" | "warning" | "error";
  readonly message: string;
}

type Check = () => CheckResult[] | Promise<CheckResult[]>;

/** The roles that replace Owner, each with the permissions that are tested for it. */
export const DEPLOYER_ROLES: Record<string, readonly string[]> = {
  "roles/artifactregistry.admin": [
    "artifactregistry.repositories.create",
    "artifactregistry.repositories.setIamPolicy",
  ],
  "roles/cloudbuild.builds.editor": ["cloudbuild.builds.create"],
  "roles/cloudfunctions.admin": ["cloudfunctions.functions.create"],
  "roles/cloudscheduler.admin": ["cloudscheduler.jobs.create"],
  "roles/compute.networkAdmin": ["compute.networks.create"],
  "roles/compute.securityAdmin": ["compute.firewalls.create"],
  "roles/datastore.owner": ["datastore.databases.create"],
  "roles/iam.roleAdmin": ["iam.roles.create"],
  "roles/iam.serviceAccountAdmin": [
    "iam.serviceAccounts.create",
    "iam.serviceAccounts.setIamPolicy",
  ],
  "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
  "roles/logging.configWriter": ["logging.sinks.create"],
  "roles/monitoring.editor": ["monitoring.alertPolicies.create"],
  "roles/pubsub.admin": ["pubsub.topics.create", "pubsub.topics.setIamPolicy"],
  "roles/resourcemanager.projectIamAdmin": ["resourcemanager.projects.setIamPolicy"],
  "roles/run.admin": ["run.services.setIamPolicy"],
  "roles/serviceusage.serviceUsageAdmin": ["serviceusage.services.enable"],
  "roles/storage.admin": ["storage.buckets.create"],
  "roles/workloadidentity.admin": ["workloadidentity.serviceAgents.create"],
};

/** The Compute Engine usage of the smallest batch: a driver and two executors. */
const MIN_BATCH_USAGE: Record<string, number> = {
  CPUS: 12,
  CPUS_ALL_REGIONS: 12,
  DISKS_TOTAL_GB: 1200,
};
const MIN_NODE_VERSION = "26";
const MIN_TERRAFORM_VERSION = "1.11";
const BYTES_PER_GIB = 2 ** 30;

/**
 * Prints the results of all `checks`, then throws if any is an error. A check that cannot run is a
 * warning, because the permission to read a setting is not needed to deploy.
 */
export async function runChecks(checks: Record<string, Check>, args: Arguments): Promise<void> {
  const failedNames = new Set<string>();
  for (const [name, check] of Object.entries(checks)) {
    const results = await Promise.resolve()
      .then(check)
      .catch((error: Error): CheckResult[] => [
        { status: "warning", message: `not checked: ${error.message}` },
      ]);
    for (const { status, message } of results) {
      console.log(`${status.padEnd(7)} ${name}: ${message}`);
      if (status === "error") failedNames.add(name);
    }
  }
  if (failedNames.size === 0 || args.ignoreChecks) return;
  const remedy = "Fix the errors above and run the command again, or pass --ignore-checks.";
  throw new DeployError(`Failed checks: ${[...failedNames].join(", ")}. ${remedy}`, 2);
}

function createResult(passed: boolean, message: string, remedy: string): CheckResult {
  return passed ? { status: "ok", message } : { status: "error", message: `${message}. ${remedy}` };
}

function checkVersion(version: string, minVersion: string): CheckResult {
  const isSupported = version.localeCompare(minVersion, "en", { numeric: true }) >= 0;
  return createResult(isSupported, `version ${version}`, `Expected ${minVersion} or later.`);
}

/** Makes any exception from `check` an error, for a prerequisite of all later steps. */
function requireSuccess(remedy: string, check: () => CheckResult): Check {
  return () => {
    try {
      return [check()];
    } catch (error) {
      return [{ status: "error", message: `${(error as Error).message}\n        ${remedy}` }];
    }
  };
}

export const TOOL_CHECKS: Record<string, Check> = {
  node: () => [checkVersion(process.versions.node, MIN_NODE_VERSION)],
  gcloud: requireSuccess("Install the Google Cloud CLI.", () => {
    const [message = ""] = captureOutput("gcloud", ["version"]).split("\n");
    return { status: "ok", message };
  }),
  terraform: requireSuccess(`Install Terraform ${MIN_TERRAFORM_VERSION} or later.`, () => {
    const output = captureOutput("terraform", ["version", "-json"]);
    const version = (JSON.parse(output) as { terraform_version: string }).terraform_version;
    return checkVersion(version, MIN_TERRAFORM_VERSION);
  }),
};

export function createAccessChecks(project: string): Record<string, Check> {
  return {
    credentials: requireSuccess("Run `gcloud auth login --update-adc`.", () => {
      getAccessToken();
      return { status: "ok", message: "Application Default Credentials are set" };
    }),
    project: requireSuccess("Check the project ID and the account in `gcloud auth list`.", () => {
      queryGcloud(project, "projects", "describe", project);
      return { status: "ok", message: project };
    }),
  };
}

export function checkBilling(project: string): CheckResult[] {
  const command = ["billing", "projects", "describe", project];
  const { billingEnabled = false } = queryGcloud<{ billingEnabled?: boolean }>(project, ...command);
  const remedy = `Run \`gcloud billing projects link ${project} --billing-account=ACCOUNT_ID\`.`;
  return [createResult(billingEnabled, billingEnabled ? "enabled" : "disabled", remedy)];
}

export async function checkPermissions(project: string): Promise<CheckResult[]> {
  const permissions = Object.values(DEPLOYER_ROLES).flat();
  const { permissions: granted = [] } = await callApi<{ permissions?: string[] }>(
    "cloudresourcemanager",
    `v1/projects/${project}:testIamPermissions`,
    { body: { permissions } },
  );
  const errors = Object.entries(DEPLOYER_ROLES).flatMap(([role, required]): CheckResult[] => {
    const missing = required.filter((permission) => !granted.includes(permission));
    const message = `missing ${missing.join(", ")}. Ask for ${role} on ${project}.`;
    return missing.length > 0 ? [{ status: "error", message }] : [];
  });
  return errors.length > 0 ? errors : [{ status: "ok", message: `all ${granted.length} granted` }];
}

function describeQuotaRemedy(project: string): string {
  return `Request an increase at https://console.cloud.google.com/iam-admin/quotas?project=${project}`;
}

export function checkComputeQuotas(project: string, region: string): CheckResult[] {
  type Quotas = { quotas: { metric: string; limit: number; usage: number }[] };
  return [
    ...queryGcloud<Quotas>(project, "compute", "regions", "describe", region).quotas,
    ...queryGcloud<Quotas>(project, "compute", "project-info", "describe").quotas,
  ].flatMap(({ metric, limit, usage }): CheckResult[] => {
    const required = MIN_BATCH_USAGE[metric];
    if (required === undefined) return [];
    const message = `${metric} is ${limit}, with ${usage} in use; the smallest batch needs ${required}`;
    // Usage is temporary: a run waits until its batch fits.
    if (limit >= required && limit - usage < required) return [{ status: "warning", message }];
    return [createResult(limit >= required, message, describeQuotaRemedy(project))];
  });
}

async function getRunQuota(project: string, region: string, quotaId: string): Promise<number> {
  type Dimension = { applicableLocations?: string[]; details: { value?: string } };
  const { dimensionsInfos } = await callApi<{ dimensionsInfos: Dimension[] }>(
    "cloudquotas",
    `v1/projects/${project}/locations/global/services/run.googleapis.com/quotaInfos/${quotaId}`,
    { quotaProject: project },
  );
  const dimension = dimensionsInfos.find((info) => info.applicableLocations?.includes(region));
  if (!dimension) throw new DeployError(`${quotaId} has no value for region ${region}`);
  const limit = Number(dimension.details.value ?? 0);
  return limit < 0 ? Infinity : limit;
}

/** Compares Cloud Run's regional quotas with the planned functions, all at their maximum scale. */
export async function checkRunQuotas(
  project: string,
  region: string,
  plan: Plan,
): Promise<CheckResult[]> {
  const services = plan.resource_changes
    .filter(({ type }) => type === "google_cloudfunctions2_function")
    .flatMap(({ change }) => change.after?.service_config ?? []);
  const quotas = [
    { id: "MemAllocPerProjectRegion", key: "available_memory", unit: "GiB", scale: BYTES_PER_GIB },
    { id: "CpuAllocPerProjectRegion", key: "available_cpu", unit: "CPUs", scale: 1000 },
  ] as const;
  return Promise.all(
    quotas.map(async ({ id, key, unit, scale }) => {
      const limit = (await getRunQuota(project, region, id)) / scale;
      const required = services.reduce(
        (sum, service) => sum + Number.parseFloat(service[key]) * service.max_instance_count,
        0,
      );
      const message = `${id} is ${limit} ${unit}; the functions need up to ${required}`;
      const remedy = `Lower function_sizes, or: ${describeQuotaRemedy(project)}`;
      return createResult(limit >= required, message, remedy);
    }),
  );
}

/** A batch that outlives the deployment keeps billing until its TTL, and cannot be published. */
export function checkNoActiveBatches(deployment: Deployment): CheckResult[] {
  type Batch = {
    name: string;
    environmentConfig?: { executionConfig?: { serviceAccount?: string } };
  };
  const { project, region, policy } = deployment;
  const command = ["dataproc", "batches", "list", `--region=${region}`];
  const names = ["PENDING", "RUNNING"]
    .flatMap((state) => queryGcloud<Batch[]>(project, ...command, `--filter=state = ${state}`))
    .filter(({ environmentConfig }) =>
      policy.service_accounts.includes(environmentConfig?.executionConfig?.serviceAccount ?? ""),
    )
    .map(({ name }) => name);
  const remedy = "Find their runs with `rootlast list`, and stop them with `rootlast cancel RUN`.";
  return [createResult(names.length === 0, names.join(", ") || "none", remedy)];
}
