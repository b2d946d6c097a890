// Runs each page's opening example through the built CLI. example.ts describes the format.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { expect, inject, it, onTestFinished } from "vitest";
import { program } from "../../cli/program.ts";
import packageJson from "../../package.json" with { type: "json" };
import { Project } from "../cli/project.ts";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import { type ExampleCommand, extractExample } from "./example.ts";

const REPOSITORY = join(import.meta.dirname, "../..");
const PAGES = ["README.md", ...fs.globSync("docs/**/*.md", { cwd: REPOSITORY })];
/** These describe the implementation, and have no user task to demonstrate. */
const PAGES_WITHOUT_EXAMPLE = ["docs/architecture.md"];
const CONFIG_COMMANDS = ["run", "generate", "plan", "validate", "build"];
/** The buckets that the examples name. */
const EXAMPLE_BUCKETS = [
  "my-bucket",
  "my-datasets",
  "my-output",
  "my-project-rootlast-datasets",
].map((name) => `gs://${name}`);

function readPage(page: string) {
  return fs.readFileSync(join(REPOSITORY, page), "utf8");
}

/** Checks the command's name and options. If it takes a config, validates that offline. */
async function checkCloudCommand(project: Project, args: string[]) {
  let command = program;
  const remaining = [...args];
  while (command.commands.length > 0) {
    const name = remaining.shift()!;
    command = command.commands.find((child) => [child.name(), ...child.aliases()].includes(name))!;
    expect(command, `unknown command "${name}"`).toBeDefined();
  }
  const { operands, unknown } = command.parseOptions(remaining);
  expect(program.parseOptions(unknown).unknown).toEqual([]);
  if (!CONFIG_COMMANDS.includes(command.name())) return;

  const policy = {
    ...DEPLOYMENT.policy,
    read_prefixes: EXAMPLE_BUCKETS,
    write_prefixes: EXAMPLE_BUCKETS,
  };
  project.write("deployment.json", JSON.stringify({ ...DEPLOYMENT, policy }));
  await project.expectExit(0, "validate", ...operands, "--deployment", "deployment.json");
}

async function checkStatusPage(project: Project, args: string[]) {
  const server = spawn(process.execPath, [join(REPOSITORY, "bin/rootlast.js"), ...args], {
    cwd: project.directory,
    env: project.env,
  });
  onTestFinished(() => void server.kill());
  const [line] = await once(createInterface(server.stdout), "line");
  expect((await fetch(/http:\S+/.exec(line)![0])).status).toBe(200);
}

async function runCommand(project: Project, { line, exitCode, needsGoogleCloud }: ExampleCommand) {
  const [executable, ...args] = line.split(/\s+/);
  const options = { cwd: project.directory, env: project.env };
  if (executable === "npm") {
    // These install, deploy or benchmark, and have their own tests.
    expect(packageJson.scripts).toHaveProperty([args[0] === "run" ? args[1]! : args[0]!]);
  } else if (needsGoogleCloud) {
    if (executable === "rootlast") await checkCloudCommand(project, args);
  } else if (executable === "rootlast") {
    if (args[0] === "ui") await checkStatusPage(project, args);
    else await project.expectExit(exitCode, ...args);
  } else if (executable === "uv") {
    // The worker's environment already has the libraries that `uv run` would download.
    execFileSync(inject("python"), [args.at(-1)!], options);
  } else {
    execFileSync("sh", ["-c", line], options);
  }
}

function listAnchors(markdown: string) {
  return [...markdown.matchAll(/^#+ (.*)/gm)].map(([, heading = ""]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

it.each(PAGES.filter((page) => !PAGES_WITHOUT_EXAMPLE.includes(page)))(
  "%s opens with an example that runs",
  async (page) => {
    const { files, commands } = extractExample(readPage(page));
    expect(
      commands.filter(({ line }) => line.startsWith("rootlast ")),
      "expected a rootlast command above the first ## heading",
    ).not.toEqual([]);

    const project = new Project();
    project.remove("config.yaml", "generator.py");
    fs.cpSync(join(REPOSITORY, "examples"), project.path("examples"), { recursive: true });
    for (const [name, content] of files) project.write(name, content);
    for (const command of commands) await runCommand(project, command);
  },
);

it.each([...PAGES, "CHANGELOG.md"])("%s has no broken link", (page) => {
  for (const [link, path, anchor] of readPage(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    expect(fs.existsSync(join(REPOSITORY, target)), link).toBe(true);
    if (anchor) expect(listAnchors(readPage(target)), link).toContain(anchor);
  }
});
