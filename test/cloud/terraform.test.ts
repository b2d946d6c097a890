import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import releasedResources from "../../terraform/tests/released-resources.json" with { type: "json" };
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { installTerraformTools } from "../../scripts/tools/terraform.ts";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import {
  createDeploymentEnvironment,
  createLocalEnvironment,
} from "../../shared/app/environments.ts";
import { registry } from "../../shared/app/registry.ts";
import { Deployment } from "../../shared/schema/deployment.ts";
import { readConfigSource } from "../../shared/services/submit/config-source.ts";
import { validateConfig } from "../../shared/services/submit/validate-config.ts";
import { formatTime } from "../../shared/util/time.ts";
import { compilePolicy } from "../servers/iam/policy.ts";

// The tests run on a copy, because `init` writes a lock file with conda-forge's provider hashes.
const checkout = mkdtempSync(join(tmpdir(), "rootlast-terraform-"));
const moduleDirectory = join(checkout, "terraform");
const exampleDirectory = join(moduleDirectory, "example");
let toolsDirectory;
/** The state after `terraform test` applies each test file, by deployment prefix. */
let states;

function runTool(cwd, program, ...args) {
  const env = { ...process.env, CHECKPOINT_DISABLE: "1" };
  const options = { cwd, env, encoding: "utf8", maxBuffer: 2 ** 28 };
  const { status, stdout, stderr } = spawnSync(join(toolsDirectory, "bin", program), args, options);
  const diagnostics = stdout.split("\n").filter((line) => line.includes('"type":"diagnostic"'));
  expect(status, (diagnostics.join("\n") || stdout.slice(-4000)) + stderr).toBe(0);
  return stdout;
}

function listResources(prefix, type) {
  return states[prefix].root_module.resources.filter((resource) => resource.type === type);
}

beforeAll(() => {
  toolsDirectory = installTerraformTools();
  const shouldCopy = (path) => !/\.terraform|\.tfvars$/.test(path);
  for (const path of ["terraform", "functions/topology.json"]) {
    cpSync(join(REPOSITORY, path), join(checkout, path), { recursive: true, filter: shouldCopy });
  }
  const pluginOption = `-plugin-dir=${join(toolsDirectory, "plugins")}`;
  for (const directory of [moduleDirectory, exampleDirectory]) {
    runTool(directory, "terraform", "init", "-backend=false", pluginOption);
  }
  states = Object.fromEntries(
    runTool(moduleDirectory, "terraform", "test", "-json", "-verbose")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).test_state)
      .filter(Boolean)
      .map((state) => [state.outputs.deployment.value.prefix, state]),
  );
});

afterAll(() => rmSync(checkout, { recursive: true }));

test("the module and its example are formatted, valid and pass tflint", () => {
  runTool(moduleDirectory, "terraform", "fmt", "-check", "-diff", "-recursive");
  runTool(moduleDirectory, "terraform", "validate");
  runTool(exampleDirectory, "terraform", "validate");
  runTool(moduleDirectory, "tflint", "--recursive");
});

