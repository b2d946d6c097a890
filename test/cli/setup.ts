import { execFileSync } from "node:child_process";
import type { TestProject } from "vitest/node";
import { installJava17 } from "../../scripts/tools/cloud.ts";
import { prepareWorkerPython } from "../../shared/adapters/python/environment.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** An interpreter that has the Signal Dataset library. */
    python: string;
  }
}

export default async function setup(project: TestProject) {
  execFileSync(process.execPath, ["scripts/build.ts", "cli"], { stdio: "inherit" });
  delete process.env.ROOTLAST_PYTHON;
  process.env.JAVA_HOME = installJava17();
  project.provide(
    "python",
    (await prepareWorkerPython({ extras: [], requirements: "" })).executable,
  );
}
