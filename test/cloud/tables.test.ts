// Reads tables with the real libraries, after crashes of local runs and of a deployment's batch.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, it } from "vitest";
import { installDeltaJars, installTableReaders } from "../../scripts/tools/readers.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { Project } from "../cli/project.ts";
import { createRunHelpers, getConfigUri, getDatasetUri } from "./runs.ts";
import { startStack } from "./stack.ts";

const READERS = join(import.meta.dirname, "../readers");
const GENERATOR = readFileSync(join(READERS, "row_generator.py"));
const KILL_HOOK = join(import.meta.dirname, "../cli/kill-after-write.ts");
const ROWS = listIndices(12).map((id) => ({
  id,
  score: id < 8 ? id : id + 0.5,
  created: `2027-01-${String(id + 1).padStart(2, "0")} 17:45:00`,
}));

const stack = await startStack();
const { uploadConfig, waitForBatch, waitForTerminalState, listObjectUris, printLogsOnFailure } =
  createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

async function runScript(python: string, name: string, ...args: string[]) {
  const sparkEnv = { SPARK_LOCAL_IP: "127.0.0.1", SPARK_LOCAL_HOSTNAME: "localhost" };
  const options = { env: { ...process.env, ...sparkEnv }, cwd: stack.directory };
  const { stdout } = await promisify(execFile)(python, [join(READERS, name), ...args], options);
  return JSON.parse(stdout.trim().split("\n").at(-1)!);
}

function createProject(backend: string, num_samples = ROWS.length) {
  const project = new Project();
  project.env.ROOTLAST_PYTHON = stack.python;
  project.write("generator.py", GENERATOR);
  configureProject(project, backend, num_samples);
  return project;
}

function configureProject(project: Project, backend: string, num_samples: number) {
  const storage = { backend, path: "./dataset" };
  project.configure({ storage, run: { num_samples }, directory: project.directory });
}

/** Kills the run in the middle of its batch, and twice in the middle of its publication. */
async function runWithCrashes(project: Project) {
  project.write("hold-5");
  const command = project.start(["run", "config.yaml"]);
  await expect.poll(() => project.exists("blocked-5")).toBe(true);
  process.kill(-command.pid, "SIGKILL");
  await command.exited;
  project.remove("hold-5");
  const killAfterMove = `export NODE_OPTIONS=--import=${KILL_HOOK} KILL_AFTER='write .*/dataset/data/'`;
  for (const expectedFileCount of [1, 2]) {
    const { code, output } = await project.start(["run", "config.yaml"], killAfterMove).exited;
    expect(code, output).toBeNull();
    expect(project.listFiles("dataset/data")).toHaveLength(expectedFileCount);
  }
  await project.expectExit(0, "run", "config.yaml");
  await project.expectExit(0, "verify", "dataset");
}

/** Kills the first batch's driver, and downloads the published dataset into `project`. */
async function runInDeploymentWithCrash(project: Project) {
  const uri = getDatasetUri("table");
  project.write("hold-9");
  await stack.putObject(getConfigUri("row_generator.py"), GENERATOR);
  await uploadConfig("table", {
    generator: "./row_generator.py:generate",
    storage: { backend: "files", path: uri },
    run: { num_samples: ROWS.length },
    directory: project.directory,
  });
  await expect.poll(() => project.exists("blocked-9")).toBe(true);
  await stack.dataproc.killDriver((await waitForBatch("table")).id);
  project.remove("hold-9");
  expect(await waitForTerminalState("table")).toMatchObject({ state: "published" });
  for (const objectUri of await listObjectUris(`${uri}/`)) {
    const content = await stack.context.objects.read(objectUri);
    if (content) project.write(`dataset${objectUri.slice(uri.length)}`, content.bytes);
  }
}

it("every reader gives each row once, with one schema, after crashes", async () => {
  const [local, deployed] = [createProject("files"), createProject("files")];
  const delta = createProject("delta", 10);
  await Promise.all([
    runInDeploymentWithCrash(deployed),
    runWithCrashes(local),
    runWithCrashes(delta),
  ]);
  configureProject(delta, "delta", ROWS.length);
  await delta.expectExit(0, "run", "config.yaml", "--fresh");
  await delta.expectExit(0, "gc", "test", "--delete");

  const python = installTableReaders();
  for (const { dataset } of [local, deployed]) {
    expect(await runScript(python, "read_tables.py", "files", dataset)).toEqual({
      pandas: ROWS,
      pyarrow: ROWS,
      polars: ROWS,
      duckdb: ROWS,
      datasets: ROWS,
    });
  }
  expect(await runScript(python, "read_tables.py", "delta", delta.dataset)).toEqual({
    deltalake: ROWS,
    polars: ROWS,
    filtered: [ROWS[3]],
    first_version: ROWS.slice(0, 10),
    run_ids: ["test", "test"],
  });
  const tables = [
    `parquet:${local.dataset}/data`,
    `parquet:${deployed.dataset}/data`,
    `delta:${delta.dataset}`,
  ];
  expect(
    await runScript(stack.python, "read_with_spark.py", installDeltaJars(), ...tables),
  ).toEqual([ROWS, ROWS, ROWS]);
});
