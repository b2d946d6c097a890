// Runs Python in worker/, with every library and tool that the tests and checks need.
// For example: node scripts/python.ts -m pytest -k seed
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { getPackageRoot } from "../shared/adapters/local/package-root.ts";
import { prepareWorkerPython } from "../shared/adapters/python/environment.ts";

// Tests and linters always use the locked library versions, so ignore a user's interpreter.
delete process.env.ROOTLAST_PYTHON;

const { executable, env } = await prepareWorkerPython({
  extras: ["dev", "gcs", "inference", "parquet", "plots"],
  requirements: "",
});
const cwd = join(getPackageRoot(), "worker");
process.exitCode =
  spawnSync(executable, process.argv.slice(2), { cwd, env, stdio: "inherit" }).status ?? 1;
