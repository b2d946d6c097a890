// Usage: npm run deploy -- PROJECT [REGION]. Creates or updates a deployment. Each step is idempotent.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import topology from "../functions/topology.json" with { type: "json" };
import {
  checkBilling,
  checkComputeQuotas,
  checkPermissions,
  checkRunQuotas,
  createAccessChecks,
  runChecks,
  TOOL_CHECKS,
} from "./deploy/checks.ts";
import {
  confirmAction,
  DeployError,
  runProgram,
  runScript,
  type Arguments,
} from "./deploy/command.ts";
import { listBucketNames, listEnabledApis } from "./deploy/gcloud.ts";
import * as terraform from "./deploy/terraform.ts";

/** The APIs that the checks and Terraform's backend call before Terraform can enable any. */
const BOOTSTRAP_APIS = [
  "cloudquotas",
  "cloudresourcemanager",
  "compute",
  "firestore",
  "run",
  "serviceusage",
  "storage",
].map((service) => `${service}.googleapis.com`);

function enableBootstrapApis(project: string): void {
  const disabledApis = new Set([...BOOTSTRAP_APIS, ...topology.apis]).difference(
    new Set(listEnabledApis(project)),
  );
  const requiredNow = BOOTSTRAP_APIS.filter((api) => disabledApis.has(api));
  const requiredLater = [...disabledApis].filter((api) => !BOOTSTRAP_APIS.includes(api));
  if (requiredNow.length > 0) {
    console.log(`Enabling ${requiredNow.join(", ")}.`);
    runProgram("gcloud", ["services", "enable", ...requiredNow, `--project=${project}`]);
  }
  const message =
    requiredLater.length > 0 ? `the plan enables ${requiredLater.join(", ")}` : "all enabled";
  console.log(`ok      APIs: ${message}`);
}

function runBucketCommand(project: string, command: string, ...options: string[]): void {
  const uri = `gs://${terraform.getStateBucket(project)}`;
  runProgram("gcloud", ["storage", "buckets", command, uri, `--project=${project}`, ...options]);
}

async function deployProject(args: Arguments): Promise<void> {
  const { project } = args;
  terraform.assertMatchesVariables(args);
  await runChecks(TOOL_CHECKS, args);
  await runChecks(createAccessChecks(project), args);
  await runChecks(
    { billing: () => checkBilling(project), permissions: () => checkPermissions(project) },
    args,
  );
  enableBootstrapApis(project);

  const hasStateBucket = listBucketNames(project).includes(terraform.getStateBucket(project));
  if (hasStateBucket) terraform.initializeBackend(project);
  const existing = hasStateBucket ? terraform.readOutputs().deployment?.value : undefined;
  const region = terraform.resolveRegion(args, existing);
  await runChecks({ "Compute Engine quotas": () => checkComputeQuotas(project, region) }, args);

  if (!hasStateBucket) {
    const accessOptions = ["--uniform-bucket-level-access", "--public-access-prevention"];
    runBucketCommand(project, "create", `--location=${region}`, ...accessOptions);
    terraform.initializeBackend(project);
  }
  // Unconditional, because an earlier command may have stopped right after creating the bucket.
  runBucketCommand(project, "update", "--versioning");

  terraform.preparePlanInputs(project, region);
  const plan = terraform.createPlan([]);
  await runChecks({ "Cloud Run quotas": () => checkRunQuotas(project, region, plan) }, args);
  const imports = terraform.findRetainedResources(project, plan);
  if (Object.keys(imports).length > 0) terraform.createPlan([], imports);
  terraform.showPlan();
  await confirmAction(
    `Apply this plan to ${project} in ${region}, and build the worker image?`,
    args,
  );
  terraform.applyPlan(
    "New APIs, service accounts and roles take some minutes to propagate. If the error above is " +
      "about one of them, run the same command again: it continues from this point.",
  );

  const { deployment, output_uri, pipeline_account, pipeline_source } = terraform.readOutputs();
  if (!deployment || !output_uri || !pipeline_account || !pipeline_source) {
    const expected = "deployment, output_uri, pipeline_account and pipeline_source";
    throw new DeployError(`terraform/example/main.tf is missing an output. Expected ${expected}.`);
  }
  const deploymentFiles = terraform.getDeploymentFiles();
  for (const file of deploymentFiles) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `${JSON.stringify(deployment.value, null, 2)}\n`);
  }

  // The build is global, because a new project may have no Cloud Build quota in its region.
  runProgram(
    "gcloud",
    [
      "builds",
      "submit",
      `--project=${project}`,
      `--service-account=${pipeline_account.value}`,
      `--gcs-source-staging-dir=${pipeline_source.value}`,
    ],
    "The plan was applied, but the default worker image was not updated. Read the build log, " +
      "then run the same command again.",
  );
  console.log(`Deployed. Datasets go under ${output_uri.value}.`);
  console.log(`The CLI reads ${deploymentFiles[0]}. Next:\n  npx rootlast doctor`);
}

await runScript("deploy", deployProject);
