// Prepares an interpreter that has the worker's libraries, and the user's requirements.
import { readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import type { LockWithFiles } from "../../ports/requirements-resolver.ts";
import { PermanentError } from "../../util/errors.ts";
import { getPackageRoot } from "../local/package-root.ts";
import { runSubprocess } from "../local/subprocess.ts";
import { buildOnce, type StepRunner } from "./cache.ts";
import { formatPins, installRequirements } from "./install-requirements.ts";
import { formatPythonInstallRemedy } from "./python-remedy.ts";
import { getUserPython, installUv } from "./uv.ts";
import { getWorkerEnv, getWorkerPath, type WorkerInterpreter } from "./worker-program.ts";

/** Optional dependency sets, each with its own lock file. All but `dev` are pyproject.toml extras. */
export type Extra = "dev" | "gcs" | "inference" | "parquet" | "plots";

export interface EnvironmentRequirements {
  readonly extras: readonly Extra[];
  /** A lock, or else the text of a requirements file, which may be empty. */
  readonly requirements: string | LockWithFiles;
}

export interface Python extends WorkerInterpreter {
  /** Directories that change when a package is installed or removed. */
  readonly libraryDirectories: readonly string[];
}

interface Interpreter extends Omit<Python, "env"> {
  /** Directories that precede the interpreter's own libraries on PYTHONPATH. */
  readonly extraDirectories: readonly string[];
}

const NETWORK_REMEDY =
  "If the package index is unreachable, set UV_DEFAULT_INDEX to a mirror of it. " +
  "To use an interpreter of your own, set ROOTLAST_PYTHON.";

function getLockFiles(names: readonly string[]): string[] {
  return ["base", ...names].map((name) => getWorkerPath("requirements", `${name}.txt`));
}

const readText = (path: string) => readFileSync(path, "utf8");

export function getSupportedPythonRange(): string {
  return /^requires-python = "(.*)"/m.exec(readText(getWorkerPath("pyproject.toml")))?.[1] ?? "";
}

/** The Python version of the managed worker environment, such as `3.14`. */
export function getDefaultPythonVersion(): string {
  return readText(join(getPackageRoot(), ".python-version")).trim();
}

/** The files, other than its source, that determine what the worker loads. */
export function listWorkerManifests(): string[] {
  return [getWorkerPath("pyproject.toml"), ...getLockFiles([])];
}

export function installPackages(
  runStep: StepRunner,
  uv: string,
  python: string,
  ...args: string[]
) {
  return runStep(
    uv,
    "pip",
    "install",
    "--quiet",
    "--compile-bytecode",
    "--python",
    python,
    ...args,
  );
}

/** The worker's requirements as ranges, so that the user's requirements can override the locks. */
function getWorkerRequirementArgs(extras: readonly Extra[]): string[] {
  return [getWorkerPath("pyproject.toml"), ...extras.map((extra) => `--extra=${extra}`)];
}

/** Uses `version` if uv can find or download it, and otherwise any installed supported Python. */
export async function createVirtualEnvironment(
  runStep: StepRunner,
  uv: string,
  version: string,
  directory: string,
): Promise<void> {
  const args = ["venv", "--quiet", "--no-project", directory, "--python"];
  try {
    await runStep(uv, ...args, version);
  } catch (error) {
    await runStep(uv, ...args, getSupportedPythonRange(), "--no-python-downloads").catch(() => {
      throw new PermanentError(
        `rootlast's worker needs Python ${getSupportedPythonRange()}. None is installed, and uv could not download Python ${version}. ` +
          (error instanceof Error ? error.message : String(error)),
        formatPythonInstallRemedy(version),
      );
    });
  }
}

async function prepareManagedInterpreter({
  extras,
  requirements,
}: EnvironmentRequirements): Promise<Interpreter> {
  const lock = typeof requirements === "string" ? undefined : requirements.lock;
  const version = lock?.python ?? getDefaultPythonVersion();
  const locks = getLockFiles(extras);
  const parts = [...extras, ...(requirements ? ["your requirements"] : [])];
  const directory = await buildOnce({
    kind: "python",
    inputs: [version, locks.map(readText), lock ? [lock.platform, lock.packages] : requirements],
    description: `the Python environment${parts.length > 0 ? ` with ${parts.join(", ")}` : ""}`,
    remedy: requirements
      ? `Correct the requirement that is named. ${NETWORK_REMEDY}`
      : NETWORK_REMEDY,
    requiredFile: "bin/python",
    async build(target, runStep) {
      const uv = await installUv();
      const python = join(target, "bin/python");
      await createVirtualEnvironment(runStep, uv, version, target);
      await installPackages(
        runStep,
        uv,
        python,
        "--require-hashes",
        ...locks.flatMap((path) => ["-r", path]),
      );
      // The worker writes no bytecode once it has loaded user code. Its directory may be read-only.
      const compileArgs = ["-m", "compileall", "-q", getWorkerPath("rootlast_worker")];
      await runStep(python, ...compileArgs).catch(() => undefined);
      if (!requirements) return;
      await installRequirements(requirements, {
        venv: target,
        install: (...args) => installPackages(runStep, uv, python, ...args),
        workerArgs: getWorkerRequirementArgs(extras),
      });
    },
  });
  return {
    executable: join(directory, "bin/python"),
    libraryDirectories: [directory],
    extraDirectories: [],
  };
}

const InterpreterInfo = z.object({
  executable: z.string(),
  version: z.string(),
  path: z.array(z.string()),
  installed: z.record(z.string(), z.string()),
  dependencies: z.array(z.string()),
});

const PROBE_SCRIPT = `
import json, platform, re, sys, tomllib
from importlib.metadata import distributions
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[2:]]
print(json.dumps({
    "executable": sys.executable,
    "version": platform.python_version(),
    "path": [directory for directory in sys.path if directory],
    "installed": {re.sub(r"[-_.]+", "-", dist.metadata["Name"] or "").lower(): dist.version or ""
                  for dist in reversed(list(distributions()))},
    "dependencies": sum(extras, project["dependencies"]),
}))`;

async function probeInterpreter(python: string, extras: readonly Extra[]) {
  const args = ["-P", "-c", PROBE_SCRIPT, getWorkerPath("pyproject.toml"), ...extras];
  try {
    return InterpreterInfo.parse(
      JSON.parse((await runSubprocess({ command: python, args })).stdout),
    );
  } catch {
    throw new PermanentError(
      `ROOTLAST_PYTHON names ${python}, which does not run as Python ${getSupportedPythonRange()}`,
      "Set it to the path of such an interpreter, or unset it.",
    );
  }
}

const getPackageName = (pin: string) => pin.split("==")[0];
const parsePins = (text: string): string[] => text.match(/^[a-z0-9][\w.-]*==\S+/gm) ?? [];

/** The pinned version of each package in the worker's own locks, by name. */
export function listWorkerPins(): Record<string, string> {
  const locks = getLockFiles(["gcs", "inference", "parquet", "plots"]);
  return Object.fromEntries(
    locks.flatMap((lock) => parsePins(readText(lock))).map((pin) => pin.split("==")),
  );
}

/** Describes the user's interpreter. Throws if it does not satisfy the text of `requirements`. */
export async function checkUserInterpreter(
  python: string,
  requirements: string,
  extras: readonly Extra[],
) {
  const info = await probeInterpreter(python, extras);
  const { listRequirementLines, satisfiesSpecifier, parseRequirement } =
    await import("../../schema/python-requirements.ts");
  const findUnmet = (entries: readonly string[]) =>
    entries.filter((entry) => {
      const requirement = parseRequirement(entry);
      if (requirement === undefined || requirement.marker !== "") return false;
      const version = info.installed[requirement.name];
      return version === undefined || !satisfiesSpecifier(version, requirement.specifier);
    });
  const lines = listRequirementLines(requirements);
  const missingRequirements = findUnmet(lines);
  if (missingRequirements.length > 0) {
    throw new PermanentError(
      `ROOTLAST_PYTHON names ${python}, which is missing ${missingRequirements.join(", ")}`,
      "Install the requirements into it, or unset it to have rootlast install them.",
    );
  }
  const requiredNames = new Set(lines.flatMap((line) => parseRequirement(line)?.name ?? []));
  return { ...info, requiredNames, hasWorkerLibraries: findUnmet(info.dependencies).length === 0 };
}

/** Nothing is installed into the user's interpreter. Missing libraries go to the cache. */
async function prepareUserInterpreter(
  python: string,
  { extras, requirements }: EnvironmentRequirements,
): Promise<Interpreter> {
  const text = typeof requirements === "string" ? requirements : formatPins(requirements.lock);
  const { executable, version, path, installed, hasWorkerLibraries } = await checkUserInterpreter(
    python,
    text,
    extras,
  );
  // A complete interpreter needs no installer, and so no network.
  if (hasWorkerLibraries) return { executable, libraryDirectories: path, extraDirectories: [] };

  const pins = Object.entries(installed).map((entry) => entry.join("=="));
  const locked = getLockFiles(extras).flatMap((lock) => parsePins(readText(lock)));
  const installedPins = pins
    .filter((pin) => locked.map(getPackageName).includes(getPackageName(pin)))
    .sort();
  const directory = await buildOnce({
    kind: "additions",
    inputs: [executable, version, installedPins, locked],
    description: `the worker's libraries for ${python} (Python ${version})`,
    remedy: `ROOTLAST_PYTHON must be Python ${getSupportedPythonRange()}. If it is, check the network.`,
    async build(target, runStep) {
      const uv = await installUv();
      // uv keeps the versions in its output file wherever they satisfy the requirements.
      const lockedPins = locked.filter(
        (pin) => !installedPins.map(getPackageName).includes(getPackageName(pin)),
      );
      await writeFile(join(target, "pins.txt"), [...installedPins, ...lockedPins].join("\n"));
      const compile = ["pip", "compile", "--quiet", "--python", executable, "-o", "pins.txt"];
      await runStep(uv, ...compile, ...getWorkerRequirementArgs(extras));
      const resolved = parsePins(await readFile(join(target, "pins.txt"), "utf8"));
      const missingPins = resolved.filter((pin) => !pins.includes(pin));
      if (missingPins.length === 0) return;
      await installPackages(
        runStep,
        uv,
        executable,
        "--no-deps",
        "--target",
        target,
        ...missingPins,
      );
    },
  });
  return { executable, libraryDirectories: path, extraDirectories: [directory] };
}

/** A Python that can import the worker, prepared on first use. */
export async function prepareWorkerPython(requirements: EnvironmentRequirements): Promise<Python> {
  const userPython = getUserPython();
  const { executable, libraryDirectories, extraDirectories } = await (userPython
    ? prepareUserInterpreter(userPython, requirements)
    : prepareManagedInterpreter(requirements));
  return { executable, env: getWorkerEnv(extraDirectories), libraryDirectories };
}
