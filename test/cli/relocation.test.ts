import { cpSync, mkdirSync, renameSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { unpackFixture } from "../stored/archives.ts";
import { ALL_IDS, Project } from "./project.ts";

/** The project `a`, with its config and output in `a/set`. Sample 3 fails until `raise-3` is removed. */
async function createFailedRun(sections = {}) {
  const project = new Project({ retry: { shard_tries: 1 }, ...sections });
  mkdirSync(project.path("a/set"), { recursive: true });
  for (const name of ["config.yaml", "generator.py"]) movePath(project, name, `a/set/${name}`);
  project.env.ROOTLAST_HOME = project.path("a/.rootlast");
  project.write("raise-3");
  await project.expectExit(1, "run", "a/set");
  project.remove("raise-3", "started.log");
  return project;
}

function movePath(project: Project, from: string, to: string) {
  renameSync(project.path(from), project.path(to));
}

function readFiles(project: Project, directory: string) {
  return project.listFiles(directory).map((path) => {
    const name = path.slice(project.directory.length);
    return [name, project.read(name)];
  });
}

/** Only the failed shard, samples 2 and 3, was generated again. */
function expectContinued(project: Project, dataset: string) {
  expect(project.listStartedIndices()).toEqual([2, 3]);
  const { records } = project.callLibrary("read_records", project.path(dataset));
  expect(records.map(({ id }: { id: string }) => id)).toEqual(ALL_IDS);
}

describe("a moved run", () => {
  it.each([
    { from: "a", to: "b", home: "b/.rootlast", config: "b/set" },
    { from: "a/set", to: "a/other", home: "a/.rootlast", config: "a/other" },
    { from: "a/.rootlast", to: "state", home: "state", config: "a/set" },
  ])("works with every command after `mv $from $to`", async ({ from, to, home, config }) => {
    const project = await createFailedRun();
    const { run_key } = await project.getStatus();
    movePath(project, from, to);
    project.env.ROOTLAST_HOME = project.path(home);

    expect((await project.expectExit(0, "logs", "test")).stdout).toContain("injected error");
    await project.expectExit(0, "resume", "test");
    expectContinued(project, `${config}/dataset`);
    await project.expectExit(0, "replay", "test", "0");
    await project.expectExit(0, "run", config);
    const root = project.path(`${config}/dataset/root.json`);
    expect(await project.getStatus()).toMatchObject({ state: "published", run_key, root });
    await project.expectExit(0, "gc", "test", "--delete");
    expect(project.listFiles(`${home}/staging`)).toEqual([]);

    await project.expectExit(0, "run", config, "--fresh");
    await project.expectExit(0, "verify", `${config}/dataset`);
    expect(project.listFiles(`${config}/dataset`).join()).not.toContain(
      from === "a/.rootlast" ? "obsolete" : run_key,
    );
    expect(project.exists(from)).toBe(false);
  });

  it("needs the config's path if its directory is not near the old one", async () => {
    const project = await createFailedRun();
    mkdirSync(project.path("x/y"), { recursive: true });
    movePath(project, "a/set", "x/y/set");
    expect((await project.expectExit(2, "resume", "test")).stderr).toContain("resume test CONFIG");
    await project.expectExit(0, "resume", "test", "x/y/set");
    expectContinued(project, "x/y/set/dataset");
    expect(project.exists("a/set")).toBe(false);
  });

  it("is adopted if its database is also lost", async () => {
    const project = await createFailedRun();
    movePath(project, "a", "b");
    project.remove("b/.rootlast/local.sqlite");
    project.env.ROOTLAST_HOME = project.path("b/.rootlast");
    await project.expectExit(0, "resume", "test", "b/set");
    expectContinued(project, "b/set/dataset");
    expect(project.exists("a")).toBe(false);
  });

  it.each([
    ["signal-dataset-interrupted", "radio", ["captions"], ["wait", "radio"]],
    ["signal-dataset-published", "radio-captions", ["captions"], ["run"]],
    ["files-interrupted", "rows", [], ["run"]],
  ])("continues from the stored fixture %s", async (name, runId, annotation_sets, args) => {
    const project = new Project();
    unpackFixture(name, project.directory);
    project.env.ROOTLAST_HOME = undefined;
    await project.expectExit(0, ...args);
    const status = await project.getStatus(runId);
    expect(status).toMatchObject({
      state: "published",
      spec: { output: { uri: project.dataset } },
    });
    const { stdout } = await project.expectExit(0, "verify", "dataset", "--json");
    expect(JSON.parse(stdout)).toMatchObject({ records: 12, annotation_sets });
  });
});

describe("a copy", () => {
  it.each(["with", "without"])("of a project %s its output is independent", async (variant) => {
    const project = await createFailedRun();
    cpSync(project.path("a"), project.path("b"), { recursive: true });
    if (variant === "without") project.remove("b/set/dataset");
    const original = readFiles(project, "a");

    project.env.ROOTLAST_HOME = project.path("b/.rootlast");
    await project.expectExit(0, "resume", "test");
    await project.expectExit(0, "gc", "test", "--delete");
    await project.expectExit(0, "run", "b/set", "--fresh");
    await project.expectExit(0, "verify", "b/set/dataset");
    expect(readFiles(project, "a")).toEqual(original);
  });

  it("of only the state directory cannot write to the original's output", async () => {
    const project = await createFailedRun();
    cpSync(project.path("a/.rootlast"), project.path("state"), { recursive: true });
    const original = readFiles(project, "a");
    project.env.ROOTLAST_HOME = project.path("state");
    const { stderr } = await project.expectExit(2, "resume", "test");
    expect(stderr).toContain(project.path("a/.rootlast"));
    expect(readFiles(project, "a")).toEqual(original);
  });
});

describe("a resubmitted run", () => {
  it.each(["stored", "lost"])("keeps its settings text when its database is %s", async (state) => {
    const project = await createFailedRun({ gain: 3 });
    const edited = project.read("a/set/config.yaml").replace("gain: 3", "gain: 3.0");
    project.write("a/set/config.yaml", edited.replace("shard_tries: 1", "shard_tries: 2"));
    if (state === "lost") project.remove("a/.rootlast/local.sqlite");
    await project.expectExit(0, "resume", "test", "a/set");

    const plans = readFiles(project, "a/.rootlast/staging")
      .filter(([name]) => name!.includes("/plans/"))
      .map(([, text]) => JSON.parse(text!));
    expect(plans.map(({ tries }) => tries)).toEqual([1, 2]);
    expect(plans[1].task).toEqual(plans[0].task);
  });

  it("suggests a command that works after its database is lost and its code is edited", async () => {
    const project = await createFailedRun();
    project.remove("a/.rootlast/local.sqlite");
    project.editGenerator();
    movePath(project, "generator.py", "a/set/generator.py");
    const { stderr } = await project.expectExit(2, "run", "a/set");
    const [, command] = /`rootlast (resume .*?)`/.exec(stderr)!;
    await project.expectExit(0, ...command!.split(" "));
    expectContinued(project, "a/set/dataset");
  });
});
