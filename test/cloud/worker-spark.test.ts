// Runs the worker's pytest suite in the environments of the Dataproc runtimes. `npm test` runs it
// only on the Python of .python-version, and without Spark.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { installRuntimePythons, installSpark } from "../../scripts/tools/cloud.ts";

async function expectPytestToPass(python, ...args) {
  const cwd = join(import.meta.dirname, "../../worker");
  const { error, output } = await new Promise((resolve) =>
    execFile(python, ["-m", "pytest", ...args], { cwd }, (error, stdout, stderr) =>
      resolve({ error, output: stdout + stderr }),
    ),
  );
  expect(error?.code, output).toBeUndefined();
  expect(output).toMatch(/\d+ passed/);
}

test.concurrent("the worker's Spark tests pass under PySpark", () =>
  expectPytestToPass(installSpark().python, "-m", "spark"),
);

test.concurrent.each(["3.11", "3.12"])("the worker's tests pass on Python %s", (version) =>
  expectPytestToPass(installRuntimePythons()[version]),
);
