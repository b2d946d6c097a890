// Each archive is a project directory as commit 853e730 left it: the config, the dataset, and the
// state directory with its SQLite database and WAL. Every run has 12 samples in 6 shards. The
// Signal Dataset runs use the narrowband generator, both projections and a caption annotation.
import { execFileSync, spawnSync } from "node:child_process";
import { globSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { withLock } from "../../shared/adapters/local/file-lock.ts";
import { prepareWorkerPython } from "../../shared/adapters/python/environment.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";
import { getOriginalDirectory, unpackFixture } from "./archives.ts";

const ROOTLAST = join(import.meta.dirname, "../../bin/rootlast.js");
const RECEIPTS = ".rootlast/staging/receipts/*/*/*.json";
const python = await prepareWorkerPython({ extras: ["parquet"], requirements: "" });

/** Unpacks a fixture at its original path, locked against other test processes. */
async function withFixture(name: string, callback: (directory: string) => void) {
  const directory = getOriginalDirectory(name);
  mkdirSync(dirname(directory), { recursive: true });
  await withLock(`${directory}.lock`, "a", () => {
    unpackFixture(name, directory);
    callback(directory);
    rmSync(directory, { recursive: true });
  });
}

/** Runs the built CLI, expects exit code 0, and returns its stdout. */
function runCommand(directory: string, ...args: string[]) {
  const env = { ...process.env, ROOTLAST_HOME: undefined, ROOTLAST_DEPLOYMENT: undefined };
  const options = { cwd: directory, env, encoding: "utf8", timeout: 170_000 } as const;
  const { status, stdout, stderr } = spawnSync(process.execPath, [ROOTLAST, ...args], options);
  expect(status, `rootlast ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

function runJsonCommand(directory: string, ...args: string[]) {
  return JSON.parse(runCommand(directory, ...args, "--json"));
}

/** Maps each file that matches `pattern` to its contents. */
function readFiles(directory: string, pattern: string) {
  const paths = globSync(join(directory, pattern)).filter((path) => statSync(path).isFile());
  return Object.fromEntries(paths.map((path) => [path, readFileSync(path, "base64")]));
}

function readDataset(directory: string) {
  const args = ["-P", join(import.meta.dirname, "read_dataset.py"), join(directory, "dataset")];
  return JSON.parse(execFileSync(python.executable, args, { encoding: "utf8" }));
}

/** Replaces floats with matchers: NumPy's SIMD kernels round differently on different CPUs. */
function allowRoundingError(value: unknown) {
  return JSON.parse(JSON.stringify(value), (_key, item) => {
    if (typeof item !== "number" || Number.isInteger(item)) return item;
    return expect.closeTo(item, 4 - Math.log10(Math.max(1, Math.abs(item))));
  });
}

describe.each([
  { backend: "signal-dataset", runId: "radio", annotationSets: ["captions"] },
  { backend: "files", runId: "rows", annotationSets: [] },
])("$backend", ({ backend, runId, annotationSets }) => {
  const VERIFIED = { ok: true, records: 12, annotation_sets: annotationSets, without_checksum: 0 };

  test("a published run opens and verifies, and `run` attaches without changing it", () =>
    withFixture(`${backend}-published`, (directory) => {
      const published = readFiles(directory, "{dataset/**,.rootlast/batches/*/end.json}");
      for (const id of [runId, ...annotationSets.map((name) => `${runId}-${name}`)]) {
        expect(runJsonCommand(directory, "status", id)).toMatchObject({ state: "published" });
      }
      runCommand(directory, "run", "config.yaml");
      runCommand(directory, "show", "dataset");
      expect(runJsonCommand(directory, "verify", "dataset")).toMatchObject(VERIFIED);
      expect(readFiles(directory, "{dataset/**,.rootlast/batches/*/end.json}")).toEqual(published);
    }));

  test("`run --fresh` replaces a published run with the same samples", () =>
    withFixture(`${backend}-published`, (directory) => {
      const expected = readDataset(directory);
      const oldShards = Object.keys(readFiles(directory, "dataset/**/*.{arrayrecord,parquet}"));
      runCommand(directory, "run", "config.yaml", "--fresh");
      expect(readDataset(directory)).toEqual(allowRoundingError(expected));
      const paths = Object.keys(readFiles(directory, "dataset/**"));
      expect(oldShards.filter((path) => paths.includes(path))).toEqual([]);
    }));

  test.each([
    ["run", "config.yaml"],
    ["resume", runId],
  ])("`%s` finishes an interrupted run, and generates only its missing shards", (...args) =>
    withFixture(`${backend}-interrupted`, (directory) => {
      const oldReceipts = readFiles(directory, RECEIPTS);
      expect(Object.keys(oldReceipts).length).toBeGreaterThanOrEqual(2);
      expect(globSync(join(directory, "dataset/root.json"))).toEqual([]);

      runCommand(directory, ...args);
      const status = runJsonCommand(directory, "status", runId);
      expect(status).toMatchObject({ state: "published", batches: [{}, {}] });
      const receipts = readFiles(directory, RECEIPTS.replace("*", status.run_key));
      expect(receipts).toMatchObject(oldReceipts);
      expect(Object.keys(receipts)).toHaveLength(6);
      expect(runJsonCommand(directory, "verify", "dataset")).toMatchObject(VERIFIED);

      const reference = createTemporaryDirectory();
      unpackFixture(`${backend}-published`, reference);
      const expected = readDataset(reference);
      expect(expected).toHaveLength(12);
      expect(readDataset(directory)).toEqual(allowRoundingError(expected));
    }),
  );
});

describe("a run with a requirements file", () => {
  test("resumes without --new-code", () =>
    withFixture("requirements-interrupted", (directory) => {
      expect(runJsonCommand(directory, "resume", "rows")).toMatchObject({ state: "published" });
    }));

  test("attaches to its dataset", () =>
    withFixture("requirements-published", (directory) => {
      const published = readFiles(directory, "dataset/**");
      runCommand(directory, "run", "config.yaml");
      expect(readFiles(directory, "dataset/**")).toEqual(published);
    }));
});