test("the example is valid with all its settings uncommented", () => {
  const file = join(exampleDirectory, "main.tf");
  const text = readFileSync(file, "utf8");
  const settings = text.slice(text.indexOf('module "rootlast"'));
  writeFileSync(file, text.replace(settings, settings.replaceAll(/^ {2}# /gm, "  ")));
  runTool(exampleDirectory, "terraform", "validate");
  writeFileSync(file, text);
});

test("the deployment output is a Deployment that accepts the config in docs/deploy.md", async () => {
  expect(Object.keys(states).toSorted()).toEqual(["rootlast", "team-a"]);
  for (const { outputs } of Object.values(states)) {
    expect(Deployment.parse(outputs.deployment.value)).toEqual(outputs.deployment.value);
  }

  const docs = readFileSync(join(REPOSITORY, "docs/deploy.md"), "utf8");
  const file = join(checkout, "first.yaml");
  writeFileSync(file, /```yaml\n(.*?)```/s.exec(docs)[1].replace("my-project", "acme"));
  const objects = createFileStore();
  const request = { overrides: null, requestedAt: formatTime(0) };
  const localContext = { registry, environment: createLocalEnvironment(checkout), objects };
  const source = await readConfigSource(file, request, localContext);
  const deployment = states.rootlast.outputs.deployment.value;
  const context = { registry, environment: createDeploymentEnvironment(deployment), objects };
  expect(await validateConfig(source, context, { offline: true })).toMatchObject({
    spec: { executor: { service_account: deployment.service_account, subnet: deployment.subnet } },
  });
});

// The fixture maps each address of version 0.1.0 to the attributes that force a grant's replacement.
test.for(["rootlast", "team-a"])("an upgrade of deployment %s keeps every resource", (prefix) => {
  const actual = Object.fromEntries(
    states[prefix].root_module.resources.map(({ address, values }) => [
      address,
      values.role
        ? [values.role, values.member, values.condition[0]?.expression].join(" ").trim()
        : "",
    ]),
  );
  const functionsSource = readFileSync(join(moduleDirectory, "functions.tf"), "utf8");
  for (const [, from, to] of functionsSource.matchAll(/^moved \{\s+from = (.+)\s+to += (.+)/gm)) {
    actual[from] = actual[to];
  }
  expect(actual).toMatchObject(releasedResources[prefix]);
});

test("one function is created before the others, with the same arguments", () => {
  const functions = listResources("rootlast", "google_cloudfunctions2_function");
  const [first, ...others] = functions.toSorted((a, b) => a.name.localeCompare(b.name));
  expect(others).toHaveLength(5);
  for (const { depends_on } of others) {
    expect(depends_on).toContain("google_cloudfunctions2_function.first");
  }
  expect(first.index).toBe("sweep");

  const source = readFileSync(join(moduleDirectory, "functions.tf"), "utf8");
  const pattern = /^resource "google_cloudfunctions2_function".*?\n\n(.*?)depends_on/gms;
  const [firstArguments, otherArguments] = [...source.matchAll(pattern)].map((match) => match[1]);
  expect(firstArguments).toContain("service_config");
  expect(otherArguments).toBe(firstArguments);
});

describe("Cloud Storage permissions", () => {
  const READ = ["objects.get", "objects.list"];
  const READ_WRITE = [...READ, "objects.create", "objects.delete", "objects.move"];
  const OUTPUTS = [
    ["rootlast", "gs://acme-rootlast-datasets"],
    ["rootlast", "gs://acme-rootlast-datasets/first"],
    ["team-a", "gs://shared-output/sets/first"],
  ];

  function hasPermission(prefix, account, permission, uri) {
    const [, bucket, object] = /^gs:\/\/([^/]+)\/?(.*)$/.exec(uri);
    const name = `projects/_/buckets/${bucket}${object && `/objects/${object}`}`;
    const member = `serviceAccount:${prefix}-${account}@acme.iam.gserviceaccount.com`;
    const grants = listResources(prefix, "google_storage_bucket_iam_member");
    return compilePolicy(grants, member)([`storage.${permission}`, name]);
  }

  test.for(OUTPUTS)("%s: control can move files out of %s/_rootlast", ([prefix, output]) => {
    const isAllowed = (permission, path) =>
      hasPermission(prefix, "control", permission, `${output}/${path}`);
    for (const permission of ["objects.move", "objects.get", "objects.delete"]) {
      expect(isAllowed(permission, "_rootlast/attempts/1/a.parquet"), permission).toBe(true);
    }
    for (const path of ["data/a.parquet", "_delta_log/00000000000000000000.json", "root.json"]) {
      expect(isAllowed("objects.create", path), path).toBe(true);
      expect(isAllowed("objects.delete", path), path).toBe(false);
      expect(isAllowed("objects.move", path), path).toBe(false);
    }
  });

  test.for(OUTPUTS)("%s: the worker cannot replace, move or delete in %s", ([prefix, output]) => {
    for (const path of ["_rootlast/attempts/1/a.parquet", "data/a.parquet", "_delta_log/0.json"]) {
      const permissions = READ_WRITE.filter((permission) =>
        hasPermission(prefix, "worker", permission, `${output}/${path}`),
      );
      expect(permissions, path).toEqual([...READ, "objects.create"]);
    }
  });

  test("the worker can read the bucket and each ancestor of a delete prefix, and no sibling", () => {
    const canRead = (uri) => hasPermission("team-a", "worker", "objects.get", uri);
    expect(hasPermission("team-a", "worker", "buckets.get", "gs://lake")).toBe(true);
    let uri = "gs://lake";
    for (const segment of ["a", "b", "c", "d", "e", "f", "g"]) {
      expect(canRead(`${uri}/sibling`), uri).toBe(false);
      uri += `/${segment}`;
      expect([canRead(uri), canRead(`${uri}/`), canRead(`${uri}2`)], uri).toEqual([
        true,
        true,
        false,
      ]);
    }
    expect(hasPermission("team-a", "worker", "objects.delete", "gs://lake/a/")).toBe(false);
  });

  test("no condition exceeds IAM's limit of 12 logical operators", () => {
    const operatorCounts = listResources("team-a", "google_storage_bucket_iam_member")
      .flatMap(({ values }) => values.condition)
      .map(({ expression }) => expression.split(/&&|\|\|/).length - 1);
    expect(Math.max(...operatorCounts)).toBe(11);
  });
});
