import { mkdirSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { Project } from "./project.ts";

it("rejects changed settings or code without side effects, unless --fresh is passed", async () => {
  const project = new Project();
  await project.expectExit(0, "run", "config.yaml");
  const before = [project.hashDataset(), await project.getStatus()];
  const expectRejection = async () => (await project.expectExit(2, "run", "config.yaml")).stderr;

  project.configure({ run: { seed: 41 } });
  expect(await expectRejection()).toMatch(/run\.seed.*\b0\b.*\b41\b/);
  project.configure({ run: { run_id: "other", num_samples: 8 } });
  expect(await expectRejection()).toMatch(/run\.num_samples.*\b7\b.*\b8\b/);
  project.configure({ storage: { path: "./other-output" } });
  expect(await expectRejection()).toContain("storage.path");
  project.configure({});
  project.editGenerator();
  expect(await expectRejection()).toMatch(/generator\.py[^]*--fresh/);

  expect([project.hashDataset(), await project.getStatus()]).toEqual(before);
  expect(project.exists("other-output")).toBe(false);

  project.write("dataset/notes.txt", "user file");
  const { stderr } = await project.expectExit(0, "run", "config.yaml", "--fresh");
  expect(stderr).toContain(`made in ${project.dataset}`);
  expect(project.readRecords().map(({ edition }) => edition)).toEqual(Array(7).fill(2));
  expect(project.listFiles("dataset/objects")).toHaveLength(8);
  expect(project.read("dataset/notes.txt")).toBe("user file");
  const nonEmptyDirectories = new Set(project.listFiles("dataset/objects/data").map(dirname));
  expect(readdirSync(project.path("dataset/objects/data"))).toHaveLength(nonEmptyDirectories.size);
});

it("removes the previous run's directories on --fresh, and keeps the user's", async () => {
  const project = new Project({ storage: { backend: "files", path: "./dataset" } });
  project.write("generator.py", "def generate(settings, index, rng): return {'n': index}");
  await project.expectExit(0, "run");
  mkdirSync(project.path("dataset/user-directory"));
  project.write("config.yaml", project.read("config.yaml").replace("samples: 7", "samples: 2"));
  await project.expectExit(0, "run", "--fresh");

  const listEntries = (directory: string) => readdirSync(project.path(directory)).sort();
  const { run_key } = await project.getStatus();
  expect(listEntries("dataset/data")).toEqual([expect.stringMatching(/^00000000-/)]);
  expect(listEntries("dataset")).toEqual(["_rootlast", "data", "root.json", "user-directory"]);
  expect([listEntries("home/staging/runs"), listEntries("home/staging/receipts")]).toEqual([
    [run_key],
    [run_key],
  ]);
});

it("keeps a published dataset when --fresh reuses its run ID for another output", async () => {
  const project = new Project({ generator: "narrowband", annotation: { name: "captions" } });
  await project.expectExit(0, "run", "config.yaml");
  const before = project.hashDataset();
  project.write("config.yaml", project.read("config.yaml").replace("./dataset", "./second"));

  await project.expectExit(0, "run", "config.yaml", "--fresh");
  expect(project.hashDataset()).toBe(before);
  expect((await project.expectExit(0, "verify", "second")).stdout).toContain("1 annotation set");
});

it("derives a distinct run ID from each `init` directory", async () => {
  const project = new Project();
  const runIds = [];
  for (const directory of ["a/set", "./b/set/", "2027", "my set"]) {
    await project.expectExit(0, "init", "narrowband-baseline", directory);
    runIds.push(parse(project.read(`${directory}/config.yaml`)).run.run_id);
  }
  expect(runIds).toEqual(["a-set", "b-set", "2027", "my-set"]);
  await project.expectExit(0, "validate", "2027");
});

it("creates no run in a second state directory when the output is claimed by the first", async () => {
  const project = new Project();
  (await project.runUntilBlocked(3, 3)).kill();
  await expect.poll(() => project.listRunningWorkers()).toEqual([]);
  project.remove("hold-3");

  project.env.ROOTLAST_HOME = project.path("second");
  expect((await project.expectExit(2, "run")).stderr).toContain(project.path("home"));
  expect(JSON.parse((await project.expectExit(0, "list", "--json")).stdout).runs).toEqual([]);
  await project.expectExit(0, "run", "--fresh");
});

it("never modifies an externally published dataset, even with --fresh", async () => {
  const project = new Project();
  project.callLibrary("publish_external_dataset", project.dataset);
  const before = project.hashDataset();
  for (const flags of [[], ["--fresh"]]) {
    expect((await project.expectExit(2, "run", "config.yaml", ...flags)).stderr).toContain(
      project.dataset,
    );
  }
  expect(project.hashDataset()).toBe(before);
});
