// The worker is not installed: it is put on the path of an interpreter that has its libraries.
// A new rootlast therefore needs a new environment only when its locks have changed.
import { readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parseEnv } from "node:util";
import { getPackageRoot } from "../local/package-root.ts";
import type { Subprocess } from "../local/subprocess.ts";

export interface WorkerInterpreter {
  readonly executable: string;
  readonly env: NodeJS.ProcessEnv;
}

export function getWorkerPath(...parts: string[]): string {
  return join(getPackageRoot(), "worker", ...parts);
}

/** `extraDirectories` precede the interpreter's own libraries. */
export function getWorkerEnv(extraDirectories: readonly string[] = []): NodeJS.ProcessEnv {
  const path = [getWorkerPath(), ...extraDirectories, process.env.PYTHONPATH];
  return { ...process.env, PYTHONPATH: path.filter(Boolean).join(delimiter) };
}

export function getWorkerProgram(
  { executable, env }: WorkerInterpreter,
  ...args: string[]
): Subprocess {
  // -P keeps a file in the user's directory, such as random.py, from shadowing a module.
  const moduleArgs = ["-P", "-m", "rootlast_worker"];
  // Without these variables, the worker would restart itself to set them.
  const variables = parseEnv(
    readFileSync(getWorkerPath("rootlast_worker/runtime/environment.txt"), "utf8"),
  );
  return { command: executable, args: [...moduleArgs, ...args], env: { ...env, ...variables } };
}
