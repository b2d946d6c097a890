// The tests create their own third-party library, as a wheel or as a site directory.
import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, it, onTestFinished, vi } from "vitest";
import { buildOnce } from "../../shared/adapters/python/cache.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";
import { Project } from "./project.ts";

function writeDistribution(project: Project, directory: string, source: string) {
  const info = `${directory}/private_library-1.0.dist-info`;
  project.write(`${directory}/private_library.py`, source);
  project.write(`${info}/METADATA`, "Metadata-Version: 2.1\nName: private-library\nVersion: 1.0\n");
  project.write(`${info}/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
  project.write(`${info}/RECORD`);
  project.write(
    `${info}/entry_points.txt`,
    "[rootlast.generators]\nmine = private_library:generate\n",
  );
}

it("runs a generator that needs a library from `requirements`, and names it when absent", async () => {
  const project = new Project();
  project.env.ROOTLAST_CACHE = project.path("cache");
  project.write(
    "generator.py",
    project.read("generator.py").replace("EDITION = 1", "from private_library import EDITION"),
  );
  const wheel = project.path("private_library-1.0-py3-none-any.whl");
  writeDistribution(project, "wheel", "EDITION = 77\n");
  const names = ["private_library.py", "private_library-1.0.dist-info"];
  execFileSync(inject("python"), ["-m", "zipfile", "-c", wheel, ...names], {
    cwd: project.path("wheel"),
  });
  project.write("requirements.txt", `${wheel}\n`);

  const projectWithoutRequirements = new Project();
  projectWithoutRequirements.write("generator.py", project.read("generator.py"));
  expect(
    (await projectWithoutRequirements.expectExit(2, "validate", "config.yaml")).stderr,
  ).toMatch(/private_library[^]*requirements/);

  project.configure({ requirements: "./requirements.txt" });
  expect((await project.expectExit(0, "run", "config.yaml")).stderr).toContain("Preparing");
  expect(project.readRecords().map(({ edition }) => edition)).toEqual(Array(7).fill(77));
});

it("uses ROOTLAST_PYTHON, caches its inspection, and detects an edited plugin", async () => {
  const project = new Project({ generator: "mine" });
  writeDistribution(project, "site", project.read("generator.py"));
  project.write(
    "python",
    `#!/bin/sh\ntouch "$TEST_PROJECT/invoked"\nexec '${inject("python")}' "$@"\n`,
  );
  chmodSync(project.path("python"), 0o755);
  Object.assign(project.env, { ROOTLAST_PYTHON: "./python", PYTHONPATH: project.path("site") });
  project.env.ROOTLAST_CACHE = project.path("cache");
  await project.expectExit(0, "run", "config.yaml");
  expect(project.exists("invoked")).toBe(true);
  expect(readdirSync(project.path("cache"))).toEqual(["inspections"]);

  project.remove("invoked");
  await project.expectExit(0, "validate", "config.yaml");
  expect(project.exists("invoked")).toBe(false);

  project.editGenerator();
  project.write("site/private_library.py", project.read("generator.py"));
  expect((await project.expectExit(2, "run", "config.yaml")).stderr).toContain("generators/mine");

  project.write("requirements.txt", "numpy\nprivate-library>=2\n");
  project.configure({ generator: "mine", requirements: "./requirements.txt" });
  expect((await project.expectExit(2, "validate", "config.yaml")).stderr).toContain(
    "which is missing private-library>=2\n",
  );
});

it("names a ROOTLAST_PYTHON that is not Python", async () => {
  const project = new Project();
  project.env.ROOTLAST_PYTHON = "/no/such/python";
  const { code, stderr } = await project.start(["run", "config.yaml"]).exited;
  expect(code).not.toBe(0);
  expect(stderr).toContain("ROOTLAST_PYTHON names /no/such/python");
});

it("builds once under concurrent builders, and rebuilds after a failed build", async () => {
  vi.stubEnv("ROOTLAST_CACHE", createTemporaryDirectory());
  onTestFinished(() => void vi.unstubAllEnvs());
  const buildEntry = (script: string) =>
    buildOnce({
      kind: "test",
      inputs: 1,
      description: "a test",
      remedy: "None.",
      quiet: true,
      build: (_, runStep) => runStep("sh", "-c", script),
    });
  await expect(buildEntry("echo partial >>log; echo failed >&2; kill -9 $$")).rejects.toThrow(
    "a test: failed",
  );
  const directories = await Promise.all([1, 2, 3].map(() => buildEntry("echo complete >>log")));
  expect(new Set(directories).size).toBe(1);
  expect(execFileSync("cat", [join(directories[0]!, "log")], { encoding: "utf8" })).toBe(
    "complete\n",
  );
});

it("builds the worker environment on the Python of .python-version", () => {
  const expectedVersion = readFileSync(".python-version", "utf8").trim();
  const output = execFileSync(inject("python"), ["--version"], { encoding: "utf8" });
  expect(output).toContain(`Python ${expectedVersion}.`);
});

it("reports which Python to install when none is supported and none can be downloaded", async () => {
  const project = new Project();
  Object.assign(project.env, {
    ROOTLAST_CACHE: project.path("cache"),
    UV_PYTHON_PREFERENCE: "only-managed",
    UV_PYTHON_INSTALL_DIR: project.path("pythons"),
    UV_PYTHON_INSTALL_MIRROR: `file://${project.path("empty-mirror")}`,
  });
  const { code, stderr } = await project.start(["run", "config.yaml"]).exited;
  expect(code).not.toBe(0);
  expect(stderr).toContain("uv could not download Python 3.14");
  expect(stderr).toContain("Install Python 3.14 so that python3.14 is on PATH");
  expect(stderr).toContain("brew install python@3.14");
});
