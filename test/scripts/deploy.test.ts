import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import topology from "../../functions/topology.json" with { type: "json" };
import { DEPLOYER_ROLES } from "../../scripts/deploy/checks.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";

/**
 * The stub of gcloud, terraform and npm. It logs its command line, and prints the first entry of
 * `responses` whose pattern is part of that line. PATH has only stubs, so it uses shell builtins.
 */
const STUB_PROGRAM = `#!/bin/sh
line="\${0##*/} $*"
echo "$line" >>calls
print_file() { while IFS= read -r text; do printf '%s\\n' "$text"; done <"$1"; }
case "$line" in
*" plan "*) print_file terraform/example/generated-imports.tf >imports ;;
*" apply "*) print_file outputs-after-apply >outputs ;;
*" output -json") print_file outputs; exit ;;
esac
while IFS='|' read -r pattern status output; do
  case "$line" in *"$pattern"*)
    if [ "$status" = 0 ]; then printf '%s\\n' "$output"; else printf '%s\\n' "$output" >&2; fi
    exit "$status" ;;
  esac
done <responses
`;

const WORKER = "rootlast-worker@acme.iam.gserviceaccount.com";
const DEPLOYMENT = {
  project: "acme",
  region: "europe-west4",
  policy: { service_accounts: [WORKER] },
};
const OUTPUTS = {
  deployment: { value: DEPLOYMENT },
  output_uri: { value: "gs://acme-rootlast-datasets" },
  pipeline_account: { value: "projects/acme/serviceAccounts/deploy" },
  pipeline_source: { value: "gs://acme-rootlast-source/builds" },
};
const STATE_BUCKET = { name: "acme-rootlast-state" };
const MUTATING_CALL = /services enable|buckets create|buckets update| apply |builds submit/;

function planCreation(type, key, after) {
  return {
    address: `module.rootlast.${type}.${key}`,
    type,
    change: { actions: ["create"], after },
  };
}

const PLAN = {
  resource_changes: [
    planCreation("google_firestore_database", "this", {
      name: "rootlast",
      deletion_policy: "ABANDON",
    }),
    ...Object.entries({ configs: "ABANDON", datasets: "ABANDON", staging: "DELETE" }).map(
      ([kind, deletion_policy]) =>
        planCreation("google_storage_bucket", `this["${kind}"]`, {
          name: `acme-rootlast-${kind}`,
          deletion_policy,
        }),
    ),
    ...[1, 3].map((max_instance_count) =>
      planCreation("google_cloudfunctions2_function", `this["${max_instance_count}"]`, {
        service_config: [{ available_memory: "4Gi", available_cpu: "2", max_instance_count }],
      }),
    ),
  ],
};

