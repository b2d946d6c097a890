import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, it } from "vitest";
import { Project } from "./project.ts";

const GENERATOR = readFileSync(join(import.meta.dirname, "../readers/row_generator.py"));
const KILL_HOOK = join(import.meta.dirname, "kill-after-write.ts");

function configureTable(project: Project, storage: object, num_samples = 4) {
  const sections = { storage: { path: "./dataset", ...storage }, run: { num_samples } };
  project.configure({ ...sections, directory: project.directory });
  project.write("generator.py", GENERATOR);
  return project;
}

async function verifyRowCount(project: Project): Promise<number> {
  return JSON.parse((await project.expectExit(0, "verify", "dataset", "--json")).stdout).records;
}

function listDataPaths(project: Project) {
  return project.listFiles("dataset/data").map((path) => relative(project.dataset, path));
}

it.each([
  ["files", "write .*/dataset/root.json", 5],
  ["delta", "write .*/_delta_log/", 7],
])(
  "--fresh on %s keeps a complete dataset when the process is killed",
  async (backend, rootWrite, fileCount) => {
    const project = configureTable(new Project(), { backend });
    await project.expectExit(0, "run", "config.yaml");
    configureTable(project, { backend }, 10);
    const runUntil = async (operation: string, ...options: string[]) => {
      const prefix = `export NODE_OPTIONS=--import=${KILL_HOOK} KILL_AFTER='${operation}'`;
      const { code, output } = await project.start(["run", "config.yaml", ...options], prefix)
        .exited;
      expect(code, output).toBeNull();
    };
    const oldPaths = listDataPaths(project);
    await runUntil("write .*/dataset/(_rootlast/exchange/)?data/", "--fresh");
    if (backend === "files") expect(listDataPaths(project)).toEqual(oldPaths);
    expect(await verifyRowCount(project)).toBe(4);
    await runUntil(rootWrite);
    expect(listDataPaths(project)).toHaveLength(fileCount);
    expect(await verifyRowCount(project)).toBe(10);

    await project.expectExit(0, "run", "config.yaml");
    // A Delta table keeps the two files of its first version.
    expect(listDataPaths(project)).toHaveLength(fileCount);
    await project.expectExit(0, "gc", "test", "--delete");
    expect(listDataPaths(project)).toHaveLength(fileCount);
    expect(project.listFiles("dataset/_rootlast/attempts")).toEqual([]);
    expect(project.listFiles("dataset/_rootlast/exchange")).toEqual([]);
    expect(await verifyRowCount(project)).toBe(10);

    const lastPath = listDataPaths(project).at(-1)!;
    project.remove(`dataset/${lastPath}`);
    expect((await project.expectExit(1, "verify", "dataset")).output).toContain(lastPath);
    configureTable(project, { backend: backend === "files" ? "delta" : "files" });
    const { output } = await project.expectExit(2, "run", "config.yaml", "--fresh");
    expect(output).toContain("cannot replace");
  },
);

it.each([
  ["files", "data/other.parquet", /data\/other.parquet exists/],
  ["delta", `_delta_log/${"0".repeat(20)}.json`, /this run did not publish it/],
])("a %s run is rejected if its output has a foreign %s", async (backend, path, expected) => {
  const project = configureTable(new Project(), { backend });
  project.write(`dataset/${path}`, '{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}\n');
  const datasetHash = project.hashDataset();
  expect((await project.expectExit(2, "run", "config.yaml")).output).toMatch(expected);
  await project.expectExit(2, "run", "config.yaml", "--fresh");
  expect(project.hashDataset()).toBe(datasetHash);
});

it("applies storage.schema, and does not overwrite another writer's commit", async () => {
  const project = configureTable(new Project(), { backend: "delta", schema: { id: "int16" } });
  await project.expectExit(0, "run", "config.yaml");
  const commit = project.read(`dataset/_delta_log/${"0".repeat(20)}.json`);
  expect(commit).toContain(String.raw`\"name\":\"id\",\"type\":\"short\"`);
  configureTable(project, { backend: "delta", schema: { id: "int32" } });
  await project.expectExit(0, "run", "config.yaml");
  const nextCommit = project.read(`dataset/_delta_log/${"1".padStart(20, "0")}.json`);
  expect(nextCommit).toContain(String.raw`\"name\":\"id\",\"type\":\"integer\"`);

  project.write(`dataset/_delta_log/${"2".padStart(20, "0")}.json`, '{"commitInfo":{}}\n');
  const { output } = await project.expectExit(2, "run", "config.yaml", "--fresh");
  expect(output).toContain("Another writer committed");
});

it("validates a generator that imports pyarrow, and names an invalid type", async () => {
  const project = configureTable(new Project(), { backend: "files", schema: { id: "int63" } });
  project.write("generator.py", `import pyarrow\n${GENERATOR.toString()}`);
  const { output } = await project.expectExit(2, "validate", "config.yaml");
  expect(output).toMatch(/storage\.schema\.id: .*int63/);
  expect(output).not.toContain("pyarrow");
});
