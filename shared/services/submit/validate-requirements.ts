import { getDirectory } from "../../config/code/requirement-inputs.ts";
import type { ResolvedConfig } from "../../config/resolve.ts";
import { getStagedFileUri, isUpload } from "../../domain/run/locations.ts";
import { getCurrentCode } from "../../domain/run/states.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import type { LockWithFiles, RequirementInputs } from "../../ports/requirements-resolver.ts";
import {
  getRequirementsSummaryUri,
  type LockSummary,
  MAX_LOCK_FILES_BYTES,
  RequirementsSummary,
  summarizeLock,
} from "../../schema/requirements-lock.ts";
import type { Run } from "../../schema/run.ts";
import { readLockedImage } from "../../store/locked-images.ts";
import { loadRun } from "../../store/runs.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";
import { isGcsUri, resolveConfigPath } from "../../util/uri.ts";
import {
  createRequirementFile,
  isUnlockedWith,
  listLockFiles,
  listRequirementFiles,
  listRequirementSources,
  readRequirementInputs,
  readStagedLock,
} from "./load-requirements.ts";
import type { ValidationContext } from "./validation-context.ts";

export interface ValidatedRequirements {
  /** Staged with the run, in place of the file that the config names. */
  readonly files: readonly LoadedFile[];
  /** Replace `files` when the code is imported on this machine, but will run elsewhere. */
  readonly localFiles?: readonly LoadedFile[] | undefined;
  /**
   * Represents the requirements in the code hash. It does not depend on when they were resolved, so
   * a config still matches its published dataset after newer versions are released.
   */
  readonly identity?: string;
  readonly lock?: LockSummary;
  /** The image that has the lock's packages, or "pending" if `rootlast run` would build it. */
  readonly image?: { readonly uri: string } | "pending" | undefined;
  /** The text of requirements that have no lock, which the image must satisfy. */
  readonly unlocked?: string;
}

const NO_REQUIREMENTS: ValidatedRequirements = { files: [] };
const BUILD_FIX =
  "Run `rootlast image build CONFIG` once, or submit the config with `rootlast run CONFIG`, which builds the image.";

/** `inputs` is undefined where the CLI uploaded only their summary. */
interface Requirements {
  readonly entry: LoadedFile;
  readonly summary: RequirementsSummary;
  readonly inputs: RequirementInputs | undefined;
  readonly run: Run | undefined;
}

/** Selects the lock of a config's requirements and, for a deployment, the image that has it. */
export async function validateRequirements(
  resolved: ResolvedConfig,
  files: readonly LoadedFile[],
  context: ValidationContext,
): Promise<ValidatedRequirements> {
  const sources = listRequirementSources(files);
  if (sources.length === 0) return NO_REQUIREMENTS;
  const result = await catchPermanentError(selectRequirements(resolved, sources, context));
  if (!(result instanceof PermanentError)) return result;
  // An upload's files arrive one at a time, so submission waits for a missing one.
  const details = result.code === "not_found" ? { missing_file: true } : {};
  resolved.config.diagnostics.reject("requirements", result.message, result.remedy, details);
  return NO_REQUIREMENTS;
}

async function selectRequirements(
  resolved: ResolvedConfig,
  sources: readonly LoadedFile[],
  context: ValidationContext,
): Promise<ValidatedRequirements> {
  const requirements = await loadRequirements(resolved, sources, context);
  if (requirements === undefined) return NO_REQUIREMENTS;
  const { entry, summary, inputs, run } = requirements;
  const { inspector, objects } = context;
  if (run && isUnlockedWith(getCurrentCode(run), summary)) {
    const [file] = listRequirementFiles(getCurrentCode(run));
    if (file === undefined) return NO_REQUIREMENTS;
    const bytes = (await objects.read(getStagedFileUri(run, file)))?.bytes;
    const files = [{ ...file, bytes: bytes ?? Buffer.from(summary.text) }];
    return { files, identity: file.sha256, unlocked: summary.text };
  }
  if (resolved.executor.isLocal) {
    if (!inspector || !inputs) return toUnlocked(requirements);
    const earlier = run && getCurrentCode(run).lock;
    const stored = run && (await readStagedLock(run, objects));
    return toLocked(await inspector.getLock({ inputs, earlier, stored }), requirements);
  }

  // Requirements that only this machine cannot install do not stop a remote run.
  const local = inspector && inputs && (await catchPermanentError(inspector.getLock({ inputs })));
  const localFiles =
    local && !(local instanceof PermanentError) ? listLockFiles(local, entry.uri) : undefined;
  return { ...(await selectImage(resolved, requirements, context)), localFiles };
}

