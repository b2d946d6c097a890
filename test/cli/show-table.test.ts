import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, it } from "vitest";
import { Project } from "./project.ts";

const SCRIPT = join(import.meta.dirname, "../../bin/rootlast.js");

function pasteCommand(project: Project, command: string, input = "") {
  const options = { cwd: project.directory, env: project.env, encoding: "utf8", input } as const;
  return execFileSync("sh", ["-c", command], { ...options, stdio: "pipe" });
}

function getField(output: string, name: string) {
  return new RegExp(`^${name} +(.*)$`, "m").exec(output)![1]!;
}

function removeRootlastFromPath({ env }: Project) {
  const directories = env.PATH!.split(delimiter);
  env.PATH = directories.filter((entry) => !/(test\/|\/\.)bin$/.test(entry)).join(delimiter);
}

it.each(["files", "delta"])("each offered line opens a new %s table", async (backend) => {
  const project = new Project();
  removeRootlastFromPath(project);
  const directory = `it's "my" rootlast run`;
  const { stdout } = await project.expectExit(0, "init", "table", directory);
  const config = project.read(`${directory}/config.yaml`);
  project.write(
    `${directory}/config.yaml`,
    config.replace("backend: files", `backend: ${backend}`),
  );

  const runOutput = pasteCommand(project, /Run it with: (.*)/.exec(stdout)![1]!);
  const showCommand = getField(runOutput, "Inspect");
  const output = pasteCommand(project, showCommand);
  expect(getField(output, "Records")).toBe("10,000");
  expect(output).toMatch(/order_id +int64 +0 +0 +9999 +█{10}\n/);
  expect(output).toMatch(/quantity +int16 +0 +1 /);
  const rows = pasteCommand(project, getField(output, "Shell"), getField(output, "Python"));
  expect(rows).toMatch(/shape: \(5, 6\).*order_id/s);

  const summary = JSON.parse(pasteCommand(project, `${showCommand} --json --count 2`));
  expect(summary).toMatchObject({ format: backend, record_count: 10_000, file_count: 4 });
  expect(summary.table.rows.map(([orderId]: string[]) => orderId)).toEqual(["0", "1"]);
  expect(summary.table.sampled_row_count).toBe(10_000);
});

it("escapes cell values, and never rewrites them as commands", async () => {
  const project = new Project({ storage: { backend: "files", path: "./dataset" } });
  removeRootlastFromPath(project);
  const row = String.raw`{"a\x1b[2J": "\nRun\u202e", "b": "${"`rootlast list`"}", "c": "null", "d": None}`;
  project.write("generator.py", `def generate(settings, index, rng):\n    return ${row}\n`);
  await project.expectExit(0, "run", "config.yaml");
  const { stdout } = await project.expectExit(0, "show", "dataset");
  expect(stdout).toMatch(
    /^First +a\\u001b\[2J +b +c +d\n +\\nRun\\u202e +`rootlast list` +"null" +null$/m,
  );
});

it.each([
  ["files that are not Parquet", "data/00000000-1-part.csv", 0, /^First +data\S+csv +3 B$/m],
  ["a corrupt Parquet file", "data/00000000-1-part.parquet", 1, /Could not read .*part.parquet/],
  ["a path outside the dataset", "../other.parquet", 2, /No dataset can be read/],
])("handles a root that lists %s", async (_name, path, exitCode, expected) => {
  const project = new Project();
  const counts = { version: 1, record_count: 1, shard_count: 1 };
  const files = [{ path, size: 3, crc32c: 0 }];
  project.write(
    "dataset/root.json",
    JSON.stringify({ format: "rootlast.files", ...counts, files }),
  );
  project.write(`dataset/${path}`, "1,2");
  expect((await project.expectExit(exitCode, "show", "dataset")).output).toMatch(expected);
});

it("offers the next steps of a failed run through npx, and leaves the user's text alone", async () => {
  const runId = "x: rootlast run";
  const project = new Project({
    storage: { backend: "files", path: "./dataset" },
    run: { run_id: runId, num_samples: 1 },
  });
  removeRootlastFromPath(project);
  mkdirSync(project.path("node_modules/.bin"), { recursive: true });
  symlinkSync(SCRIPT, project.path("node_modules/.bin/rootlast"));
  const header = "def generate(settings, index, rng):\n";
  project.write("generator.py", `${header}    raise ValueError("try: rootlast list")\n`);
  const { stderr } = await project.expectExit(1, "run", "config.yaml");
  expect(stderr).toContain("ValueError: try: rootlast list");

  const [replay, resume, resumeWithNewCode] = stderr.match(/npx rootlast .*/g)!;
  const options = { cwd: project.directory, env: project.env, encoding: "utf8" } as const;
  expect(spawnSync("sh", ["-c", replay], options).stderr).toContain("ValueError");
  expect(resume).toBe(`npx rootlast resume '${runId}'`);
  project.write("generator.py", `${header}    return {"id": index}\n`);
  expect(pasteCommand(project, resumeWithNewCode!)).toContain(`Published ${runId}`);
  expect((await project.expectExit(2, "status", "other")).stderr).toContain("`npx rootlast list`");
});
