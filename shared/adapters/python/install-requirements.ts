// Installs a config's requirements into an environment that already has the worker's libraries.
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { LockWithFiles } from "../../ports/requirements-resolver.ts";
import { formatLock, type Lock } from "../../schema/requirements-lock.ts";
import { withTemporaryDirectory } from "../local/temporary-directory.ts";
import { restoreCredentials } from "./index-credentials.ts";
import { extractDefaultIndex } from "./package-index.ts";

export const LOCAL_PLATFORM = `${process.platform}-${process.arch}`;

/** Takes a package from the first index that has a suitable version: the user's come first. */
export const INDEX_STRATEGY = "--index-strategy=unsafe-first-match";

/** The Python version of a virtual environment that uv created, such as `3.14.2`. */
export function readPythonVersion(venv: string): string {
  const settings = readFileSync(join(venv, "pyvenv.cfg"), "utf8");
  return /^version_info = (.*)/m.exec(settings)?.[1] ?? "";
}

/** Each package of `lock` as a line `name==version`. */
export function formatPins({ packages }: Lock): string {
  return packages.map(({ name, version }) => `${name}${version && `==${version}`}\n`).join("");
}

interface InstallOptions {
  readonly venv: string;
  /** Runs `uv pip install` with these arguments. */
  readonly install: (...args: string[]) => Promise<unknown>;
  /** The arguments that name the worker's requirements. */
  readonly workerArgs: readonly string[];
}

/** `requirements` is the text of a requirements file, for a run that has no lock. */
export function installRequirements(
  requirements: string | LockWithFiles,
  { venv, install, workerArgs }: InstallOptions,
): Promise<unknown> {
  // The files can have credentials, so they are not written to the cache.
  return withTemporaryDirectory(async (directory) => {
    const installText = async (text: string, ...args: string[]) => {
      const { lines, args: indexArgs } = extractDefaultIndex(restoreCredentials(text).split("\n"));
      await writeFile(join(directory, "requirements.txt"), lines.join("\n"));
      const options = [`--directory=${directory}`, INDEX_STRATEGY, ...indexArgs];
      return install(...options, "-r", "requirements.txt", ...args);
    };
    if (typeof requirements === "string") return installText(requirements, "-r", ...workerArgs);

    const { lock, files } = requirements;
    for (const [name, bytes] of files) await writeFile(join(directory, name), bytes);
    await writeFile(join(directory, "pins.txt"), formatPins(lock));
    const isExact =
      lock.platform === LOCAL_PLATFORM &&
      `${readPythonVersion(venv)}.`.startsWith(`${lock.python}.`);
    if (isExact) await installText(formatLock(lock), "--no-deps");
    // Another platform needs other distributions, of the same versions.
    const direct = isExact
      ? []
      : [...lock.requirements, ...files.keys().map((name) => `./${name}`)];
    return installText(
      [...lock.options, ...direct].join("\n"),
      "-c",
      "pins.txt",
      "-r",
      ...workerArgs,
    );
  });
}
