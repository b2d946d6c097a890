import { execFileSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { ALL_IDS, Project } from "./project.ts";

it("fails with the traceback and index, replays, and records the new code on resume", async () => {
  const project = new Project();
  project.write("raise-3");
  const { output } = await project.expectExit(1, "run", "config.yaml");
  expect(output).toMatch(/Traceback[^]*generator\.py", line \d+, in generate[^]*injected error/);
  expect(output).toContain("sample 3");
  expect(output).toContain("rootlast replay test 00000001");
  expect(project.listStartedIndices()).toEqual([0, 1, 2, 2, 2, 3, 3, 3, 4, 5, 6]);
  expect(await project.getStatus()).toMatchObject({
    work: { total: 4, done: 3, failed: 1 },
    root: null,
  });

  const stored = [project.hashDataset(), project.listReceipts()];
  project.remove("started.log");
  expect((await project.expectExit(1, "replay", "test", "1", "--index", "3")).output).toContain(
    "injected error",
  );
  expect(project.listStartedIndices()).toEqual([3]);
  project.remove("raise-3");
  project.editGenerator();
  await project.expectExit(0, "replay", "test", "00000001", "--new-code");
  expect([project.hashDataset(), project.listReceipts()]).toEqual(stored);

  expect((await project.expectExit(2, "resume", "test", "config.yaml")).output).toContain(
    "--new-code",
  );
  await project.expectExit(0, "resume", "test", "--new-code");
  expect(project.readRecords().map(({ edition }) => edition)).toEqual([1, 1, 2, 2, 1, 1, 1]);
  const { codes } = project.readProvenance();
  expect(codes).toMatchObject([{ work_ids: "0, 2-3" }, { work_ids: "1" }]);
  expect(codes[0].code_sha256).not.toBe(codes[1].code_sha256);
});

it("lets the other shards finish when one hangs and one kills its process", async () => {
  const project = new Project({ retry: { shard_tries: 1, shard_timeout: "3s" } });
  project.write("hold-0");
  project.write("kill-3");
  await project.expectExit(1, "run", "config.yaml");
  expect(await project.getStatus()).toMatchObject({
    work: { done: 2, failed: 2 },
    failures: [
      { work_id: "00000000", kind: "timeout", index: 0 },
      { work_id: "00000001", index: 3, message: expect.stringContaining("signal 9") },
    ],
  });
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);
});

it("stops early, and starts no other batch, when the first shards all fail with the same error", async () => {
  const project = new Project({ run: { num_samples: 100_000, shard_size: 1 } });
  project.write("raise-all");
  expect((await project.expectExit(1, "run", "config.yaml")).output).toContain(
    "all failed with the same error",
  );
  expect((await project.getStatus()).batches).toHaveLength(1);
  expect(project.listStartedIndices()).not.toContain(99_999);
});

function corruptLargeShard(project: Project) {
  const shard = project
    .listFiles("dataset/objects/data")
    .find((path) => statSync(path).size > 2e6)!;
  execFileSync("touch", ["-r", shard, project.path("timestamps")]);
  writeFileSync(shard, "corrupt", { flag: "r+" });
  execFileSync("touch", ["-r", project.path("timestamps"), shard]);
}

it("regenerates a large committed shard that is corrupted with its mtime preserved", async () => {
  const project = new Project();
  project.write("large-0");
  const command = await project.runUntilBlocked(6, 3);
  await expect.poll(async () => (await project.getStatus()).work.done).toBe(3);
  corruptLargeShard(project);

  project.remove("hold-6");
  expect((await command.exited).code).toBe(0);
  expect(project.listStartedIndices()).toEqual([0, 0, 1, 1, 2, 3, 4, 5, 6]);
  await project.expectExit(0, "verify", "dataset");
});

it("regenerates a large shard that is corrupted during a resume", async () => {
  const project = new Project();
  project.write("large-0");
  const first = await project.runUntilBlocked(6, 3);
  first.kill();
  await first.exited;
  const second = project.start(["run", "config.yaml"]);
  await expect.poll(() => project.listStartedIndices()).toEqual([0, 1, 2, 3, 4, 5, 6, 6]);
  corruptLargeShard(project);

  project.remove("hold-6");
  expect((await second.exited).code).toBe(0);
  expect(project.listStartedIndices()).toEqual([0, 0, 1, 1, 2, 3, 4, 5, 6, 6]);
  await project.expectExit(0, "verify", "dataset");
});

it("reports an exceeded file size limit, and keeps the finished shards", async () => {
  const project = new Project();
  project.write("large-3");
  const { code, output } = await project.start(["run", "config.yaml"], "ulimit -f 2000").exited;
  expect(code, output).toBe(1);
  expect(output).toContain("File too large");

  project.remove("started.log");
  await project.expectExit(0, "resume", "test");
  expect(project.listStartedIndices().filter((index) => index < 2)).toEqual([]);
  expect(project.readRecords().map(({ id }) => id)).toEqual(ALL_IDS);
});

it("reports an output path that cannot be written", async () => {
  const project = new Project({ storage: { path: "./generator.py/dataset" } });
  const { stderr } = await project.expectExit(2, "run", "config.yaml");
  expect(stderr).toMatch(/generator\.py\/dataset.*is a file/);
});
