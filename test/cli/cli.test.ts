import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, inject, it } from "vitest";
import { program } from "../../cli/program.ts";
import { Project } from "./project.ts";

const REPOSITORY = join(import.meta.dirname, "../..");

function listHelpExamples(command: typeof program) {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help.split("Examples:")[1]?.match(/(?<=^ {2})rootlast .*/gm) ?? [];
}

function readDocsCodeBlock(language: string) {
  const page = fs.readFileSync(join(REPOSITORY, "docs/cli.md"), "utf8");
  return page.split(`\`\`\`${language}\n`)[1]!.split("```")[0]!;
}

async function runJsonCommand(project: Project, code: number, ...args: string[]) {
  return JSON.parse((await project.expectExit(code, ...args, "--json")).stdout);
}

it("has an example in every command's help", () => {
  const commands = program.commands.flatMap((command) => [command, ...command.commands]);
  expect(commands.length).toBeGreaterThan(15);
  for (const command of commands)
    expect(listHelpExamples(command).join(), command.name()).toContain(command.name());
});

it("imports a gcloud command as a valid config", async () => {
  const project = new Project();
  const options = "--project=my-project --region=us-central1 --version=2.3 --batch=etl";
  project.write("submit.sh", `gcloud dataproc batches submit pyspark gs://code/etl.py ${options}`);
  const { stdout } = await project.expectExit(0, "import", "submit.sh");
  expect(stdout).toContain("pyspark: gs://code/etl.py");
  project.write("imported.yaml", stdout);
  await project.expectExit(0, "validate", "imported.yaml");
});

it("runs the examples in the docs and the help", async () => {
  const project = new Project();
  const excludedCommands = ["ui", "doctor", "image", "import"];
  const includedCommands = program.commands.filter(
    (command) => !excludedCommands.includes(command.name()),
  );
  const stdoutByCommand = new Map<string, string>();
  for (const line of new Set([
    ...readDocsCodeBlock("sh").trim().split("\n"),
    ...includedCommands.flatMap(listHelpExamples),
  ])) {
    const [, ...args] = line.split(" ");
    // The run is already published, so `cancel` is rejected.
    stdoutByCommand.set(
      line,
      (await project.expectExit(args[0] === "cancel" ? 2 : 0, ...args)).stdout,
    );
    if (args[0] !== "init") continue;
    const config = project.read("demo/config.yaml");
    const smallConfig = config.replace("num_samples: 1000", "num_samples: 8");
    project.write("demo/config.yaml", smallConfig.replace("shard_size: 100", "shard_size: 4"));
  }

  expect(stdoutByCommand.get("rootlast run demo --preview 5")).toMatch(
    /5 samples.*about .* core-hours/s,
  );
  expect(stdoutByCommand.get("rootlast run demo")).toContain(
    `signal_dataset.open("${project.path("demo/dataset")}")`,
  );
  expect(stdoutByCommand.get("rootlast verify demo/dataset")).toContain("8 records, 2 shards");
  expect(stdoutByCommand.get("rootlast show demo/dataset")).toMatch(
    /complex64\[4096\].*modulation/s,
  );
  expect(stdoutByCommand.get("rootlast list")).toMatch(/demo +published +local +2\/2/);
  expect(project.read("sheet.png").slice(1, 4)).toBe("PNG");

  fs.mkdirSync(project.path("node_modules"));
  fs.symlinkSync(REPOSITORY, project.path("node_modules/rootlast"));
  project.write("snippet.mjs", readDocsCodeBlock("js"));
  const options = { cwd: project.directory, env: project.env, encoding: "utf8" } as const;
  expect(execFileSync(process.execPath, ["snippet.mjs"], options)).toBe(
    `published ${project.path("demo/seed-7/root.json")}\n`,
  );
});

