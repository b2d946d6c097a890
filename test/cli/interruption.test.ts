import { globSync } from "node:fs";
import { expect, it } from "vitest";
import { ALL_IDS, Project } from "./project.ts";

const readRecordIds = (project: Project) => project.readRecords().map(({ id }) => id);

it.each([
  ["Ctrl-C", (pid: number) => process.kill(-pid, "SIGINT")],
  ["kill -9", (pid: number) => process.kill(pid, "SIGKILL")],
])(
  "leaves no root or worker after %s, then generates only missing shards",
  async (_, sendSignal) => {
    const project = new Project();
    const command = await project.runUntilBlocked(3, 3);
    sendSignal(command.pid);
    expect((await command.exited).code).not.toBe(0);
    await expect.poll(() => project.listRunningWorkers()).toEqual([]);
    expect(project.exists("dataset/root.json")).toBe(false);

    project.remove("hold-3", "started.log");
    await project.expectExit(0, "run", "config.yaml");
    expect(project.listStartedIndices()).toEqual([2, 3]);
    expect(readRecordIds(project)).toEqual(ALL_IDS);
  },
);

it("leaves no root or a complete one after SIGKILL at each stage, and then finishes", async () => {
  const project = new Project();
  const stageFiles = [
    "dataset/_rootlast/claim.json",
    "home/batches/*",
    "home/staging/receipts/*/*/*.json",
    "dataset/manifests/*/*.json",
    "dataset/root.json",
  ];
  const hasMatch = (pattern: string) => globSync(pattern, { cwd: project.directory }).length > 0;
  project.env.NODE_OPTIONS = `--import=${new URL("kill-on-file.js", import.meta.url).href}`;
  for (const [index, pattern] of stageFiles.entries()) {
    project.env.TEST_KILL_ON_FILE = pattern;
    const { code, output } = await project.start(["run", "config.yaml"]).exited;
    expect(code, `expected SIGKILL at ${pattern}\n${output}`).toBeNull();
    expect(stageFiles.filter(hasMatch)).toEqual(stageFiles.slice(0, index + 1));
  }
  expect(readRecordIds(project)).toEqual(ALL_IDS);

  delete project.env.NODE_OPTIONS;
  await project.expectExit(0, "run", "config.yaml");
  await project.expectExit(0, "verify", "dataset");
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);
});

it("generates each sample once when two commands run concurrently", async () => {
  const project = new Project();
  await Promise.all([1, 2].map(() => project.expectExit(0, "run", "config.yaml")));
  expect(project.listStartedIndices()).toEqual(ALL_IDS.map(Number));
  expect(readRecordIds(project)).toEqual(ALL_IDS);
});

it("continues the run in a second command when the first is killed", async () => {
  const project = new Project();
  const firstCommand = await project.runUntilBlocked(3, 3);
  project.remove("started.log");
  const secondCommand = project.expectExit(0, "run", "config.yaml");
  firstCommand.kill();
  await expect.poll(() => project.listStartedIndices()).toEqual([2, 3]);
  project.remove("hold-3");
  await secondCommand;
  expect(project.listStartedIndices()).toEqual([2, 3]);
});

it("cancels from another command, stays cancelled, and resumes only missing shards", async () => {
  const project = new Project();
  const command = await project.runUntilBlocked(3, 3);
  await project.expectExit(0, "cancel", "test");
  expect((await command.exited).code).toBe(3);
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);

  project.remove("hold-3", "started.log");
  expect((await project.expectExit(3, "run", "config.yaml")).output).toContain(
    "rootlast resume test",
  );
  expect(project.exists("dataset/root.json")).toBe(false);

  project.configure({ run: { seed: 9 } });
  expect((await project.expectExit(2, "resume", "test", "config.yaml")).output).toMatch(
    /seed.*0.*9/,
  );
  project.configure({ executor: { name: "local", parallelism: 1 } });
  await project.expectExit(0, "resume", "test", "config.yaml");
  expect(project.listStartedIndices()).toEqual([2, 3]);
  expect(readRecordIds(project)).toEqual(ALL_IDS);
});

it("adopts finished shards from storage when the state database is deleted", async () => {
  const project = new Project();
  const deleteDatabase = () =>
    project.remove(...["", "-wal", "-shm"].map((suffix) => `home/local.sqlite${suffix}`));
  const command = await project.runUntilBlocked(3, 3);
  command.kill();
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);
  deleteDatabase();
  project.remove("hold-3", "started.log");
  await project.expectExit(0, "run", "config.yaml");

  const publishedHash = project.hashDataset();
  deleteDatabase();
  await project.expectExit(0, "run", "config.yaml");
  expect(project.listStartedIndices()).toEqual([2, 3]);
  expect(project.hashDataset()).toBe(publishedHash);
});

it("reports a run as failed when its output is deleted, and regenerates it on resume", async () => {
  const project = new Project();
  await project.expectExit(0, "run", "config.yaml");
  const expectedHashes = project.readRecords().map(({ sha256 }) => sha256);
  project.remove("dataset");
  expect(await project.getStatus()).toMatchObject({ state: "failed", root: null });
  await project.expectExit(0, "resume", "test");
  expect(project.readRecords().map(({ sha256 }) => sha256)).toEqual(expectedHashes);
});

it("does not report a dataset as published when its root exists but its shards do not", async () => {
  const project = new Project();
  await project.expectExit(0, "run");
  project.remove("dataset/objects/data");
  for (const command of [["run"], ["resume", "test"]]) {
    const { stdout, stderr } = await project.expectExit(1, ...command);
    expect(stdout).not.toContain("Published");
    expect(stderr).toMatch(/4 files.*objects\/data.* is missing[^]*--fresh/);
  }
  await project.expectExit(0, "run", "--fresh");
  expect(readRecordIds(project)).toEqual(ALL_IDS);
});
