import { existsSync } from "node:fs";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import * as z from "zod";
import type {
  LockRequest,
  LockWithFiles,
  RequirementInputs,
} from "../../ports/requirements-resolver.ts";
import { Lock, summarizeLock } from "../../schema/requirements-lock.ts";
import { sha256 } from "../../util/hash.ts";
import { isGcsUri } from "../../util/uri.ts";
import { getCacheDirectory } from "../local/cache-directory.ts";
import { checkUserInterpreter, listWorkerPins } from "./environment.ts";
import { rememberCredentials } from "./index-credentials.ts";
import { LOCAL_PLATFORM } from "./install-requirements.ts";
import { getWorkerPath } from "./worker-program.ts";
import { readDistribution } from "./local-projects.ts";
import { getUserPython } from "./uv.ts";

const CachedLock = z.object({
  lock: Lock,
  /** The digest of the earlier lock that the resolution preferred. */
  preferred: z.string().optional(),
});

/** Whether `lock` was resolved from these inputs, and from the current content of local paths. */
async function isCurrent(lock: Lock, inputs: RequirementInputs): Promise<boolean> {
  if (lock.inputs_sha256 !== inputs.sha256) return false;
  for (const local of lock.packages.flatMap((locked) => locked.local ?? [])) {
    const path = resolve(dirname(inputs.entryUri), local.path);
    if (isGcsUri(inputs.entryUri) || !existsSync(path)) return false;
    if ((await readDistribution(path, lock.python)).contentSha256 !== local.sha256) return false;
  }
  return true;
}

async function getCachePath({ inputs, image }: LockRequest): Promise<string> {
  const target = image
    ? [image.python_version, image.packages]
    : [LOCAL_PLATFORM, listWorkerPins()];
  const ranges = await readFile(getWorkerPath("pyproject.toml"), "utf8");
  const key = sha256(JSON.stringify([inputs.sha256, inputs.entryUri, target, ranges]));
  return join(getCacheDirectory(), "locks", `${key}.json`);
}

/** Undefined if the entry is missing or unreadable, or if it would not keep `earlier`'s versions. */
async function readCachedLock(
  path: string,
  { earlier }: LockRequest,
): Promise<LockWithFiles | undefined> {
  try {
    const { lock, preferred } = CachedLock.parse(JSON.parse(await readFile(path, "utf8")));
    if (earlier && ![preferred, summarizeLock(lock).sha256].includes(earlier.sha256))
      return undefined;
    const files = new Map<string, Uint8Array>();
    for (const file of lock.packages.flatMap((locked) => locked.file ?? [])) {
      files.set(file.name, await readFile(join(dirname(path), file.sha256)));
    }
    return { lock, files };
  } catch {
    return undefined;
  }
}

async function writeAtomically(path: string, content: string | Uint8Array): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.${process.pid}`, content);
  await rename(`${path}.${process.pid}`, path);
}

async function writeCachedLock(path: string, { lock, files }: LockWithFiles, preferred?: string) {
  for (const bytes of files.values())
    await writeAtomically(join(dirname(path), sha256(bytes)), bytes);
  await writeAtomically(path, JSON.stringify({ lock, preferred }));
}

/** rootlast installs nothing into the user's interpreter, so the lock records what is there. */
async function lockUserInterpreter(python: string, inputs: RequirementInputs): Promise<Lock> {
  const { version, installed, requiredNames } = await checkUserInterpreter(python, inputs.text, []);
  const names = [...requiredNames].filter((name) => name in installed);
  return {
    version: 1,
    inputs_sha256: inputs.sha256,
    python: version.split(".").slice(0, 2).join("."),
    platform: null,
    options: [],
    requirements: names,
    packages: names.map((name) => ({ name, version: installed[name] ?? "", hashes: [] })),
  };
}

/** Implements `RequirementsResolver.getLock`. */
export async function getLock(request: LockRequest): Promise<LockWithFiles> {
  const { inputs, image, earlier, stored } = request;
  rememberCredentials([...inputs.lines, ...inputs.manifests].map(({ text }) => text).join("\n"));
  if (stored && (await isCurrent(stored.lock, inputs))) return stored;
  const userPython = image ? undefined : getUserPython();
  if (userPython) return { lock: await lockUserInterpreter(userPython, inputs), files: new Map() };

  const cachePath = await getCachePath(request);
  const cached = await readCachedLock(cachePath, request);
  if (cached && (await isCurrent(cached.lock, inputs))) return cached;
  const { resolveLock } = await import("./resolve-lock.ts");
  const resolved = await resolveLock(request);
  // A cache that cannot be written only costs another resolution.
  await writeCachedLock(cachePath, resolved, earlier?.sha256).catch(() => undefined);
  return resolved;
}
