import { constants, existsSync } from "node:fs";
import { access, statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import { satisfies } from "@renovatebot/pep440";
import {
  type CheckResult,
  createErrorResult,
  createOkResult,
  type HealthChecks,
} from "../../schema/health-check.ts";
import { PermanentError } from "../../util/errors.ts";
import { checkDatabaseIntegrity } from "../local/sqlite-store.ts";
import { runSubprocess } from "../local/subprocess.ts";
import { getCacheDirectory } from "../local/cache-directory.ts";
import { getDefaultPythonVersion, getSupportedPythonRange } from "./environment.ts";
import { getUserPython } from "./uv.ts";

const GIB = 2 ** 30;
/** Slightly more than the size of the worker environment with all extras. */
const MIN_FREE_GIB = 1;

const PROBE_SCRIPT = `
import importlib.util, platform, shutil
installer = any(map(importlib.util.find_spec, ["pip", "ensurepip"])) or shutil.which("uv")
print(platform.python_version(), "ready" if installer else "")`;

async function probePython(command: string) {
  // In the working directory a file could shadow a standard module, or select a pyenv version.
  const program = { command, args: ["-c", PROBE_SCRIPT], cwd: "/" };
  const output = await runSubprocess(program).catch(() => undefined);
  const [, version, installer] = /^(3\.\d+\.\d+)\S* (ready)?/.exec(output?.stdout ?? "") ?? [];
  return { version, installer };
}

async function checkPython(): Promise<CheckResult> {
  const userPython = getUserPython();
  const command = userPython ?? "python3";
  const supported = getSupportedPythonRange();
  const fix = userPython
    ? `Set ROOTLAST_PYTHON to a Python ${supported}, or unset it.`
    : `Install Python ${supported}, or name one in ROOTLAST_PYTHON.`;
  const { version, installer } = await probePython(command);
  if (version === undefined) return createErrorResult(`${command} does not run as Python 3`, fix);

  const description = `${command} is Python ${version}`;
  if (installer === undefined) {
    const remedy = "Install pip or uv. On Debian and Ubuntu: apt install python3-venv";
    return createErrorResult(`${description}, with no way to install libraries`, remedy);
  }
  if (satisfies(version, supported)) return createOkResult(description);
  if (userPython)
    return createErrorResult(`${description}, and the worker needs ${supported}`, fix);

  const defaultVersion = getDefaultPythonVersion();
  if ((await probePython(`python${defaultVersion}`)).version !== undefined) {
    return createOkResult(`${description}; the worker uses python${defaultVersion}`);
  }
  const detail = `${description}, so the first run may have to download Python ${defaultVersion}`;
  return { status: "unknown", detail, fix };
}

async function checkDisk(directory: string, variable: string): Promise<CheckResult> {
  let existingAncestor = directory;
  while (!existsSync(existingAncestor)) existingAncestor = dirname(existingAncestor);
  const alternative = `or set ${variable} to another directory.`;
  try {
    await access(`${existingAncestor}/.`, constants.W_OK);
  } catch {
    return createErrorResult(
      `${existingAncestor} is not a writable directory`,
      `Make it writable, ${alternative}`,
    );
  }
  const { bavail, bsize } = await statfs(existingAncestor);
  const freeGib = (bavail * bsize) / GIB;
  const detail = `${freeGib.toFixed(1)} GiB free for ${directory}`;
  return freeGib >= MIN_FREE_GIB
    ? createOkResult(detail)
    : createErrorResult(detail, `Free some space, ${alternative}`);
}

function checkStateDatabases(stateDirectory: string): CheckResult {
  const files = ["local.sqlite", "dataproc.sqlite"]
    .map((name) => join(stateDirectory, name))
    .filter((file) => existsSync(file));
  if (files.length === 0) return createOkResult(`none in ${stateDirectory} yet`);
  try {
    for (const file of files) checkDatabaseIntegrity(file);
  } catch (error) {
    if (error instanceof PermanentError) return createErrorResult(error.message, error.remedy);
    throw error;
  }
  return createOkResult(`${files.join(" and ")} passed the integrity check`);
}

/** The checks install and create nothing. */
export function createLocalChecks(stateDirectory: string): HealthChecks {
  return {
    Python: checkPython,
    "state database": async () => checkStateDatabases(stateDirectory),
    "disk for runs": () => checkDisk(stateDirectory, "ROOTLAST_HOME"),
    "disk for the cache": () => checkDisk(getCacheDirectory(), "ROOTLAST_CACHE"),
  };
}
