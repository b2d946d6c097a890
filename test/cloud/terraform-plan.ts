// Evaluates the Terraform module for the loopback deployment, with a mock of Google's provider.
import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, globSync, readFileSync } from "node:fs";
import { cp, mkdir, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { REPOSITORY, TOOLS } from "../../scripts/tools/install.ts";
import { installTerraformTools } from "../../scripts/tools/terraform.ts";
import type { Deployment } from "../../shared/schema/deployment.ts";
import type { IndexConfig } from "../servers/firestore-requests.ts";
import type { PlannedResource } from "../servers/iam/policy.ts";

const CACHE_DIRECTORY = join(TOOLS, "terraform-plans");
const MODULE_FILES = ["terraform/*.tf", "terraform/tests/mocks/*", "functions/topology.json"];
export const SUBMITTER = "user:submitter@example.com";

function formatTestFile({ project, region, prefix, staging_uri, policy }: Deployment): string {
  const variables = {
    project,
    region,
    prefix,
    staging_uri,
    functions_dir: "tests/mocks",
    submitters: [SUBMITTER],
    policy: { clusters: policy.clusters, property_secrets: policy.secrets },
  };
  return [
    'mock_provider "google" { source = "./tests/mocks" }',
    "variables {",
    ...Object.entries(variables).map(([name, value]) => `${name} = ${JSON.stringify(value)}`),
    "}",
    'run "loopback" {}\n',
  ].join("\n");
}

async function writePlan(files: readonly string[], testFile: string, planFile: string) {
  const tools = installTerraformTools();
  await mkdir(CACHE_DIRECTORY, { recursive: true });
  const directory = await mkdtemp(`${planFile}-`);
  const cwd = join(directory, "terraform");
  const options = { cwd, env: { ...process.env, CHECKPOINT_DISABLE: "1" }, maxBuffer: 2 ** 28 };
  const runTerraform = (...args: string[]) =>
    promisify(execFile)(join(tools, "bin/terraform"), args, options);
  try {
    for (const file of files) await cp(join(REPOSITORY, file), join(directory, file));
    await writeFile(join(cwd, "tests/loopback.tftest.hcl"), testFile);
    await runTerraform("init", "-backend=false", `-plugin-dir=${join(tools, "plugins")}`);
    const { stdout } = await runTerraform("test", "-json", "-verbose");
    const stateLine = stdout.split("\n").find((line) => line.includes('"test_state":'));
    const { resources } = JSON.parse(stateLine ?? "").test_state.root_module;
    // A concurrent test file must not read a partial plan.
    await writeFile(join(directory, "plan.json"), JSON.stringify(resources));
    await rename(join(directory, "plan.json"), planFile);
  } finally {
    await rm(directory, { recursive: true });
  }
}

/** Returns the module's resources. Terraform runs once for each module source and set of variables. */
export async function loadTerraformPlan(deployment: Deployment): Promise<PlannedResource[]> {
  const files = globSync(MODULE_FILES, { cwd: REPOSITORY }).toSorted();
  const testFile = formatTestFile(deployment);
  const contents = files.map((file) => readFileSync(join(REPOSITORY, file), "utf8"));
  const planFile = join(CACHE_DIRECTORY, hash("sha256", JSON.stringify([testFile, contents])));
  if (!existsSync(planFile)) await writePlan(files, testFile, planFile);
  // The loopback deployment's bucket names omit the module's `PROJECT-prefix-`.
  const bucketPrefix = `${deployment.project}-${deployment.prefix}-`;
  return JSON.parse((await readFile(planFile, "utf8")).replaceAll(bucketPrefix, ""));
}

/** The composite indexes and the single-field exemptions that `resources` declare. */
export function getIndexConfig(resources: readonly PlannedResource[]): IndexConfig {
  const listValues = (resourceType: string) =>
    resources.filter(({ type }) => type === resourceType).map(({ values }) => values);
  const indexes = listValues("google_firestore_index").map(({ collection, fields }) => ({
    collection,
    fields: fields.map(({ field_path, order }: Record<string, string>) => [
      field_path,
      order === "ASCENDING" ? "asc" : "desc",
    ]),
  }));
  const unindexed: Record<string, string[]> = {};
  for (const { collection, field } of listValues("google_firestore_field"))
    (unindexed[collection] ??= []).push(field);
  return { indexes, unindexed };
}
