import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Creates a directory that is removed after the current test, unless the test fails. */
export function createTemporaryDirectory() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "rootlast-test-")));
  onTestFinished(({ task }) => {
    if (task.result?.state !== "fail") rmSync(directory, { recursive: true, force: true });
  });
  return directory;
}
