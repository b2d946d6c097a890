// Usage: npm run teardown -- PROJECT. Removes a deployment, except its datasets, configs and database.
import { existsSync, readFileSync, rmSync } from "node:fs";
import {
  checkNoActiveBatches,
  createAccessChecks,
  runChecks,
  TOOL_CHECKS,
} from "./deploy/checks.ts";
import { confirmAction, runScript, type Arguments } from "./deploy/command.ts";
import { listBucketNames } from "./deploy/gcloud.ts";
import * as terraform from "./deploy/terraform.ts";

function removeDeploymentFiles(project: string): void {
  for (const file of terraform.getDeploymentFiles().filter((path) => existsSync(path))) {
    const deployment = JSON.parse(readFileSync(file, "utf8")) as terraform.Deployment;
    if (deployment.project === project) rmSync(file);
  }
}

async function destroyDeployment(args: Arguments): Promise<void> {
  const { project } = args;
  terraform.assertMatchesVariables(args);
  await runChecks(TOOL_CHECKS, args);
  await runChecks(createAccessChecks(project), args);
  const stateBucket = terraform.getStateBucket(project);
  if (!listBucketNames(project).includes(stateBucket)) {
    return console.log(`${project} has no bucket ${stateBucket}, so there is nothing to remove.`);
  }

  terraform.initializeBackend(project);
  // An interrupted teardown leaves resources in the state, but no outputs.
  const deployment = terraform.readOutputs().deployment?.value;
  const region = terraform.resolveRegion(args, deployment);
  if (deployment)
    await runChecks({ "active batches": () => checkNoActiveBatches(deployment) }, args);

  terraform.preparePlanInputs(project, region);
  terraform.createPlan(["-destroy"]);
  terraform.showPlan();
  const retained = "the datasets and configs buckets, the Firestore database and the state bucket";
  console.log(
    `Teardown keeps ${retained}. Terraform lists a resource with deletion_policy = "ABANDON" as ` +
      "destroyed, but only removes it from the state. Unfinished runs cannot be resumed afterwards.",
  );
  await confirmAction(`Remove the deployment from ${project}?`, args);
  terraform.applyPlan("Run the same command again to remove the remaining resources.");
  removeDeploymentFiles(project);
  console.log(`Removed the deployment from ${project}, and kept ${retained}.`);
}

await runScript("teardown", destroyDeployment);
