import { getDirectory, readRequirementsFile } from "../../config/code/requirement-inputs.ts";
import { getStagedFileUri } from "../../domain/run/locations.ts";
import { getCurrentCode } from "../../domain/run/states.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import type { LockWithFiles, RequirementInputs } from "../../ports/requirements-resolver.ts";
import { MAX_PACKAGE_BYTES } from "../../schema/limits.ts";
import { Lock, LOCK_FILE_NAME, type RequirementsSummary } from "../../schema/requirements-lock.ts";
import type { Run } from "../../schema/run.ts";
import type { Code, CodeFile } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";

/** The files that can declare requirements: the one that `requirements` names, or else scripts. */
export function listRequirementSources<File extends LoadedFile>(files: readonly File[]): File[] {
  const named = files.filter(({ role }) => role === "requirements");
  if (named.length > 0) return named;
  return files.filter(
    ({ role, bytes }) => role === "module" && Buffer.from(bytes).includes("# /// script"),
  );
}

/** Undefined if `sources` declare no requirements. Throws `PermanentError` for an invalid file. */
export async function readRequirementInputs(
  sources: readonly LoadedFile[],
  configUri: string | null,
  objects: Pick<ObjectStore, "read">,
): Promise<RequirementInputs | undefined> {
  const [entry] = sources;
  if (entry === undefined) return undefined;
  const directory = getDirectory(configUri ?? entry.uri);
  const readFile = async (uri: string) =>
    (await objects.read(uri, { maxBytes: MAX_PACKAGE_BYTES }))?.bytes;
  if (entry.role === "requirements" && !entry.uri.endsWith(".toml")) {
    return readRequirementsFile(entry, directory, readFile);
  }
  const { readPyproject, readScripts } = await import("../../config/code/requirement-manifests.ts");
  return entry.role === "requirements"
    ? readPyproject(entry, directory, readFile)
    : readScripts(sources, directory);
}

/** Whether `code` has no lock although it has these requirements. Such a run stays unlocked. */
export function isUnlockedWith(code: Code, summary: RequirementsSummary): boolean {
  const hashes = [summary.entrySha256, sha256(summary.text)];
  return code.lock === undefined && code.files.some((file) => hashes.includes(file.sha256));
}

/** Undefined if `run` has no lock, or its staged files have been deleted. */
export async function readStagedLock(
  run: Run,
  objects: ObjectStore,
): Promise<LockWithFiles | undefined> {
  const files = new Map<string, Uint8Array>();
  for (const file of listRequirementFiles(getCurrentCode(run))) {
    const content = await objects.read(getStagedFileUri(run, file));
    if (content === undefined) return undefined;
    files.set(file.name, content.bytes);
  }
  const lockBytes = files.get(LOCK_FILE_NAME);
  files.delete(LOCK_FILE_NAME);
  const lock = lockBytes && tryParseJson(Lock, lockBytes);
  return lock && { lock, files };
}

export function listRequirementFiles(code: Code): CodeFile[] {
  return code.files.filter(({ role }) => role === "requirements");
}

export function createRequirementFile(name: string, bytes: Uint8Array, uri: string): LoadedFile {
  return { role: "requirements", name, sha256: sha256(bytes), uri, bytes };
}

/** The files that are staged for a lock. */
export function listLockFiles({ lock, files }: LockWithFiles, entryUri: string): LoadedFile[] {
  return [[LOCK_FILE_NAME, Buffer.from(JSON.stringify(Lock.parse(lock)))] as const, ...files].map(
    ([name, bytes]) => createRequirementFile(name, bytes, entryUri),
  );
}
