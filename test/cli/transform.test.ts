import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { prepareWorkerPython } from "../../shared/adapters/python/environment.ts";
import { Project } from "./project.ts";

const FUNCTIONS = join(import.meta.dirname, "../tasks/transform/functions.py");

function createProject() {
  const project = new Project();
  project.write("functions.py", readFileSync(FUNCTIONS));
  project.write("in/a.csv", "id\n1\n2\n");
  project.write("in/b.csv", "id\n3\n4\n");
  project.write("in/c.jsonl", '{"id": 5}\n');
  return project;
}

/** Writes `<name>.yaml`, whose run and output are both called `name`. */
function configureTransform(project: Project, name: string, backend: string, transform: object) {
  const storage = { path: `./${name}`, backend };
  const executor = { parallelism: 1 };
  project.write(`${name}.yaml`, stringify({ transform, storage, executor, run: { run_id: name } }));
  return `${name}.yaml`;
}

async function readRows(project: Project, directory: string) {
  const { executable } = await prepareWorkerPython({ extras: ["parquet"], requirements: "" });
  const args = [FUNCTIONS, "read", project.path(`${directory}/data`)];
  return JSON.parse(execFileSync(executable, args, { encoding: "utf8" }));
}

it("names the failing rows and a changed file, and resumes with the pinned files", async () => {
  const project = createProject();
  const config = configureTransform(project, "out", "files", {
    input: "./in",
    function: "./functions.py:copy_rows",
    settings: { fail_if_exists: project.path("fail") },
  });
  project.write("fail");
  const message = `In rows 1-2 of ${project.path("in/b.csv")}: ValueError: injected failure`;
  expect((await project.expectExit(1, "run", config)).output).toContain(message);
  expect((await project.expectExit(1, "replay", "out", "1")).output).toContain(message);

  project.remove("fail");
  project.write("in/0.csv", "id\n0\n");
  project.write("in/b.csv", "id\n8\n9\n");
  const { output } = await project.expectExit(1, "resume", "out");
  expect(output).toContain(`${project.path("in/b.csv")}: The file has changed`);

  project.write("in/b.csv", "id\n3\n4\n");
  await project.expectExit(0, "resume", "out");
  expect(await readRows(project, "out")).toEqual([1, 2, 3, 4, 5].map((id) => ({ id })));
  const rejection = await project.expectExit(2, "run", config);
  expect(rejection.output).toMatch(/0.csv is new[^]*run.reuse_from/);
});

it("publishes a result without rows only as a table with declared columns", async () => {
  const project = createProject();
  project.write("empty.csv", "id\n");
  const transform = { input: "./empty.csv", function: "./functions.py:copy_rows" };
  for (const backend of ["files", "delta"]) {
    const config = configureTransform(project, backend, backend, transform);
    expect((await project.expectExit(1, "run", config)).output).toContain("No shard has a row");
  }
  await project.expectExit(0, "run", "delta.yaml", "--set", "storage.schema.id=int64");
});

it("names transform.column_types if two files infer different types", async () => {
  const project = createProject();
  project.write("in/b.csv", "id\n007\n");
  const transform = { input: "./in", function: "./functions.py:copy_rows" };
  const config = configureTransform(project, "out", "files", transform);
  expect((await project.expectExit(1, "run", config)).output).toContain("transform.column_types");
});

it("reads and writes Delta tables and Signal Datasets, some of whose shards are empty", async () => {
  const project = createProject();
  const steps = [
    ["table", "delta", "in", "copy_rows"],
    ["signals", "signal_dataset", "table", "create_records"],
    ["sums", "files", "signals", "sum_records"],
  ] as const;
  for (const [name, backend, input, functionName] of steps) {
    const transform = { input, function: `./functions.py:${functionName}` };
    await project.expectExit(0, "run", configureTransform(project, name, backend, transform));
  }
  expect(project.callLibrary("read_records", project.path("signals")).records).toHaveLength(3);
  expect(await readRows(project, "sums")).toEqual([3, 4, 5].map((id) => ({ id, sum: 4 * id })));
});

it("previews whole files without storing anything", async () => {
  const project = createProject();
  const transform = { input: "./in/*", format: "binary", function: "functions.py:measure_files" };
  const config = configureTransform(project, "out", "delta", transform);
  const { stdout } = await project.expectExit(0, "run", config, "--preview", "2", "--json");
  expect(JSON.parse(stdout)).toMatchObject({
    file_count: 3,
    fields: { path: "string", size: "int64" },
    rows: [
      { path: "'a.csv'", size: "7" },
      { path: "'b.csv'", size: "7" },
    ],
  });
  expect(project.exists("out")).toBe(false);
});
