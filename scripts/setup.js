// Installs the dependencies and builds the CLI, if either is out of date. It runs before any
// dependency is installed, and under node_modules, where Node does not strip types; so it is
// JavaScript that imports only built-in modules.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/**
 * @param {string} command
 * @param {string[]} args
 */
function runCommand(command, ...args) {
  // Redirect stdout to stderr: stdout is reserved for the npm script that called this one.
  const { status } = spawnSync(command, args, { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * @param {string} lockFile
 * @returns {Record<string, { version?: string, optional?: boolean }>}
 */
function readLockedPackages(lockFile) {
  return existsSync(lockFile) ? JSON.parse(readFileSync(lockFile, "utf8")).packages : {};
}

function areDependenciesInstalled() {
  const installed = readLockedPackages("node_modules/.package-lock.json");
  return Object.entries(readLockedPackages("package-lock.json")).every(
    ([path, { version, optional }]) => !path || optional || installed[path]?.version === version,
  );
}

function isBuildCurrent() {
  /** @param {string} path */
  const getModifiedTime = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const builtAt = Math.min(
    ...["dist/js/cli.cjs", "dist/types/shared/client/index.d.ts"].map(getModifiedTime),
  );
  const sources = ["cli", "scripts", "shared"].flatMap((directory) =>
    readdirSync(directory, { recursive: true, encoding: "utf8" }).map(
      (name) => `${directory}/${name}`,
    ),
  );
  return [...sources, "package-lock.json"].every((path) => getModifiedTime(path) < builtAt);
}

if (!areDependenciesInstalled()) {
  console.error("Installing the Node packages.");
  // This may itself be running under `npx` or `npm install --global`, whose settings are inherited.
  const npmOptions = [
    "--prefix=.",
    "--global=false",
    "--include=dev",
    "--no-save",
    "--loglevel=error",
  ];
  runCommand("npm", "install", "--ignore-scripts", ...npmOptions);
}
if (!isBuildCurrent()) runCommand(process.execPath, "scripts/build.ts", "cli", "types");
