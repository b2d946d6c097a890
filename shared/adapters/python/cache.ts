import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { removeUrlCredentials } from "../../util/url-credentials.ts";
import { getCacheDirectory } from "../local/cache-directory.ts";
import { toFileError } from "../local/file-errors.ts";
import { withLock } from "../local/file-lock.ts";
import { describeExit, runSubprocess } from "../local/subprocess.ts";

/** Runs one build command, and returns its stdout. */
export type StepRunner = (command: string, ...args: string[]) => Promise<string>;

interface BuildSpec {
  readonly kind: string;
  /** The cache key: everything that the result depends on. */
  readonly inputs: unknown;
  /** Completes "Preparing" and "Could not prepare". */
  readonly description: string;
  readonly remedy: string;
  /** The entry is rebuilt if this file is missing, such as a link to an uninstalled Python. */
  readonly requiredFile?: string;
  readonly quiet?: boolean;
  readonly build: (directory: string, runStep: StepRunner) => Promise<unknown>;
}

export function createStepRunner(
  { description, remedy }: Pick<BuildSpec, "description" | "remedy">,
  directory: string,
  { lock, extraEnv }: { readonly lock?: number; readonly extraEnv?: NodeJS.ProcessEnv } = {},
): StepRunner {
  // uv does not read pip's settings, so pass on the index URL of a mirror.
  const env = { UV_DEFAULT_INDEX: process.env.PIP_INDEX_URL, ...process.env, ...extraEnv };
  const createBuildError = (cause: string) =>
    new PermanentError(`Could not prepare ${description}: ${removeUrlCredentials(cause)}`, remedy);
  return async (command, ...args) => {
    const result = await runSubprocess({ command, args, env, cwd: directory }, { lock }).catch(
      () => {
        throw createBuildError(`${command} cannot be started`);
      },
    );
    if (result.code === 0) return result.stdout;
    const output = (result.stderr || result.stdout).trim().slice(-3000);
    throw createBuildError(output || `${command} ${describeExit(result)}`);
  };
}

/**
 * Returns the cache directory of `spec`, building it on first use. It is immutable afterwards.
 * A concurrent caller waits for the lock, and rebuilds if its owner crashed.
 */
export async function buildOnce(spec: BuildSpec): Promise<string> {
  const name = `${spec.kind}-${sha256(JSON.stringify(spec.inputs)).slice(0, 16)}`;
  const directory = join(getCacheDirectory(), name);
  const isReady = () =>
    [".ready", spec.requiredFile ?? ""].every((f) => existsSync(join(directory, f)));
  if (isReady()) return directory;
  if (!spec.quiet) process.stderr.write(`Preparing ${spec.description}. This happens once.\n`);
  try {
    await mkdir(getCacheDirectory(), { recursive: true });
    await withLock(`${directory}.lock`, "a", async (lock) => {
      if (isReady()) return;
      await rm(directory, { recursive: true, force: true });
      await mkdir(directory);
      await spec.build(directory, createStepRunner(spec, directory, { lock }));
      await writeFile(join(directory, ".ready"), "");
    });
  } catch (error) {
    const fileError = toFileError(error, "write to the cache at", directory);
    if (fileError === error || !(fileError instanceof PermanentError)) throw error;
    throw new PermanentError(
      fileError.message,
      `${fileError.remedy} ROOTLAST_CACHE sets the directory.`,
    );
  }
  return directory;
}
