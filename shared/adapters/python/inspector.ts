import { readFileSync, statSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { delimiter, dirname, join, resolve } from "node:path";
import * as z from "zod";
import type { InspectOptions, LoadedFile } from "../../ports/code-inspector.ts";
import { TableInspection } from "../../schema/table-inspection.ts";
import { Inspection, type PluginUse } from "../../schema/worker.ts";
import { sha256 } from "../../util/hash.ts";
import { readIfExists } from "../local/file-errors.ts";
import { withTemporaryDirectory } from "../local/temporary-directory.ts";
import { getCacheDirectory } from "../local/cache-directory.ts";
import { listWorkerManifests, prepareWorkerPython } from "./environment.ts";
import { startStandby, stopStandby } from "./standby.ts";
import { getUserPython } from "./uv.ts";
import { getEnvironmentRequirements, runWorkerCommand } from "./worker.ts";
import { getWorkerPath } from "./worker-program.ts";

/** An inspection, with the fingerprint of every path that it depends on. */
const CacheEntry = z.object({
  version: z.literal(1),
  fingerprints: z.record(z.string(), z.string()),
  inspection: Inspection,
});

function getFingerprint(path: string): string {
  const stats = readIfExists(path, () => statSync(path, { bigint: true }));
  // Unlike mtime, ctime cannot be reset by a program.
  return stats ? `${stats.ino}-${stats.ctimeNs}-${stats.size}` : "absent";
}

function listPythonPathDirectories(): string[] {
  return (process.env.PYTHONPATH?.split(delimiter) ?? []).filter(Boolean).map((f) => resolve(f));
}

function getCachePath(
  files: readonly LoadedFile[],
  plugins: readonly PluginUse[],
  options: InspectOptions,
): string {
  const userPython = getUserPython();
  const inputs = [
    getWorkerPath(),
    // PATH decides which interpreter a command name resolves to.
    userPython && [userPython, process.env.PATH],
    listPythonPathDirectories(),
    files.map((file) => [file.role, file.name, file.path, file.sha256]),
    plugins,
    options,
  ];
  return join(getCacheDirectory(), "inspections", `${sha256(JSON.stringify(inputs))}.json`);
}

function readCache(file: string): Inspection | undefined {
  try {
    const { fingerprints, inspection } = CacheEntry.parse(JSON.parse(readFileSync(file, "utf8")));
    const isFresh = Object.entries(fingerprints).every(
      ([path, fingerprint]) => getFingerprint(path) === fingerprint,
    );
    return isFresh ? inspection : undefined;
  } catch {
    return undefined;
  }
}

async function writeCache(file: string, inspection: Inspection, paths: readonly string[]) {
  const fingerprints = Object.fromEntries(paths.map((path) => [path, getFingerprint(path)]));
  const temporary = `${file}.${process.pid}`;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(temporary, JSON.stringify({ version: 1, fingerprints, inspection }));
  await rename(temporary, file);
}

/** Loads user code only on a cache miss. */
export async function inspectCode(
  files: readonly LoadedFile[],
  plugins: readonly PluginUse[],
  { precedesLocalBatch, ...options }: InspectOptions = {},
): Promise<Inspection> {
  if (!precedesLocalBatch) stopStandby();
  // The inspection of built-in plugins does not depend on the project.
  const builtInCachePath = getCachePath([], plugins, { ...options, project: undefined });
  const projectCachePath = getCachePath(files, plugins, options);
  const cached =
    readCache(projectCachePath) ?? (files.length === 0 ? readCache(builtInCachePath) : undefined);
  // Preparing a user's interpreter starts a process, which would cost as much as a standby saves.
  if (cached && (!precedesLocalBatch || getUserPython())) return cached;

  const requirements = await getEnvironmentRequirements({ ...options, plugins }, files);
  const python = await prepareWorkerPython(requirements);
  if (precedesLocalBatch) startStandby(python, requirements.extras.includes("parquet"));
  if (cached) return cached;
  const inspection = await withTemporaryDirectory(async (directory) => {
    // A file need not be on this machine. If the project is, its modules are imported in place.
    const copies = await Promise.all(
      files.map(async ({ bytes, ...rest }, index) => {
        const uri = join(directory, String(index));
        await writeFile(uri, bytes);
        return { ...rest, uri };
      }),
    );
    return TableInspection.parse(
      await runWorkerCommand(python, "inspect", { files: copies, plugins, ...options }),
    );
  });
  // A problem can have a cause that no fingerprint covers, so it is never cached.
  if (inspection.problems.length === 0 && !inspection.table_problems?.length) {
    const paths = [
      ...inspection.source_files,
      ...listWorkerManifests(),
      ...python.libraryDirectories,
      ...listPythonPathDirectories(),
    ];
    // A failed cache write affects only speed.
    const isBuiltIn = files.length === 0 && options.project?.directory && !inspection.project;
    await writeCache(isBuiltIn ? builtInCachePath : projectCachePath, inspection, paths).catch(
      () => undefined,
    );
  }
  return inspection;
}
