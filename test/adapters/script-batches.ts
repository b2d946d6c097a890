// Local batches whose program is a shell command, for tests that do not need the worker.
import type { BatchSpec } from "../../shared/schema/batch.ts";

export function createScriptSpec(id: string, script: string): BatchSpec {
  return {
    ref: { id, executor: "local", project: null, region: null },
    requestId: id,
    runKey: "a-run",
    executor: { name: "local", parallelism: 1 },
    labels: {},
    code: {
      hash: "",
      image: null,
      files: [],
      sources: {},
      worker_version: null,
      worker_build: null,
    },
    program: {
      kind: "pyspark",
      main: script,
      args: [],
      jars: [],
      files: [],
      py_files: [],
      archives: [],
    },
    plan: null,
  };
}

export async function getScriptProgram({ program }: BatchSpec) {
  return { command: "sh", args: ["-c", program.main] };
}
