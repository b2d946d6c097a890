import { LocalModules } from "../../schema/project.ts";
import { callWorker } from "./worker.ts";

/**
 * Finds the local modules that the script at the absolute path `script` imports, directly or
 * through each other, also inside functions. Nothing is executed, so its libraries need not be
 * installed. It serves any Python entry file, such as a local `job.pyspark`.
 *
 * Paths are relative to the script's directory. A module's import name is its path relative to the
 * entry of `import_paths` that contains it. Each call starts Python.
 */
export async function findLocalModules(script: string): Promise<LocalModules> {
  return LocalModules.parse(await callWorker("modules", { script }));
}