it.each([
  [["stats"], "Did you mean status?"],
  [["run", "--preview", "0"], "Expected an integer"],
  [["run", "nowhere"], "there is no such file"],
  [["run", ".", "--config-dir", "."], "Pass only one"],
  [["status", "nobody"], 'no run "nobody"'],
  [["wait", "test", "--timeout", "soon"], "such as 90s"],
  [["list", "--state", "done"], "published"],
  [["list", "--after", "2"], "not a cursor"],
  [["list", "--deployment", "config.yaml"], "terraform output"],
  [["show", "."], "No dataset"],
  [["init"], "already exists"],
  [["init", "mine"], "init narrowband-baseline mine"],
])("rejects %j on stderr and as JSON, and creates no files", async (args, hint) => {
  const project = new Project();
  const before = project.listFiles(".");
  const { stdout, stderr } = await project.expectExit(2, ...args, "--json");
  expect(stderr).toContain(hint);
  expect(JSON.parse(stdout).error).toMatchObject({ kind: "refused", message: stderr.trim() });
  expect(project.listFiles(".")).toEqual(before);
});

it("reports the file, line, key and fix of a config error, and lists the rejection", async () => {
  const project = new Project({ run: { shard_sise: 2 } });
  const line = project.read("config.yaml").split("\n").indexOf("  shard_sise: 2") + 1;
  const validation = await project.expectExit(2, "validate", "--config-dir", ".");
  expect(validation.stdout).toBe("");
  expect(validation.stderr).toContain(`config.yaml:${line}: run.shard_sise`);
  expect(validation.stderr).toMatch(/Fix: .*shard_size/);

  const { error } = await runJsonCommand(project, 2, "generate");
  expect(error.problems).toMatchObject([{ line, path: "run.shard_sise" }]);
  expect((await project.expectExit(0, "list", "--state", "rejected")).stdout).toContain(
    "shard_sise",
  );
});

