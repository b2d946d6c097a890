import { execFile, execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { installHadolint, installTerraformTools } from "../../scripts/tools/terraform.ts";
import { installSpark } from "../../scripts/tools/cloud.ts";
import { QualifiedImage, getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { serveBuilds } from "../servers/cloud-build.ts";
import { ErrorResponse } from "../servers/google-apis.ts";
import { DEPLOYMENT } from "./deployment.ts";
import { startAdminEnvironment } from "./admin-environment.ts";

const WORKER = join(REPOSITORY, "worker");
const WORKER_IMAGE = `${DEPLOYMENT.image_repository}/worker`;
const { steps: PIPELINE } = parse(readFileSync(join(REPOSITORY, "cloudbuild.yaml"), "utf8"));
let admin, venv, imageVenv, builds;

function expectSuccess(program, args, options = {}) {
  const result = spawnSync(program, args, { cwd: REPOSITORY, encoding: "utf8", ...options });
  expect(result.status, result.stdout + result.stderr).toBe(0);
}

const runImageCommand = (...args) => admin.runCli(["image", ...args]);

async function readImageRecord(name) {
  const stored = await admin.context.objects.read(
    getQualifiedImageUri(DEPLOYMENT.images_uri, name),
  );
  return stored && QualifiedImage.parse(JSON.parse(Buffer.from(stored.bytes).toString()));
}

/** Replaces the Python interpreter of every image with the shell script `script`. */
function stubImagePython(name, script) {
  imageVenv = join(admin.directory, name);
  mkdirSync(join(imageVenv, "bin"), { recursive: true });
  writeFileSync(join(imageVenv, "bin/python"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

function writeConfig(name, requirements) {
  const directory = join(admin.directory, name);
  mkdirSync(directory);
  const config = "storage: {path: out}\nrun: {run_id: a, num_samples: 1, shard_size: 1}\n";
  writeFileSync(
    join(directory, "config.yaml"),
    config + (requirements ? "requirements: libs.txt" : ""),
  );
  writeFileSync(join(directory, "libs.txt"), requirements);
  return directory;
}

const STUB_SCRIPT = `#!/bin/sh
case "$(basename "$0") $1" in
"terraform output") cat "$ROOTLAST_DEPLOYMENT" ;;
"terraform apply") exit "$APPLY" ;;
"docker push") echo "pushed $2" ;;
esac`;

/**
 * Runs the steps of cloudbuild.yaml with the real CLI and stubs for other tools. `APPLY` is
 * Terraform's exit code.
 */
async function runPipeline(BUILD_ID, APPLY) {
  const workspace = join(admin.directory, BUILD_ID);
  mkdirSync(join(workspace, "terraform/example"), { recursive: true });
  mkdirSync(join(workspace, "programs"));
  symlinkSync(join(REPOSITORY, "bin"), join(workspace, "bin"));
  for (const name of ["apt-get", "docker", "npm", "terraform"]) {
    writeFileSync(join(workspace, "programs", name), STUB_SCRIPT, { mode: 0o755 });
  }
  const PATH = `${workspace}/programs:${process.env.PATH}`;
  const env = { ...process.env, PATH, PROJECT_ID: DEPLOYMENT.project, BUILD_ID, APPLY };
  let pushed;
  for (const { script, dir = "" } of PIPELINE) {
    const options = { cwd: join(workspace, dir), env };
    const { stdout } = await promisify(execFile)("bash", ["-c", script], options);
    const tagged = /^pushed (.+)/.exec(stdout)?.[1];
    if (tagged) pushed = admin.pushImage(tagged);
  }
  return pushed;
}

beforeAll(async () => {
  admin = await startAdminEnvironment();
  venv = join(admin.directory, "venv");
  // The Spark environment's Python has the same version as the image's.
  const env = { ...process.env, PATH: `${installSpark().bin}:${process.env.PATH}` };
  execFileSync("sh", [join(WORKER, "image/install.sh"), venv], { env });
  builds = serveBuilds(admin.apis.routes, DEPLOYMENT, {
    directory: admin.directory,
    env: () => ({ IMAGE_VENV: imageVenv, IMAGE_WORKER: WORKER }),
    push: admin.pushImage,
  });
});

beforeEach(() => {
  imageVenv = venv;
});

afterAll(() => admin.close());

describe("the image and its pipeline", () => {
  test("the Dockerfiles and the scripts pass their linters", () => {
    expectSuccess(installHadolint(), ["worker/Dockerfile", "worker/image/requirements.Dockerfile"]);
    const shellcheck = join(installTerraformTools(), "bin/shellcheck");
    expectSuccess(shellcheck, ["worker/image/install.sh", "worker/image/add-requirements.sh"]);
    for (const { script } of PIPELINE) {
      expectSuccess(shellcheck, ["-"], { input: script });
    }
  });

  test("the smoke check passes in a fresh environment, and fails where Spark is installed", () => {
    const smoke = [join(WORKER, "image/smoke.py")];
    expectSuccess(join(venv, "bin/python"), smoke);
    const withSpark = spawnSync(installSpark().python, smoke, { encoding: "utf8" });
    expect(withSpark).toMatchObject({ status: 1, stderr: expect.stringContaining("pyspark") });
  });
});

// These tests run in order: each uses the images that earlier tests pushed.
describe("rootlast image", () => {
  let firstImage;

  test("an empty deployment lists nothing, and rejects a build without a default image", async () => {
    expect((await runImageCommand("list", "--json")).stdout).toMatch(/"images": ?\[\]/);
    const rejected = await runImageCommand("build", writeConfig("early", "tomli-w"));
    expect(rejected).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no default image"),
    });
  });

  test("resolve prints only the digest, for a tag or a full image name", async () => {
    firstImage = admin.pushImage(`${WORKER_IMAGE}:20270101-a`);
    expect((await runImageCommand("resolve", "20270101-a")).stdout).toBe(`${firstImage}\n`);
    const nested = `${DEPLOYMENT.image_repository}/team/own:v1.2`;
    const digest = admin.pushImage(nested);
    const withoutDeployment = await admin.runCli(["image", "resolve", nested], {
      ROOTLAST_DEPLOYMENT: "",
    });
    expect(withoutDeployment.stdout).toBe(`${digest}\n`);
  });

  test.each([
    ["missing", "There is no image"],
    ["a b", "neither a tag nor an image"],
    [WORKER_IMAGE, "neither a tag nor an image"],
    ["example.com/python:3", "neither a tag nor an image"],
  ])("resolve rejects %s", async (name, cause) => {
    expect(await runImageCommand("resolve", name)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });
  });

  test("qualify stores the worker's description, and changes the default only with --default", async () => {
    expect(await runImageCommand("qualify", "20270101-a")).toMatchObject({
      code: 0,
      stdout: `${firstImage}\n`,
    });
    const record = await readImageRecord(firstImage);
    const narrowband = record.description.plugins.find(({ name }) => name === "narrowband");
    expect(narrowband.schema.properties).toHaveProperty("emitter");
    expect(await readImageRecord()).toBeUndefined();
    expect(builds[0].serviceAccount).toContain(DEPLOYMENT.build_service_account);

    expect((await runImageCommand("qualify", firstImage, "--default")).code).toBe(0);
    expect(await readImageRecord()).toEqual(record);
    expect(builds).toHaveLength(1);
  });

  test.each([
    [
      "wrong-checksum",
      `[ "$3" = probe ] && echo '{"sha256":"${"0".repeat(64)}"}' || exec VENV/bin/python "$@"`,
      "is not qualified",
    ],
    [
      "missing-worker",
      "echo No module named rootlast_worker >&2; exit 1",
      "https://console.example/builds/",
    ],
    ["invalid-output", "echo hello", "cannot parse"],
  ])("image %s fails qualification, and the default is unchanged", async (name, script, cause) => {
    stubImagePython(name, script.replace("VENV", venv));
    const digest = admin.pushImage(`${WORKER_IMAGE}:${name}`);
    const result = await runImageCommand("qualify", name, "--default");
    expect(result).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(cause) });
    expect(await readImageRecord(digest)).toBeUndefined();
    expect((await readImageRecord()).image).toBe(firstImage);
  });

  test("build adds a config's requirements, including shell metacharacters, and keeps the default", async () => {
    const result = await runImageCommand(
      "build",
      writeConfig("adds", "# $HOME `id` 'quoted'\r\ntomli-w==1.2.0\r\n"),
    );
    expect(result.code, result.stderr).toBe(0);
    const record = await readImageRecord(result.stdout.trim());
    expect(record.description.packages["tomli-w"]).toBe("1.2.0");
    expect((await readImageRecord()).image).toBe(firstImage);
  });

  test("build rejects a config with no requirements, and fails on unsatisfiable ones", async () => {
    const noRequirements = await runImageCommand("build", writeConfig("none", ""));
    expect(noRequirements).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("requirements"),
    });
    const unsatisfiable = await runImageCommand("build", writeConfig("unmet", "tomli-w==0.0.0.1"));
    expect(unsatisfiable).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("tomli-w==0.0.0.1"),
    });
  });

  test("list shows every page, newest first, with each image's qualification state", async () => {
    const { images } = JSON.parse((await runImageCommand("list", "--json")).stdout);
    expect(images.map(({ qualified }) => qualified)).toEqual([
      true,
      false,
      false,
      false,
      false,
      true,
    ]);
    expect(images.filter((entry) => entry.default)).toMatchObject([
      { image: firstImage, tags: ["20270101-a"] },
    ]);
  });

  test("the pipeline makes its image the default, unless the functions fail to deploy", async () => {
    await expect(runPipeline("failed", "1")).rejects.toThrow("terraform apply");
    expect((await readImageRecord()).image).toBe(firstImage);
    const pushed = await runPipeline("deployed", "0");
    expect((await readImageRecord()).image).toBe(pushed);
  });

  test("a permission error from Cloud Build names the required roles", async () => {
    const { routes } = admin.apis;
    const createBuildRoute = [...routes.keys()].find((key) => key.startsWith("POST cloudbuild"));
    routes.set(createBuildRoute, new ErrorResponse(403, "The caller does not have permission"));
    const result = await runImageCommand("qualify", "wrong-checksum");
    expect(result).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("roles/cloudbuild.builds.editor"),
    });
  });
});
