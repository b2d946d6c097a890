import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { captureOutput, CHECKOUT, DeployError, runProgram, type Arguments } from "./command.ts";
import { listBucketNames, listDatabaseNames } from "./gcloud.ts";

/** The fields of the `deployment` output that these scripts read. */
export interface Deployment {
  readonly project: string;
  readonly region: string;
  readonly policy: { readonly service_accounts: readonly string[] };
}

export interface Outputs {
  readonly deployment?: { readonly value: Deployment };
  readonly output_uri?: { readonly value: string };
  readonly pipeline_account?: { readonly value: string };
  readonly pipeline_source?: { readonly value: string };
}

interface PlannedValues {
  readonly name?: string;
  readonly deletion_policy?: string;
  readonly service_config?: readonly {
    readonly available_memory: string;
    readonly available_cpu: string;
    readonly max_instance_count: number;
  }[];
}

/** The fields of `terraform show -json` that these scripts read. */
export interface Plan {
  readonly resource_changes: readonly {
    readonly address: string;
    readonly type: string;
    readonly change: { readonly actions: readonly string[]; readonly after: PlannedValues | null };
  }[];
}

const DEFAULT_REGION = "us-central1";
const ROOT_MODULE = "terraform/example";
const VARIABLES_FILE = join(CHECKOUT, ROOT_MODULE, "terraform.tfvars");
const IMPORTS_FILE = join(CHECKOUT, ROOT_MODULE, "generated-imports.tf");
const PLAN_FILE = ".terraform/rootlast.tfplan";
const CHDIR_OPTION = `-chdir=${ROOT_MODULE}`;

export function getStateBucket(project: string): string {
  return `${project}-rootlast-state`;
}

/** The state directory's copy is the one that the CLI finds; the other is for ROOTLAST_DEPLOYMENT. */
export function getDeploymentFiles(): [stateCopy: string, checkoutCopy: string] {
  // npm runs scripts in the checkout, and sets INIT_CWD to the user's working directory.
  const { ROOTLAST_HOME, INIT_CWD = "." } = process.env;
  const stateDirectory = ROOTLAST_HOME
    ? resolve(INIT_CWD, ROOTLAST_HOME)
    : join(CHECKOUT, ".rootlast");
  return [join(stateDirectory, "deployment.json"), join(CHECKOUT, "deployment.json")];
}

function readVariable(name: string): string | undefined {
  if (!existsSync(VARIABLES_FILE)) return undefined;
  const pattern = new RegExp(`^${name} *= *"(.*)"`, "m");
  return pattern.exec(readFileSync(VARIABLES_FILE, "utf8"))?.[1];
}

/** This checkout's main.tf has one deployment's settings, which must not be applied to another. */
export function assertMatchesVariables(args: Arguments): void {
  for (const name of ["project", "region"] as const) {
    const [actual, expected] = [args[name], readVariable(name)];
    if (actual === undefined || expected === undefined || actual === expected) continue;
    const message = `${name.toUpperCase()} is ${actual}, but ${VARIABLES_FILE} has ${expected}.`;
    throw new DeployError(
      `${message} To use this checkout for another deployment, delete that file.`,
      2,
    );
  }
}

/** Rejects a region other than the deployed one: the plan would replace every regional resource. */
export function resolveRegion(args: Arguments, deployment: Deployment | undefined): string {
  const region = args.region ?? readVariable("region") ?? deployment?.region ?? DEFAULT_REGION;
  if (deployment === undefined || deployment.region === region) return region;
  const message = `REGION is ${region}, but the deployment in ${args.project} is in ${deployment.region}.`;
  throw new DeployError(`${message} A deployment cannot change its region.`, 2);
}

export function initializeBackend(project: string): void {
  const backendOption = `-backend-config=bucket=${getStateBucket(project)}`;
  captureOutput("terraform", [CHDIR_OPTION, "init", "-input=false", "-reconfigure", backendOption]);
}

export function readOutputs(): Outputs {
  return JSON.parse(captureOutput("terraform", [CHDIR_OPTION, "output", "-json"])) as Outputs;
}

/** Writes the variables file and builds the functions. Every plan reads both, even a destroy. */
export function preparePlanInputs(project: string, region: string): void {
  if (!existsSync(VARIABLES_FILE)) {
    writeFileSync(VARIABLES_FILE, `project = "${project}"\nregion  = "${region}"\n`);
  }
  if (!existsSync(join(CHECKOUT, "node_modules"))) runProgram("npm", ["ci"]);
  runProgram("npm", ["run", "build"]);
}

/** Saves a plan for `showPlan` and `applyPlan`, with `imports` (address to ID) as import blocks. */
export function createPlan(options: readonly string[], imports: Record<string, string> = {}): Plan {
  console.log("Computing the Terraform plan.");
  // A handler runs only after the child process exits, so Terraform can release its state lock.
  process.once("SIGINT", () => process.exit(130));
  const blocks = Object.entries(imports).map(
    ([address, id]) => `import {\n  to = ${address}\n  id = ${JSON.stringify(id)}\n}\n`,
  );
  // Always overwritten, in case an interrupted command left one.
  writeFileSync(IMPORTS_FILE, blocks.join("\n"));
  try {
    captureOutput("terraform", [
      CHDIR_OPTION,
      "plan",
      "-input=false",
      `-out=${PLAN_FILE}`,
      ...options,
    ]);
  } finally {
    rmSync(IMPORTS_FILE);
  }
  const json = captureOutput("terraform", [CHDIR_OPTION, "show", "-json", PLAN_FILE]);
  return { resource_changes: [], ...(JSON.parse(json) as Partial<Plan>) };
}

/**
 * Returns the address and ID of each resource that `plan` creates although an earlier teardown
 * retained it. Creating one again would fail with 409.
 */
export function findRetainedResources(project: string, plan: Plan): Record<string, string> {
  const retained: Record<string, string> = {};
  for (const { address, type, change } of plan.resource_changes) {
    const { name = "", deletion_policy } = change.after ?? {};
    if (change.actions.join() !== "create" || deletion_policy !== "ABANDON") continue;
    const databaseName = `projects/${project}/databases/${name}`;
    if (type === "google_storage_bucket" && listBucketNames(project).includes(name)) {
      retained[address] = `${project}/${name}`;
    } else if (
      type === "google_firestore_database" &&
      listDatabaseNames(project).includes(databaseName)
    ) {
      retained[address] = databaseName;
    }
  }
  return retained;
}

export function showPlan(): void {
  runProgram("terraform", [CHDIR_OPTION, "show", PLAN_FILE]);
}

export function applyPlan(remedy: string): void {
  runProgram("terraform", [CHDIR_OPTION, "apply", "-input=false", PLAN_FILE], remedy);
}
