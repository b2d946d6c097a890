import { renameSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { Project } from "./project.ts";

const SPLITS = { train: 5, test: 2 };

function createProject(sections = {}, splits: object = SPLITS) {
  return new Project({ run: { num_samples: undefined, splits }, ...sections });
}

function readHashes(project: Project, dataset: string): string[] {
  const { records } = project.callLibrary("read_records", project.path(dataset));
  return records.map(({ sha256 }: { sha256: string }) => sha256);
}

async function runJson(project: Project, ...args: string[]) {
  return JSON.parse((await project.expectExit(0, ...args, "--json")).stdout);
}

function getMemberStates({ members }: { members: { run_id: string; state: string }[] }) {
  return Object.fromEntries(members.map(({ run_id, state }) => [run_id, state]));
}

describe("run.splits", () => {
  it("publishes independent splits, and growing one changes no sample", async () => {
    const project = createProject();
    expect((await project.expectExit(0, "run")).stdout).toContain(project.path("dataset/test"));
    const [train, test] = [
      readHashes(project, "dataset/train"),
      readHashes(project, "dataset/test"),
    ];
    expect(new Set([...train, ...test]).size).toBe(7);
    expect(await project.getStatus()).toMatchObject({ state: "published", work: { done: 4 } });
    await project.expectExit(0, "run");
    expect(project.listStartedIndices()).toHaveLength(7);

    const grow = ["run", "--set", "run.splits.train=6"];
    expect((await project.expectExit(2, ...grow)).stderr).toContain("this is 5, not 6");
    await project.expectExit(0, ...grow, "--fresh", "--set", "run.splits.extra=1");
    expect(readHashes(project, "dataset/train").slice(0, -1)).toEqual(train);
    expect(readHashes(project, "dataset/test")).toEqual(test);

    await project.expectExit(0, "gc", "test", "--delete");
    expect(project.listFiles("home/staging")).toEqual([]);
    const single = ["run.run_id=single", "storage.path=single", "run.splits=null"];
    const flags = [...single, "run.split=test", "run.num_samples=2"].map((text) => `--set=${text}`);
    await project.expectExit(0, "run", ...flags);
    expect(readHashes(project, "single")).toEqual(test);
  });

  it("passes `split` to a generator that declares it, also in a preview", async () => {
    const project = createProject({ generator: "./named.py:generate" });
    const source = `from signal_dataset import Axis, Field, Record
def generate(settings, index, rng, split):
    return Record(f"{split}-{index}", {str(split).lower(): Field(rng.random(1), (Axis("n", 1),))})
`;
    project.write("named.py", source);
    const preview = await runJson(project, "run", "--preview", "2");
    expect(Object.keys(preview.fields)).toEqual(["train", "test"]);
    await project.expectExit(0, "run");
    expect(project.callLibrary("read_records", project.path("dataset/test")).records).toMatchObject(
      [{ id: "test-0" }, { id: "test-1" }],
    );
    const withoutSplits = ["--set=run.splits=null", "--set=run.num_samples=1", "--preview=1"];
    const { fields } = await runJson(project, "run", "--set=storage.path=x", ...withoutSplits);
    expect(Object.keys(fields)).toEqual(["none"]);
  });

  it("fails, logs and resumes as one run, with new code and in a moved directory", async () => {
    const project = createProject({ retry: { shard_tries: 1 }, annotation: { name: "captions" } });
    project.write("set/config.yaml", project.read("config.yaml"));
    project.write("set/generator.py", project.read("generator.py"));
    project.write("raise-3");
    expect((await project.expectExit(1, "run", "set")).stderr).toContain("rootlast resume test\n");
    expect(getMemberStates(await project.getStatus())).toEqual({
      "test-train": "failed",
      "test-test": "published",
      "test-test-captions": "published",
    });
    expect((await project.expectExit(0, "logs", "test")).stdout).toContain("injected error");
    expect((await project.expectExit(2, "replay", "test", "1")).stderr).toContain("test-train");

    project.remove("raise-3", "started.log");
    project.editGenerator();
    project.write("set/generator.py", project.read("generator.py"));
    renameSync(project.path("set"), project.path("moved"));
    await project.expectExit(2, "resume", "test");
    await project.expectExit(0, "resume", "test", "--new-code");
    expect(project.listStartedIndices()).toEqual([2, 3]);
    await project.expectExit(0, "run", "moved");
    for (const split of Object.keys(SPLITS)) {
      const { annotation_sets } = await runJson(project, "verify", `moved/dataset/${split}`);
      expect(annotation_sets).toEqual(["captions"]);
    }
  });

  it("runs one local split at a time, and is interrupted and cancelled as one run", async () => {
    const project = createProject();
    const first = await project.runUntilBlocked(3, 2);
    expect(getMemberStates(await project.getStatus())).toEqual({
      "test-train": "running",
      "test-test": "queued",
    });
    await project.expectExit(2, "run", "--fresh");
    first.kill();
    await expect.poll(() => project.listRunningWorkers()).toEqual([]);
    expect((await project.getStatus()).progress.interrupted).toBe(true);

    await project.expectExit(0, "cancel", "test");
    await project.expectExit(3, "wait", "test");
    expect(project.exists("dataset/test/root.json")).toBe(false);
    project.remove("hold-3");
    await project.expectExit(0, "resume", "test");
  });

  it("starts no split if one of them conflicts with another run", async () => {
    const project = new Project({ run: { run_id: "other" }, storage: { path: "dataset/test" } });
    await project.expectExit(0, "run");
    project.configure({ run: { num_samples: undefined, splits: SPLITS } });
    expect((await project.expectExit(2, "run")).stderr).toContain('the run "other"');
    expect((await runJson(project, "list")).runs).toHaveLength(1);
    expect(project.exists("dataset/train")).toBe(false);
  });

  it.each([
    ["run.splits={../x: 1}", "lowercase letters"],
    ["run.splits={Train: 1}", "lowercase letters"],
    ["run.splits={train: null, test: null}", "has 0 splits"],
    ["run.splits=[train]", "must be a block"],
    ["run.splits.test=0", "at least 1"],
    ["run.num_samples=3", "cannot be combined"],
  ])("rejects %s", async (assignment, message) => {
    const { stderr } = await createProject().expectExit(2, "validate", "--set", assignment);
    expect(stderr).toContain(message);
  });
});

describe("--set", () => {
  it("passes exact YAML values, and repeats them in suggested commands", async () => {
    const project = new Project({ retry: { shard_tries: 1 } });
    const assignments = ["big=18446744073709551617", "a.gain=3.0", "a.tags=[x, '1', 007]"];
    const flags = assignments.flatMap((text) => ["--set", text]);
    expect((await runJson(project, "plan", "--set", "run.num_samples=1e3")).run.work_count).toBe(
      500,
    );
    project.write("raise-3");
    await project.expectExit(1, "run", ...flags);
    expect((await project.getStatus()).spec.task.generator.settings).toBe(
      '{"a":{"gain":3.0,"tags":["x","1","007"]},"big":18446744073709551617}',
    );

    project.remove("raise-3", "home/local.sqlite");
    project.editGenerator();
    const { stderr } = await project.expectExit(2, "run", ...flags);
    const [, command] = /`rootlast (resume .*?)`/.exec(stderr)!;
    const { code, output } = await project.start([], `set -- "$@" ${command}`).exited;
    expect(code, output).toBe(0);
  });

  it.each(["seed", "=1", "a..b=1", "a[0]=1", "a=", "a=[1", "a=.inf"])(
    "rejects %s",
    async (text) => {
      const { stderr } = await new Project().expectExit(2, "validate", "--set", text);
      expect(stderr).toContain("--set");
    },
  );
});

it("the status of a group has the reuse of each split", async () => {
  const project = createProject({}, { train: 1 });
  await project.expectExit(0, "run");
  const overrides = ["run.run_id=copy", "storage.path=./copy", "run.reuse_from=./dataset"];
  await project.expectExit(0, "run", ...overrides.map((override) => `--set=${override}`));
  const { stdout } = await project.expectExit(0, "status", "copy");
  expect(stdout).toMatch(/^Reuse +copy-train: 1 shard reused from \S+, 0 computed$/m);
});
