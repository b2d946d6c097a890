import { execFileSync } from "node:child_process";
import { stringify } from "yaml";
import { installTableReaders } from "../../scripts/tools/readers.ts";
import { Project } from "./project.ts";

export const TRANSFORM = `
import os, pathlib, traceback

def transform(settings, batch):
    # The repeatability check's calls compute no shard.
    is_check = any(frame.name == "_run_probes" for frame in traceback.extract_stack())
    if not is_check:
        with open(os.path.join(os.environ["TEST_PROJECT"], "calls.log"), "a") as log:
            log.write(f"{batch['id'][0]}\\n")
    return batch
`;

export function readRows(expression: string, project: Project) {
  const script = `import json, pyarrow.parquet as pq
from deltalake import DeltaTable
print(json.dumps(${expression}.sort_by("id").to_pylist()), flush=True)
import os; os._exit(0)`;
  const options = { cwd: project.directory, encoding: "utf8" } as const;
  return JSON.parse(execFileSync(installTableReaders(), ["-W", "ignore", "-c", script], options));
}

export function createTransformProject() {
  const project = new Project();
  project.write("clean.py", TRANSFORM);
  const configureProject = (storage: object, run: object) =>
    project.write(
      "config.yaml",
      stringify({
        transform: { input: "./in", function: "./clean.py:transform" },
        executor: { name: "local", parallelism: 2 },
        storage,
        run,
      }),
    );
  const writeInput = (name: string, row: object) =>
    project.write(`in/${name}.jsonl`, JSON.stringify(row));
  /** Returns the first ID of each batch that was computed. */
  async function runConfig(...options: string[]) {
    project.write("calls.log");
    await project.expectExit(0, "run", "config.yaml", ...options);
    return project
      .read("calls.log")
      .split("\n")
      .filter(Boolean)
      .map(Number)
      .toSorted((a, b) => a - b);
  }
  return { project, configureProject, writeInput, runConfig };
}
