import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { installUv } from "../../shared/adapters/python/uv.ts";
import { Project } from "./project.ts";
import { buildWheel, INDEX_PASSWORD, startPrivateIndex } from "./wheels.ts";

/** Its generator records the `EDITION` of private_library. */
function createProject(sections = {}, header = "") {
  const project = new Project(sections);
  const source = project.read("generator.py");
  project.write(
    "generator.py",
    header + source.replace("EDITION = 1", "from private_library import EDITION"),
  );
  return project;
}

function writeWheel(project: Project, version: string, edition: number) {
  const { name, bytes } = buildWheel(version, edition);
  project.write(`wheels/${name}`, bytes);
}

const listEditions = (project: Project) => [
  ...new Set(project.readRecords().map(({ edition }) => edition)),
];

async function interruptRun(project: Project) {
  const command = await project.runUntilBlocked(4, 3);
  command.kill();
  await command.exited;
  project.remove("hold-4");
}

it("keeps the locked versions after a newer one is published, and stores no credentials", async () => {
  const index = await startPrivateIndex();
  index.publish("1.0", 1);
  const project = createProject({ requirements: "./requirements.txt" });
  project.env.ROOTLAST_CACHE = project.path("cache");
  project.write("requirements.txt", "\uFEFF-r lists/base.txt\r\n-c constraints.txt # caps\r\n");
  project.write("lists/base.txt", `--index-url ${index.url}\r\nprivate-library \\\r\n  >=1\r\n`);
  project.write("constraints.txt", "private-library>=5\n");
  const unsatisfiable = await project.expectExit(2, "validate", "config.yaml");
  expect(unsatisfiable.stderr).toContain("private-library>=5");
  expect(unsatisfiable.output).not.toContain(INDEX_PASSWORD);

  project.write("constraints.txt", "private-library<3\n");
  await project.expectExit(0, "validate", "config.yaml");
  await interruptRun(project);
  index.publish("2.0", 2);
  project.remove("cache/locks");
  await project.expectExit(0, "resume", "test");
  expect(listEditions(project)).toEqual([1]);
  expect(project.readProvenance().lock.packages).toMatchObject({
    "private-library": "1.0",
    "signal-dataset": "0.4.0",
  });
  await project.expectExit(0, "replay", "test", "0");

  const storedFiles = ["home", "dataset", "cache"].flatMap((name) => project.listFiles(name));
  expect(storedFiles.filter((path) => readFileSync(path).includes(INDEX_PASSWORD))).toEqual([]);

  project.env.UV_OFFLINE = "1";
  project.env.UV_NO_CACHE = "1";
  expect((await project.expectExit(0, "run", "config.yaml")).stderr).not.toContain("Preparing");
}, 180_000);

it.each([
  ["requirements.txt", "--index-url URL\nprivate-library\n"],
  [
    "pyproject.toml",
    `[project]\nname = "study"\nversion = "1"\ndependencies = ["private-library"]\n` +
      `[[tool.uv.index]]\nurl = "URL"\ndefault = true\n`,
  ],
])("never takes a requirement from a default index that %s replaces", async (name, text) => {
  const [privateIndex, defaultIndex] = [await startPrivateIndex(), await startPrivateIndex()];
  defaultIndex.publish("9.0", 9);
  const project = createProject({ requirements: `./${name}` });
  project.env.UV_DEFAULT_INDEX = defaultIndex.url;
  project.write(name, text.replace("URL", privateIndex.url));
  const { stderr } = await project.expectExit(2, "validate", "config.yaml");
  expect(stderr).toMatch(/no versions of private-library|private-library was not found/);
  expect(defaultIndex.requestedPaths).toEqual([]);
  expect(privateIndex.requestedPaths).toContain("/simple/private-library/");
});

it("pins a local wheel by content, and keeps its version when other requirements change", async () => {
  const project = createProject({ requirements: "./requirements.txt" });
  writeWheel(project, "1.0", 1);
  project.write("requirements.txt", "--no-index\n--find-links ./wheels\nprivate-library\n");
  await project.expectExit(0, "validate", "config.yaml");
  await interruptRun(project);

  writeWheel(project, "1.0", 11);
  expect((await project.expectExit(2, "resume", "test")).stderr).toMatch(
    /the requirements[^]*--new-code/,
  );
  writeWheel(project, "2.0", 2);
  project.write("requirements.txt", "--no-index\n--find-links ./wheels\nprivate-library<9\n");
  await project.expectExit(0, "resume", "test", "--new-code");
  expect(listEditions(project)).toEqual([1, 11]);
}, 180_000);

it("installs `-e .` from a wheel, and detects an edit of its code but not of its README", async () => {
  const project = createProject({ requirements: "./requirements.txt" });
  project.write("requirements.txt", "-e .\n");
  project.write(
    "pyproject.toml",
    `[project]\nname = "private-library"\nversion = "1"\ndescription = "A"\nreadme = "README.md"\n` +
      `[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n`,
  );
  project.write("README.md", "First\n");
  project.write("src/private_library/__init__.py", "EDITION = 5\n");
  await project.expectExit(0, "run", "config.yaml");
  expect(listEditions(project)).toEqual([5]);

  project.write("README.md", "Second\n");
  await project.expectExit(0, "run", "config.yaml");
  project.write("src/private_library/__init__.py", "EDITION = 6\n");
  expect((await project.expectExit(2, "run", "config.yaml")).stderr).toContain("the requirements");
}, 180_000);

it("takes the versions of uv.lock, and the newest ones without it", async () => {
  const project = createProject({ requirements: "./pyproject.toml" });
  writeWheel(project, "1.0", 1);
  project.write(
    "pyproject.toml",
    `[project]\nname = "study"\nversion = "1"\nrequires-python = ">=3.11"\n` +
      `dependencies = ["private-library"]\n[tool.uv.sources]\nprivate-library = {index = "wheels"}\n` +
      `[[tool.uv.index]]\nname = "wheels"\nurl = "./wheels"\nformat = "flat"\nexplicit = true\n`,
  );
  execFileSync(await installUv(), ["lock", "--quiet", "--offline"], { cwd: project.directory });
  writeWheel(project, "2.0", 2);
  await project.expectExit(0, "run", "config.yaml");
  expect(listEditions(project)).toEqual([1]);

  project.remove("uv.lock", "home", "dataset");
  await project.expectExit(0, "run", "config.yaml");
  expect(listEditions(project)).toEqual([2]);
}, 180_000);

it("installs the inline metadata of the entry file", async () => {
  const source = `private-library = {path = "wheels/${buildWheel("1.0", 3).name}"}`;
  const project = createProject(
    {},
    `# /// script\n# dependencies = ["private-library"]\n#\n# [tool.uv.sources]\n# ${source}\n# ///\n`,
  );
  writeWheel(project, "1.0", 3);
  await project.expectExit(0, "run", "config.yaml");
  expect(listEditions(project)).toEqual([3]);
  expect(project.readProvenance().lock.packages["private-library"]).toBe("1.0");
}, 180_000);

it.each([
  ["requirements.txt", "-r missing.txt\n", "includes missing.txt, which does not exist"],
  ["requirements.txt", "-e ./missing\n", "./missing does not exist"],
  ["pyproject.toml", "[project\n", "pyproject.toml is invalid: line 1"],
  ["pyproject.toml", '[project]\nrequires-python = "<3.9"\n', "requires-python is <3.9"],
])("rejects %s with %j", async (name, text, cause) => {
  const project = new Project({ requirements: `./${name}` });
  project.write(name, text);
  expect((await project.expectExit(2, "validate", "config.yaml")).stderr).toContain(cause);
});