it("escapes control characters in a failed run's output, and shell-quotes suggested commands", async () => {
  const runId = "it's $(a) run";
  const project = new Project({ run: { run_id: runId }, retry: { shard_tries: 1 } });
  const controlSequences = String.raw`\x1b[2J\x9b\u202e`;
  const raiseStatement = `print("printed ${controlSequences}"); raise ValueError("${controlSequences}")`;
  project.write(
    "generator.py",
    project.read("generator.py").replace(/raise ValueError.*/, raiseStatement),
  );
  project.write("raise-2");

  const run = await project.expectExit(1, "run");
  const status = await project.expectExit(0, "status", runId);
  const logs = await project.expectExit(0, "logs", runId);
  const jsonResult = await project.expectExit(1, "wait", runId, "--json");
  for (const { output } of [run, status, logs, jsonResult, await project.expectExit(0, "list")]) {
    expect(output).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  }
  expect(JSON.parse(jsonResult.stdout).failures[0].message).toContain("\x1b[2J\x9b\u202e");
  expect(logs.stdout).toMatch(/At sample 2: .*Traceback.*printed \\u001b\[2J/s);
  expect(status.stdout).toMatch(/3\/4 shards\nMissing +1\nFailing +1 /);
  expect(status.stdout.split("\n").length).toBeLessThanOrEqual(24);

  const [, replay] = /Reproduce it with: rootlast (.*)/.exec(status.stdout)!;
  const replayResult = await project.start([], `set -- "$@" ${replay}`).exited;
  expect(replayResult).toMatchObject({ code: 1, stderr: expect.stringContaining("At sample 2") });
  await project.expectExit(2, "replay", runId, "4");
  await project.expectExit(2, "gc", runId);
});

it("leaves the run unaffected when `wait` times out, and follows it to completion", async () => {
  const project = new Project();
  const run = await project.runUntilBlocked(6, 3);
  const { error } = await runJsonCommand(project, 4, "wait", "test", "--timeout", "0.2s");
  expect(error.kind).toBe("timeout");
  expect((await project.expectExit(0, "status", "test")).stdout).toMatch(
    /Speed .* left\nMissing +3\n/,
  );

  project.env.TERM = "xterm";
  project.write("screen");
  const pty = `"${inject("python")}" -c 'import pty, sys; pty.spawn(sys.argv[1:])'`;
  const ttyCommand = project.start(["wait", "test"], `exec >screen && set -- ${pty} "$@"`);
  await expect
    .poll(() => project.read("screen"))
    .toMatch(/█{15}░{5} 75% +3\/4 .* samples\/s .* left/);

  const followers = [project.start(["wait", "test"]), project.start(["status", "test", "--watch"])];
  project.remove("hold-6");
  await ttyCommand.exited;
  for (const { exited } of [run, ...followers]) {
    expect(await exited).toMatchObject({ code: 0, stdout: expect.stringMatching(/published/i) });
  }
  expect((await run.exited).stderr).toMatch(/^test: running, \d\/4 shards/);
  expect((await project.getStatus()).batches).toHaveLength(1);
});

it("collects garbage only with --delete, and verify still detects a flipped bit", async () => {
  const project = new Project();
  await project.expectExit(0, "run");
  // Simulate an unreferenced attempt of work ID 0.
  const [receipt] = project.listReceipts();
  const committedPath = JSON.parse(fs.readFileSync(receipt!, "utf8")).objects[0].path;
  const unreferencedPath = `dataset/${committedPath.replace(/.(?=\.arrayrecord)/, (last: string) => (last === "0" ? "1" : "0"))}`;
  project.write(unreferencedPath, "data");
  project.write("dataset/notes.txt", "user file");

  const garbage = await runJsonCommand(project, 0, "gc", "test");
  expect(garbage.objects).toContainEqual({
    uri: project.path(unreferencedPath),
    size: 4,
    kind: "losing",
  });
  expect(project.exists(unreferencedPath)).toBe(true);
  expect((await project.expectExit(0, "gc", "test", "--delete")).stdout).toContain("Deleted");
  expect([project.exists(unreferencedPath), project.exists("dataset/notes.txt")]).toEqual([
    false,
    true,
  ]);
  expect(project.listReceipts()).toEqual([]);

  fs.cpSync(project.dataset, project.path("copy"), { recursive: true });
  const bytes = fs.readFileSync(project.path(`copy/${committedPath}`));
  bytes[100]! ^= 1;
  project.remove(`copy/${committedPath}`);
  project.write(`copy/${committedPath}`, bytes);
  await project.expectExit(0, "verify", "dataset/root.json");
  expect((await project.expectExit(1, "verify", "copy/")).stdout).toContain(
    `${committedPath} does not match`,
  );
});

it("distinguishes a corrupt root from a missing root", async () => {
  const project = new Project();
  expect((await project.expectExit(1, "verify", "dataset")).stdout).toContain(
    "Fix: Pass the directory",
  );
  project.write("dataset/root.json", "{");
  expect((await project.expectExit(1, "verify", "dataset")).stdout).toContain(
    "Fix: Restore root.json",
  );
});

it("warns in a preview about a nondeterministic generator, and stores nothing", async () => {
  const project = new Project();
  project.write("generator.py", project.read("generator.py").replace("EDITION,", "time.time(),"));
  const { stderr } = await project.expectExit(0, "run", "--preview", "2");
  expect(stderr).toContain("not deterministic");
  expect([project.exists("dataset"), project.exists("home")]).toEqual([false, false]);
});

it("plans a Dataproc run with no credentials, and reports its maximum cost", async () => {
  const dataproc = {
    project: "my-project",
    region: "us-central1",
    staging_uri: "gs://my-staging/rootlast",
    service_account: "worker@my-project.iam.gserviceaccount.com",
  };
  const executor = { name: "dataproc_serverless", dataproc };
  const project = new Project({ executor, storage: { path: "gs://my-output/set" } });
  const plan = await runJsonCommand(project, 0, "plan");
  expect(plan).toMatchObject({
    parent: "projects/my-project/locations/us-central1",
    batch: { runtimeConfig: { version: "2.3" } },
  });
  expect(plan.run.unchecked.join()).toContain("image");
  const { stdout } = await project.expectExit(0, "plan");
  expect(stdout).toContain(plan.batchId);
  expect(stdout).toContain(`$${plan.run.max_cost_usd.toFixed(2)}`);
  expect((await project.expectExit(2, "run", "--fresh")).stderr).toContain("only a local run");
});