async function loadRequirements(
  { config, executor }: ResolvedConfig,
  sources: readonly LoadedFile[],
  { objects, documents, environment, offline }: ValidationContext,
): Promise<Requirements | undefined> {
  const { runId } = config.taskConfig;
  const canReadRun = documents && runId !== undefined && (executor.isLocal || !offline);
  const run = canReadRun ? (await loadRun(runId, { documents }))?.run : undefined;
  for (const entry of sources.filter(({ uri }) => isUpload(uri, environment))) {
    const content = await objects.read(getRequirementsSummaryUri(entry.uri));
    const summary = content && tryParseJson(RequirementsSummary, content.bytes);
    if (summary) return { entry, summary, inputs: undefined, run };
  }
  const bucket = /^gs:\/\/[^/]+\//.exec(sources[0]?.uri ?? "")?.[0] ?? "";
  // A file in a bucket must not include one from another bucket, or from this machine's disk.
  const read: typeof objects.read = async (uri, options) =>
    uri.startsWith(bucket) ? objects.read(uri, options) : undefined;
  const inputs = await readRequirementInputs(sources, config.uri, { read });
  const entry = sources.find(({ uri }) => uri === inputs?.entryUri);
  return inputs && entry && { entry, summary: inputs, inputs, run };
}

/** Whether the deployment builds the image for a config's requirements. */
export function usesLockedImage({ config, executor }: ResolvedConfig): boolean {
  return executor.supportsImages && config.dataproc.values.image_uri === undefined;
}

async function selectImage(
  resolved: ResolvedConfig,
  requirements: Requirements,
  { environment: { deployment }, objects, inspector, offline }: ValidationContext,
): Promise<ValidatedRequirements> {
  const { entry, summary, run } = requirements;
  if (!deployment || offline || !usesLockedImage(resolved)) return toUnlocked(requirements);

  const code = run && getCurrentCode(run);
  if (run && code?.image && code.lock?.inputs_sha256 === summary.sha256 && !summary.imageKey) {
    const stored = await readStagedLock(run, objects);
    if (stored) {
      await checkLocalPackages(stored, requirements, objects);
      return { ...toLocked(stored, requirements), image: { uri: code.image } };
    }
  }
  const key = summary.imageKey ?? summary.sha256;
  const record = await readLockedImage(deployment.images_uri, key, objects);
  if (record) {
    await checkLocalPackages(record, requirements, objects);
    return { ...toLocked(record, requirements), image: { uri: record.image } };
  }
  if (inspector && !isGcsUri(entry.uri)) {
    resolved.config.diagnostics.skipCheck(
      "No image has these requirements yet, so the default image is shown. `rootlast run` builds one.",
    );
    return { ...toUnlocked(requirements), unlocked: "", image: "pending" };
  }
  // The default image may already satisfy a plain list of names and versions.
  if (summary.isStandalone && !/^[^#\n]*\//m.test(summary.text)) return toUnlocked(requirements);
  throw new PermanentError("no image has been built for these requirements", BUILD_FIX);
}

/** The functions cannot build a local project, but can compare a wheel that is in the bucket. */
async function checkLocalPackages(
  { lock }: LockWithFiles,
  { entry, inputs }: Requirements,
  objects: ValidationContext["objects"],
): Promise<void> {
  if (inputs === undefined || !isGcsUri(entry.uri)) return;
  for (const { name, file, local } of lock.packages) {
    if (local === undefined) continue;
    if (local.sha256 !== file?.sha256) {
      throw new PermanentError(
        `${name} is a local project, whose content cannot be compared with the image's in ${getDirectory(entry.uri)}`,
        "Submit the config from the project's directory with `rootlast run CONFIG`.",
      );
    }
    const uri = resolveConfigPath(local.path, entry.uri);
    const content =
      typeof uri === "string" && isGcsUri(uri)
        ? await objects.read(uri, { maxBytes: MAX_LOCK_FILES_BYTES })
        : undefined;
    if (content && sha256(content.bytes) !== local.sha256) {
      throw new PermanentError(`${local.path} differs from the one in the image`, BUILD_FIX);
    }
  }
}

function getIdentity({ isStandalone, text, sha256: digest }: RequirementsSummary): string {
  return isStandalone ? sha256(text) : digest;
}

function toUnlocked({ entry, summary }: Requirements): ValidatedRequirements {
  const file = createRequirementFile("requirements.txt", Buffer.from(summary.text), entry.uri);
  return { files: [file], identity: file.sha256, unlocked: summary.text };
}

function toLocked(locked: LockWithFiles, { entry, summary }: Requirements): ValidatedRequirements {
  const contents = locked.lock.packages.flatMap(({ local }) => local?.sha256 ?? []);
  return {
    files: listLockFiles(locked, entry.uri),
    identity: contents.reduce((digest, next) => sha256(digest + next), getIdentity(summary)),
    lock: summarizeLock(locked.lock),
  };
}
