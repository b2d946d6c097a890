import { spawnSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createSqliteStore } from "../../shared/adapters/local/sqlite-store.ts";
import { createTemporaryDirectory } from "./temporary-directory.ts";
import { Project } from "./project.ts";

function runDoctor(directory, pythonScript, env = {}) {
  const path = join(directory, "python");
  writeFileSync(path, `#!/bin/sh\n${pythonScript}\n`, { mode: 0o755 });
  const ROOTLAST_CACHE = join(directory, "cache");
  return spawnSync(process.execPath, [resolve("bin/rootlast.js"), "doctor"], {
    cwd: directory,
    encoding: "utf8",
    env: { ...process.env, ROOTLAST_PYTHON: path, ROOTLAST_CACHE, ...env },
  });
}

test("a valid machine passes, and no file is created", () => {
  const directory = createTemporaryDirectory();
  const { status, stdout } = runDoctor(directory, "", { ROOTLAST_PYTHON: "" });
  expect(status, stdout).toBe(0);
  expect(stdout).toMatch(/^ok +Python +python3 is Python 3\.\d+/m);
  expect(stdout).toMatch(/^ok +disk for runs +[\d.]+ GiB free/m);
  expect(stdout).toContain("Only this machine was checked");
  expect(readdirSync(directory)).toEqual(["python"]);
});

test.each([
  ["exit 1", "does not run as Python 3"],
  ["echo 3.9.2 ready", "the worker needs"],
  ["echo 3.15.1 ready", "the worker needs"],
  ["echo 3.12.1 ''", "no way to install libraries"],
])("a Python that runs `%s` fails the check", (pythonScript, cause) => {
  const { status, stdout } = runDoctor(createTemporaryDirectory(), pythonScript);
  expect(status).toBe(1);
  expect(stdout).toMatch(new RegExp(`^fault +Python .*${cause}.*\n +Fix: `, "m"));
});

test("a state directory that cannot be created fails the check", () => {
  const directory = createTemporaryDirectory();
  const { status, stdout } = runDoctor(directory, "echo 3.12.1 ready", {
    ROOTLAST_HOME: join(directory, "python/home"),
  });
  expect(status).toBe(1);
  expect(stdout).toMatch(/^fault +disk for runs .* is not a writable directory/m);
});

test.each([
  ["local.sqlite", "header", (bytes) => bytes.fill(0xff, 0, 16)],
  ["local.sqlite", "length", (bytes) => bytes.subarray(0, bytes.length / 2)],
  [
    "local.sqlite",
    "document",
    (bytes) => bytes.fill("{", bytes.indexOf('"run_id"'), bytes.indexOf('"run_id"') + 1),
  ],
  ["dataproc.sqlite", "index page", (bytes) => bytes.fill(0xff, bytes.length - 4096)],
])("%s with a corrupt %s fails the check", async (name, _part, corruptBytes) => {
  const directory = createTemporaryDirectory();
  const file = join(directory, name);
  const documents = createSqliteStore(file);
  await documents.commit([{ path: "runs/a", set: { run_id: "a" } }]);
  await documents.close();
  const checkState = () => runDoctor(directory, "echo 3.12.1 ready", { ROOTLAST_HOME: directory });
  expect(checkState().status).toBe(0);
  expect(readdirSync(directory).sort()).toEqual([name, "python"]);

  writeFileSync(file, corruptBytes(readFileSync(file)));
  const { status, stdout } = checkState();
  expect(status).toBe(1);
  expect(stdout).toMatch(new RegExp(`^fault +state database .*${name}.*\n +Fix: `, "m"));
});

test.each([false, true])(
  "after a clean exit the database file alone holds the state (concurrent reader: %s)",
  async (hasReader) => {
    const project = new Project();
    const file = project.path("home/local.sqlite");
    if (hasReader) {
      const reader = createSqliteStore(file);
      onTestFinished(() => reader.close());
      await reader.commit([]);
    }
    await project.expectExit(0, "run", "config.yaml");

    const copy = join(createTemporaryDirectory(), "local.sqlite");
    copyFileSync(file, copy);
    const runs = await createSqliteStore(copy).query({ collection: "runs" });
    expect(runs.map(({ fields }) => fields.state)).toEqual(["published"]);
  },
);