/** Serves testIamPermissions and Cloud Run's quotas on loopback, from the mutable `api`. */
async function startApiServer(api) {
  const server = createServer(async (request, response) => {
    if (request.headers.authorization !== "Bearer token") return void response.writeHead(401).end();
    if (request.url === "/v1/projects/acme:testIamPermissions") {
      const { permissions } = await json(request);
      const granted = permissions.filter((name) => !api.deniedPermissions.includes(name));
      return void response.end(JSON.stringify({ permissions: granted }));
    }
    const value = api.quotas[request.url.split("/quotaInfos/")[1]];
    if (value === undefined) return void response.writeHead(403).end("PERMISSION_DENIED");
    const dimensionsInfos = [
      { applicableLocations: ["asia-east1"], details: { value: "1" } },
      { applicableLocations: ["europe-west4", "us-central1"], details: { value: String(value) } },
    ];
    response.end(JSON.stringify({ dimensionsInfos }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}/`;
}

/** Creates a checkout without node_modules, whose stubs describe a new, empty project. */
async function createCheckout() {
  const directory = createTemporaryDirectory();
  const getPath = (name) => join(directory, name);
  const readFile = (name) => readFileSync(getPath(name), "utf8");
  function writeFile(name, text) {
    mkdirSync(dirname(getPath(name)), { recursive: true });
    writeFileSync(getPath(name), `${text}\n`, { mode: 0o755 });
  }
  for (const name of [
    "package.json",
    "functions/topology.json",
    "scripts",
    "terraform/example/main.tf",
  ]) {
    cpSync(name, getPath(name), { recursive: true });
  }
  for (const name of ["gcloud", "npm", "terraform"]) writeFile(`bin/${name}`, STUB_PROGRAM);
  writeFile("outputs", "{}");
  writeFile("outputs-after-apply", JSON.stringify(OUTPUTS));

  const api = {
    deniedPermissions: [],
    quotas: { MemAllocPerProjectRegion: 40 * 2 ** 30, CpuAllocPerProjectRegion: 20_000 },
  };
  /** Output by command substring. An Error is printed to stderr, with exit code 1. */
  const responses = {
    api_endpoint_overrides: await startApiServer(api),
    "print-access-token": "token",
    "terraform version": { terraform_version: "1.17.2" },
    "billing projects describe": { billingEnabled: true },
    "gcloud projects describe": {},
    "services list": [{ config: { name: "storage.googleapis.com" } }],
    "buckets list": [],
    "databases list": [],
    "batches list": [],
    "regions describe": { quotas: [{ metric: "CPUS", limit: 24, usage: 0 }] },
    "project-info describe": { quotas: [{ metric: "NETWORKS", limit: 5, usage: 1 }] },
    "show -json": PLAN,
    " show ": "the plan as text",
  };

  function runScript(script, args, { input = "yes\n", env = {} } = {}) {
    const lines = Object.entries(responses).map(([pattern, output]) =>
      output instanceof Error
        ? `${pattern}|1|${output.message}`
        : `${pattern}|0|${typeof output === "string" ? output : JSON.stringify(output)}`,
    );
    writeFile("responses", lines.join("\n"));
    writeFileSync(getPath("calls"), "");
    const file = JSON.parse(readFile("package.json")).scripts[script].replace("node ", "");
    const options = { cwd: directory, env: { PATH: getPath("bin"), ...env } };
    return new Promise((resolve) => {
      const child = execFile(process.execPath, [file, ...args], options, (_, stdout, stderr) =>
        resolve({ status: child.exitCode, stdout, stderr, calls: readFile("calls") }),
      );
      child.stdin.end(input);
    });
  }
  return { api, responses, getPath, readFile, writeFile, runScript };
}

async function createDeployedCheckout() {
  const checkout = await createCheckout();
  checkout.responses["buckets list"] = [STATE_BUCKET];
  checkout.responses["services list"] = [...topology.apis, "cloudquotas.googleapis.com"].map(
    (name) => ({ config: { name } }),
  );
  checkout.writeFile("outputs", JSON.stringify(OUTPUTS));
  return checkout;
}

describe("npm run deploy", () => {
  test("checks, shows the plan, applies it, stores the deployment file and builds", async () => {
    const { runScript, readFile, getPath } = await createCheckout();
    const { status, stdout, stderr, calls } = await runScript("deploy", ["acme", "europe-west4"]);
    expect(status, stderr).toBe(0);
    expect(stdout).toMatch(
      /ok +terraform.*ok +permissions.*plan enables.*containerfilesystem.*CPUS is 24.*MemAllocPerProjectRegion is 40 GiB; the functions need up to 16.*the plan as text.*Type yes.*Deployed/s,
    );
    expect(calls).toMatch(
      /services enable.*create gs:\/\/acme-rootlast-state .*--location=europe-west4.*bucket=acme-rootlast-state.*--versioning.*npm ci.*run build.* plan .* apply .*builds submit --project=acme --service-account=projects\/acme\/serviceAccounts\/deploy/s,
    );
    expect(readFile("terraform/example/terraform.tfvars")).toContain('region  = "europe-west4"');
    expect(JSON.parse(readFile(".rootlast/deployment.json"))).toEqual(DEPLOYMENT);
    expect(JSON.parse(readFile("deployment.json"))).toEqual(DEPLOYMENT);
    expect(readFile("imports")).toBe("");
    expect(existsSync(getPath("terraform/example/generated-imports.tf"))).toBe(false);
  });

  test("a second run from a new checkout uses the deployed region and creates nothing", async () => {
    const { runScript, readFile } = await createDeployedCheckout();
    const options = { input: "", env: { ROOTLAST_HOME: "state" } };
    const { status, calls } = await runScript("deploy", ["acme", "--yes"], options);
    expect(status).toBe(0);
    expect(calls).not.toMatch(/services enable|buckets create/);
    expect(readFile("terraform/example/terraform.tfvars")).toContain("europe-west4");
    expect(JSON.parse(readFile("state/deployment.json"))).toEqual(DEPLOYMENT);
  });

  test("rejects a region other than the deployed one", async () => {
    const result = await (await createDeployedCheckout()).runScript("deploy", ["acme", "us-east1"]);
    expect(result).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/us-east1.*europe-west4/),
    });
    expect(result.calls).not.toMatch(MUTATING_CALL);
  });

  test("rejects invalid arguments and another deployment's variables before any call", async () => {
    const { runScript, writeFile } = await createCheckout();
    writeFile("terraform/example/terraform.tfvars", 'project = "acme"\nregion  = "europe-west4"');
    for (const args of [["other"], ["acme", "us-east1"], [], ['a"b'], ["acme", "--unknown"]]) {
      expect(await runScript("deploy", args), args.join(" ")).toMatchObject({
        status: 2,
        calls: "",
      });
    }
  });

  test.for([
    ["Install Terraform 1.11", ({ getPath }) => rmSync(getPath("bin/terraform"))],
    ["Install the Google Cloud CLI", ({ getPath }) => rmSync(getPath("bin/gcloud"))],
    [
      "version 1.9.8. Expected 1.11",
      ({ responses }) => (responses["terraform version"] = { terraform_version: "1.9.8" }),
    ],
    [
      "gcloud auth login --update-adc",
      ({ responses }) => (responses["print-access-token"] = new Error("none")),
    ],
    [
      "Check the project ID",
      ({ responses }) => (responses["gcloud projects describe"] = new Error("403")),
    ],
    ["billing: disabled", ({ responses }) => (responses["billing projects describe"] = {})],
    [
      "missing iam.roles.create. Ask for roles/iam.roleAdmin",
      ({ api }) => api.deniedPermissions.push("iam.roles.create"),
    ],
  ])("stops before any change, with the message: %s", async ([message, injectFault]) => {
    const checkout = await createCheckout();
    injectFault(checkout);
    const { status, stdout, calls } = await checkout.runScript("deploy", ["acme"]);
    expect(stdout).toContain(message);
    expect(status).toBe(2);
    expect(calls).not.toMatch(MUTATING_CALL);
  });

  test("names a Compute Engine quota that is too low, and continues with --ignore-checks", async () => {
    const { runScript, responses } = await createCheckout();
    responses["project-info describe"] = {
      quotas: [{ metric: "CPUS_ALL_REGIONS", limit: 8, usage: 0 }],
    };
    const { status, stdout, calls } = await runScript("deploy", ["acme"]);
    expect(stdout).toMatch(/error .*CPUS_ALL_REGIONS is 8.* needs 12/);
    expect(status).toBe(2);
    expect(calls).not.toContain("buckets create");
    expect((await runScript("deploy", ["acme", "--ignore-checks"])).status).toBe(0);
  });

  test("names a Cloud Run quota that is lower than the sum of the planned functions", async () => {
    const { runScript, api } = await createCheckout();
    api.quotas.CpuAllocPerProjectRegion = 7000;
    const { status, stdout, calls } = await runScript("deploy", ["acme"]);
    expect(stdout).toMatch(
      /error .*CpuAllocPerProjectRegion is 7 CPUs; the functions need up to 8/,
    );
    expect(status).toBe(2);
    expect(calls).not.toContain(" apply ");
  });

  test("only warns about a quota that is in use or cannot be read", async () => {
    const { runScript, api, responses } = await createCheckout();
    api.quotas = {};
    responses["regions describe"] = { quotas: [{ metric: "CPUS", limit: 24, usage: 20 }] };
    const { status, stdout } = await runScript("deploy", ["acme"]);
    expect(stdout).toMatch(
      /warning .*CPUS is 24, with 20 in use.*warning Cloud Run.*not checked.*403/s,
    );
    expect(status).toBe(0);
  });

  test.for(["no\n", ""])("applies nothing when the response to the prompt is %j", async (input) => {
    const { status, calls } = await (
      await createCheckout()
    ).runScript("deploy", ["acme"], { input });
    expect(status).toBe(1);
    expect(calls).not.toMatch(/ apply |builds submit/);
  });

  test("submits no build and stores no deployment file when the apply fails", async () => {
    const { runScript, responses, getPath } = await createCheckout();
    responses[" apply "] = new Error("Error 403");
    const { status, stderr, calls } = await runScript("deploy", ["acme"]);
    expect(stderr).toMatch(/Error 403.*run the same command again/s);
    expect(status).toBe(1);
    expect(calls).not.toContain("builds submit");
    expect(existsSync(getPath(".rootlast"))).toBe(false);
  });

  test("imports the bucket and the database that a teardown retained", async () => {
    const { runScript, responses, readFile } = await createCheckout();
    responses["buckets list"] = [
      STATE_BUCKET,
      { name: "acme-rootlast-datasets" },
      { name: "acme-rootlast-staging" },
    ];
    responses["databases list"] = [{ name: "projects/acme/databases/rootlast" }];
    expect((await runScript("deploy", ["acme"])).status).toBe(0);
    expect(readFile("imports").match(/(to|id) = .*/g)).toEqual([
      "to = module.rootlast.google_firestore_database.this",
      'id = "projects/acme/databases/rootlast"',
      'to = module.rootlast.google_storage_bucket.this["datasets"]',
      'id = "acme/acme-rootlast-datasets"',
    ]);
  });

  test("docs/deploy.md lists every role that the permission check names", () => {
    const docs = readFileSync("docs/deploy.md", "utf8");
    expect(Object.keys(DEPLOYER_ROLES).filter((role) => !docs.includes(role))).toEqual([]);
  });
});

describe("npm run teardown", () => {
  const createBatch = (name, serviceAccount) => ({
    name,
    environmentConfig: { executionConfig: { serviceAccount } },
  });

  test("applies a destroy plan, removes only its own deployment file, and can run again", async () => {
    const { runScript, writeFile, getPath } = await createDeployedCheckout();
    writeFile("outputs-after-apply", "{}");
    writeFile(".rootlast/deployment.json", JSON.stringify(DEPLOYMENT));
    writeFile("deployment.json", JSON.stringify({ project: "other" }));
    const { status, stdout, calls } = await runScript("teardown", ["acme"]);
    expect(status).toBe(0);
    expect(stdout).toMatch(/the plan as text.*keeps the datasets.*Type yes/s);
    expect(calls).toMatch(/ plan .*-destroy\n.* apply /s);
    expect(calls).not.toMatch(/gcloud .*(delete| rm )/);
    expect(existsSync(getPath(".rootlast/deployment.json"))).toBe(false);
    expect(existsSync(getPath("deployment.json"))).toBe(true);
    expect((await runScript("teardown", ["acme"])).status).toBe(0);
  });

  test("stops while a batch of this deployment is active", async () => {
    const { runScript, responses } = await createDeployedCheckout();
    responses["batches list"] = [createBatch("batch-a", WORKER), createBatch("batch-b", "other")];
    const { status, stdout, calls } = await runScript("teardown", ["acme"]);
    expect(stdout).toContain("batch-a");
    expect(stdout).not.toContain("batch-b");
    expect(status).toBe(2);
    expect(calls).not.toMatch(MUTATING_CALL);
  });

  test("changes nothing without confirmation, or without a deployment", async () => {
    const declined = await (
      await createDeployedCheckout()
    ).runScript("teardown", ["acme"], { input: "no\n" });
    const absent = await (await createCheckout()).runScript("teardown", ["acme"]);
    expect([declined.status, absent.status]).toEqual([1, 0]);
    expect(declined.calls + absent.calls).not.toMatch(MUTATING_CALL);
  });
});
