import { spawnSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const REPOSITORY = join(import.meta.dirname, "../..");
export const TOOLS = join(REPOSITORY, ".tools");

export class ToolError extends Error {}

/** Runs `program` with its stdout redirected to stderr, so stdout holds only the caller's results. */
export function runCommand(program: string, args: readonly string[], cwd = REPOSITORY): void {
  const { status, signal, error } = spawnSync(program, args, { cwd, stdio: ["ignore", 2, 2] });
  if (status !== 0) {
    const cause = error?.message ?? `exit status ${status ?? signal}, expected 0`;
    throw new ToolError(`${program} ${args.join(" ")} failed: ${cause}`);
  }
}

/** Calls `install` unless `markerFile` records a successful install with the same `inputs`. */
export function installIfChanged(
  markerFile: string,
  inputs: readonly string[],
  install: () => void,
): void {
  const inputHash = hash("sha256", JSON.stringify(inputs));
  if (existsSync(markerFile) && readFileSync(markerFile, "utf8") === inputHash) return;
  install();
  writeFileSync(markerFile, inputHash);
}

/** Installs conda-forge `packages` into `.tools/<name>` once, and returns that directory. */
export function installCondaPackages(name: string, packages: readonly string[]): string {
  const prefix = join(TOOLS, name);
  installIfChanged(join(prefix, ".installed"), packages, () => {
    console.error(`Installing ${packages.join(", ")}`);
    rmSync(prefix, { recursive: true, force: true });
    mkdirSync(TOOLS, { recursive: true });
    const options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"];
    runCommand("micromamba", ["create", ...options, "--prefix", prefix, ...packages]);
  });
  return prefix;
}

/** Installs the hashed requirements of `lockFile` into `.tools/<name>`, and returns its Python. */
export function installLockedEnvironment(
  name: string,
  lockFile: string,
  ...options: string[]
): string {
  const prefix = installCondaPackages(name, ["python=3.14", "uv"]);
  const lockPath = join(REPOSITORY, lockFile);
  installIfChanged(join(prefix, ".locked"), [readFileSync(lockPath, "utf8")], () => {
    console.error(`Installing ${lockFile}`);
    installPythonPackages(prefix, [...options, "--require-hashes", `--requirements=${lockPath}`]);
  });
  return join(prefix, "bin/python");
}

/** `prefix` is a conda environment that has Python and uv. */
export function installPythonPackages(
  prefix: string,
  args: readonly string[],
  cwd = REPOSITORY,
): void {
  const options = ["--quiet", "--python", join(prefix, "bin/python")];
  runCommand(join(prefix, "bin/uv"), ["pip", "install", ...options, ...args], cwd);
}

/** Downloads the Maven `artifacts` into `.tools/<name>` once, and returns that directory. */
export function installJars(name: string, artifacts: readonly string[]): string {
  const directory = join(TOOLS, name);
  installIfChanged(join(directory, ".installed"), artifacts, () => {
    console.error(`Downloading ${artifacts.join(", ")}`);
    for (const artifact of artifacts) {
      const options = [`-Dartifact=${artifact}`, `-DoutputDirectory=${directory}`];
      runCommand("mvn", ["--batch-mode", "--quiet", "dependency:copy", ...options]);
    }
  });
  return directory;
}
