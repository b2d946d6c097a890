import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { Project } from "./project.ts";

const REPOSITORY = join(import.meta.dirname, "../..");

function createProject() {
  const project = new Project();
  project.remove("config.yaml", "generator.py");
  return project;
}

/** Every process of a job has the batch's directory in its environment. */
function listJobProcesses(project: Project) {
  const { stdout } = spawnSync("ps", ["axeww"], { encoding: "utf8", maxBuffer: Infinity });
  return stdout
    .split("\n")
    .filter((line) => line.includes(`SPARK_LOCAL_DIRS=${project.directory}`));
}

/** The example job, except that in batch 1, work ID 2 blocks in a subprocess. */
const BLOCKING_JOB = `import subprocess
import sentences

def run_shard(plan, work_index):
    import sentences
    if plan["batch"] == 1 and work_index == 2:
        subprocess.run(["sh", "-c", 'touch "$TEST_PROJECT/blocked"; sleep 600'], start_new_session=True)
    sentences.run_shard(plan, work_index)

sentences.run_shard = run_shard
sentences.main()`;

it("stops every process of a job when the command is killed, and then publishes the missing shards", async () => {
  const project = createProject();
  fs.cpSync(join(REPOSITORY, "examples/job-with-files"), project.directory, { recursive: true });
  project.write("main.py", BLOCKING_JOB);
  project.write(
    "config.yaml",
    stringify({
      executor: { name: "local", parallelism: 1 },
      job: { pyspark: "./main.py", files: ["*.txt"] },
      storage: { path: "./dataset" },
      run: { run_id: "test", num_samples: 7, shard_size: 2 },
    }),
  );
  const command = project.start(["run", "config.yaml"]);
  await expect.poll(() => project.exists("blocked"), { timeout: 500_000 }).toBe(true);
  await expect.poll(async () => (await project.getStatus()).work.done, { interval: 500 }).toBe(2);
  expect(listJobProcesses(project).join()).toMatch(/SparkSubmit[^]*sleep 600/);
  process.kill(-command.pid, "SIGKILL");
  await expect.poll(() => listJobProcesses(project)).toEqual([]);

  project.write("words.txt", "changed");
  const rejection = await project.expectExit(2, "resume", "test");
  expect(rejection.output).toMatch(/words\.txt[^]*--new-code/);
  await project.expectExit(0, "resume", "test", "--new-code");
  expect(await project.getStatus()).toMatchObject({
    state: "published",
    batches: [{ work_count: 4 }, { work_count: 2 }],
  });
  await project.expectExit(0, "verify", "dataset");
}, 600_000);

it("runs the spark-job template, which writes to the bucket's directory", async () => {
  const project = createProject();
  await project.expectExit(0, "init", "spark-job", "etl");
  await project.expectExit(0, "run", "etl");
  expect((await project.expectExit(0, "logs", "etl")).stdout).toMatch(/DE\| +165/);
  expect(project.listFiles("home/buckets/my-output/revenue").join()).toContain(".parquet");
}, 600_000);

it("stages a job's modules and data, reports its exception, and cancels a job from another command", async () => {
  const project = createProject();
  project.write(
    "config.yaml",
    stringify({ job: { pyspark: "main.py" }, run: { run_id: "test", include: ["data"] } }),
  );
  project.write("main.py", "from lib import checks\nchecks.check()");
  project.write("lib/checks.py", "def check(): raise ValueError(open('data/error.txt').read())");
  project.write("data/error.txt", "row 7 is invalid");
  expect((await project.expectExit(1, "run", "config.yaml")).output).toContain(
    "ValueError: row 7 is invalid",
  );

  project.write("main.py", `import os\nos.system('touch "$TEST_PROJECT/blocked"; sleep 600')`);
  const command = project.start(["resume", "test", "--new-code"]);
  await expect.poll(() => project.exists("blocked")).toBe(true);
  await project.expectExit(0, "cancel", "test");
  expect((await command.exited).code).toBe(3);
  await expect.poll(() => listJobProcesses(project)).toEqual([]);
}, 600_000);

it("names the local path of a gs:// file that is missing", async () => {
  const project = createProject();
  project.write(
    "config.yaml",
    stringify({ job: { pyspark: "gs://code/main.py" }, run: { run_id: "test" } }),
  );
  await project.expectExit(0, "validate", "config.yaml");
  const { output } = await project.expectExit(2, "run", "config.yaml", "--local");
  expect(output).toContain(`${project.path("home/buckets/code/main.py")} does not exist`);
});
