// A temporary project directory with a config and a generator, tested through the built CLI.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, inject, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { createTemporaryDirectory } from "./temporary-directory.ts";

const ROOTLAST = join(import.meta.dirname, "../../bin/rootlast.js");
const GENERATOR = fs.readFileSync(join(import.meta.dirname, "generator.py"), "utf8");

interface ConfigSections {
  run?: object;
  [section: string]: unknown;
}

function isRunning(pid: number) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout;
  return /^[^Z]/.test(state.trim());
}

export class Project {
  readonly directory = createTemporaryDirectory();
  readonly dataset = this.path("dataset");
  readonly env: NodeJS.ProcessEnv = {
    ...process.env,
    TEST_PROJECT: this.directory,
    ROOTLAST_HOME: this.path("home"),
    ROOTLAST_DEPLOYMENT: undefined,
    ROOTLAST_PYTHON: undefined,
  };

  /** The default config is run `test`: 7 samples from generator.py, with `shard_size: 2`. */
  constructor(sections: ConfigSections = {}) {
    this.write("generator.py", GENERATOR);
    this.configure(sections);
  }

  path(name: string) {
    return join(this.directory, name);
  }

  write(name: string, content: string | Uint8Array = "") {
    fs.mkdirSync(dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
  }

  read(name: string) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  exists(name: string) {
    return fs.existsSync(this.path(name));
  }

  remove(...names: string[]) {
    for (const name of names) fs.rmSync(this.path(name), { recursive: true, force: true });
  }

  configure({ run, ...sections }: ConfigSections) {
    const config = {
      executor: { name: "local", parallelism: 2 },
      storage: { path: "./dataset" },
      run: { run_id: "test", num_samples: 7, shard_size: 2, ...run },
      generator: "./generator.py:generate",
      ...sections,
    };
    this.write("config.yaml", stringify(config));
  }

  editGenerator() {
    this.write("generator.py", GENERATOR.replace("EDITION = 1", "EDITION = 2"));
  }

  /** Spawns the CLI in a new process group, as a shell does. The `shellPrefix` command runs first. */
  start(args: string[], shellPrefix = "true") {
    const argv = [`${shellPrefix} && exec "$@"`, "sh", process.execPath, ROOTLAST, ...args];
    const child = spawn("sh", ["-c", ...argv], {
      cwd: this.directory,
      env: this.env,
      detached: true,
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const exited = Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)]).then(
      ([, stdout, stderr]) => ({ code: child.exitCode, stdout, stderr, output: stdout + stderr }),
    );
    return { pid: child.pid!, exited, kill: () => child.kill("SIGKILL") };
  }

  /** Runs the CLI, and asserts that it exits with `code` and prints no stack trace. */
  async expectExit(code: number, ...args: string[]) {
    const result = await this.start(args).exited;
    expect(result.code, result.output).toBe(code);
    expect(result.stderr).not.toMatch(/^\s+at .*:\d+:\d+\)?$/m);
    return result;
  }

  async getStatus(runId = "test") {
    return JSON.parse((await this.start(["status", runId, "--json"]).exited).stdout);
  }

  /** Starts a run that blocks at sample `index`, and waits for `receiptCount` finished shards. */
  async runUntilBlocked(index: number, receiptCount: number) {
    this.write(`hold-${index}`);
    const command = this.start(["run", "config.yaml"]);
    await expect.poll(() => this.listStartedIndices()).toContain(index);
    await expect.poll(() => this.listReceipts().length).toBe(receiptCount);
    return command;
  }

  #readStartLog() {
    const lines = this.exists("started.log")
      ? this.read("started.log").split("\n").slice(0, -1)
      : [];
    return lines.map((line) => line.split(" ").map(Number));
  }

  /** The sample index of every generator call, sorted, including duplicates. */
  listStartedIndices() {
    return this.#readStartLog()
      .map(([index]) => index!)
      .sort((a, b) => a - b);
  }

  listRunningWorkers() {
    return [...new Set(this.#readStartLog().flatMap(([, ...pids]) => pids))].filter(
      (pid) => pid > 1 && isRunning(pid),
    );
  }

  listFiles(directory: string) {
    if (!this.exists(directory)) return [];
    return fs
      .readdirSync(this.path(directory), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .sort();
  }

  listReceipts() {
    return this.listFiles("home/staging/receipts").filter((path) =>
      /\/\d{8}\/\d+\.json$/.test(path),
    );
  }

  /** The SHA-256 of the paths and contents of all dataset files. */
  hashDataset() {
    const hash = createHash("sha256");
    for (const path of this.listFiles("dataset")) hash.update(path).update(fs.readFileSync(path));
    return hash.digest("hex");
  }

  readProvenance() {
    return JSON.parse(this.read("dataset/root.json")).metadata.rootlast;
  }

  /** Runs a subcommand of library.py, and parses its JSON output. */
  callLibrary(subcommand: string, ...args: (string | number)[]) {
    const argv = [join(import.meta.dirname, "library.py"), subcommand, ...args.map(String)];
    return JSON.parse(execFileSync(inject("python"), argv, { encoding: "utf8" }));
  }

  readRecords(): { id: string; edition: number; peak: number; sha256: string }[] {
    return this.callLibrary("read_records", this.dataset).records;
  }
}

export const ALL_IDS = ["0", "1", "2", "3", "4", "5", "6"];
