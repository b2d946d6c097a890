import { posix } from "node:path";
import { crc32c } from "node:zlib";
import pMap from "p-map";
import { hasSecretContent, isSecretPath } from "../../config/code/secret-files.ts";
import type { ResolvedConfig } from "../../config/resolve.ts";
import { isUpload } from "../../domain/run/locations.ts";
import {
  getProgramManifestUri,
  getUploadedProgramFileUri,
} from "../../domain/run/program-files.ts";
import type { ParsedConfig, ProgramFileReference } from "../../extension/config.ts";
import { REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import { formatBytes, MAX_TEXT_FILE_BYTES } from "../../schema/limits.ts";
import {
  MAX_LOCAL_PROGRAM_FILE_BYTES,
  MAX_PROGRAM_FILES,
  type ProgramFile,
  ProgramManifest,
} from "../../schema/program-files.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";
import type { KeyPath } from "../../util/tree.ts";
import { isGcsUri, mapBucketUri } from "../../util/uri.ts";
import { bundleJobProject } from "./bundle-job-project.ts";
import { checkDeploymentAccess } from "./load-code-file.ts";
import { canAccess, rejectUnreadable, type ValidationContext } from "./validation-context.ts";

export interface PinnedFile {
  readonly file: ProgramFile;
  readonly at: KeyPath;
  /** The generation to copy, or content that is already in memory. */
  readonly source: ObjectInfo | Uint8Array;
}

const CONCURRENCY = { concurrency: REQUEST_CONCURRENCY };
/** A local file is in memory while it is hashed. */
const LARGE_FILE_CONCURRENCY = 4;
/** Spark reads a staged URI as a comma-separated list of globs. */
const UNSUPPORTED_CHARACTER = /[\s,#%*?[\]{}\\:]/;

/** Returns at most one page more than `MAX_PROGRAM_FILES` objects, sorted by URI. */
async function listMatches(
  uri: string,
  glob: string | undefined,
  objects: ObjectStore,
): Promise<ObjectInfo[]> {
  if (glob === undefined) return [await objects.stat(uri)].filter((info) => info !== undefined);
  const prefix = uri.slice(0, -glob.length);
  const directoryLength = prefix.lastIndexOf("/") + 1;
  const { default: picomatch } = await import("picomatch");
  const matchesGlob = picomatch(uri.slice(directoryLength), { noextglob: true, nonegate: true });
  const isMatch = (info: ObjectInfo): boolean =>
    !info.uri.endsWith("/") && matchesGlob(info.uri.slice(directoryLength));
  const matches: ObjectInfo[] = [];
  for await (const page of objects.list(prefix)) {
    if (matches.push(...page.filter(isMatch)) > MAX_PROGRAM_FILES) break;
  }
  return matches.sort((a, b) => (a.uri < b.uri ? -1 : 1));
}

async function isSecretFile({ uri, size }: ObjectInfo, objects: ObjectStore): Promise<boolean> {
  if (isSecretPath(uri) || size > MAX_TEXT_FILE_BYTES) return isSecretPath(uri);
  const content = await catchPermanentError(objects.read(uri));
  return content !== undefined && "bytes" in content && hasSecretContent(content.bytes);
}

async function findSources(
  reference: ProgramFileReference,
  config: ParsedConfig,
  context: ValidationContext,
): Promise<ObjectInfo[] | undefined> {
  const { diagnostics } = config;
  const { key, at, glob } = reference;
  const { deployment, bucketDirectory } = context.environment;
  if (deployment) checkDeploymentAccess(reference, config, deployment);
  // Offline validation reads no bucket, and so not its local directory either.
  const isMapped = isGcsUri(reference.uri) && !context.offline && bucketDirectory !== undefined;
  const uri = isMapped ? mapBucketUri(reference.uri, bucketDirectory) : reference.uri;
  if (!canAccess({ uri, at }, context, diagnostics)) return undefined;
  const matches = await catchPermanentError(listMatches(uri, glob, context.objects));
  if (matches instanceof PermanentError) return rejectUnreadable(at, matches, diagnostics);
  if (matches.length === 0) {
    const fix = isMapped
      ? `A local run reads ${reference.uri} from that path. Copy it there, or give a path relative to the config.`
      : "Copy it there, or correct the entry. A path is relative to the config's directory.";
    const cause = `${uri} ${glob === undefined ? "does not exist" : "matches no file"}`;
    return diagnostics.reject(at, cause, fix, { missing_file: true });
  }
  if (key === "main" && matches.length > 1) {
    return diagnostics.reject(at, `matches ${matches.length} files; expected 1`, "Name one file.");
  }
  for (const match of matches) {
    const character = UNSUPPORTED_CHARACTER.exec(posix.basename(match.uri))?.[0];
    if (character !== undefined) {
      const cause = `the name of ${match.uri} contains ${JSON.stringify(character)}, which Spark misreads`;
      return diagnostics.reject(at, cause, "Rename the file.");
    }
    if (!isGcsUri(reference.uri) && (await isSecretFile(match, context.objects))) {
      const cause = `${match.uri} looks like a credentials file, which is never staged`;
      return diagnostics.reject(
        at,
        cause,
        "Store credentials in Secret Manager, or give a gs:// URI.",
      );
    }
    if (!isGcsUri(match.uri) && match.size > MAX_LOCAL_PROGRAM_FILE_BYTES) {
      const cause = `${match.uri} is larger than the limit of ${formatBytes(MAX_LOCAL_PROGRAM_FILE_BYTES)} for a local file`;
      return diagnostics.reject(at, cause, "Have the job read it from a bucket.");
    }
  }
  return matches;
}

/** The generation identifies a large object, and a file that has been replaced since its listing. */
async function readVersion(
  source: ObjectInfo,
  objects: ObjectStore,
): Promise<Pick<ProgramFile, "size" | "crc32c" | "sha256" | "generation">> {
  const { uri, size, generation } = source;
  const isHashed = !isGcsUri(uri) || size <= MAX_TEXT_FILE_BYTES;
  const content = isHashed ? await objects.read(uri, { generation }) : undefined;
  if (content === undefined) return { size, crc32c: await source.crc32c(), generation };
  return { size, crc32c: crc32c(content.bytes), sha256: sha256(content.bytes) };
}

async function pinReferences(
  references: readonly ProgramFileReference[],
  config: ParsedConfig,
  context: ValidationContext,
): Promise<PinnedFile[]> {
  const findMatches = async (reference: ProgramFileReference) =>
    ((await findSources(reference, config, context)) ?? []).map((source) => ({
      ...reference,
      source,
    }));
  const matches = (await pMap(references, findMatches, CONCURRENCY)).flat();
  const pinFile = async ({ key, entry, at, source }: (typeof matches)[number]) => {
    const version = await catchPermanentError(readVersion(source, context.objects));
    if (version instanceof PermanentError)
      return rejectUnreadable(at, version, config.diagnostics) ?? [];
    return [{ file: { key, entry, name: posix.basename(source.uri), ...version }, at, source }];
  };
  const concurrency = matches.every(({ source }) => source.size <= MAX_TEXT_FILE_BYTES)
    ? REQUEST_CONCURRENCY
    : LARGE_FILE_CONCURRENCY;
  return (await pMap(matches.slice(0, MAX_PROGRAM_FILES + 1), pinFile, { concurrency })).flat();
}

/** The files that the client uploaded with the config. Undefined for any other config. */
async function pinUploadedFiles(
  { uri: configUri, diagnostics }: ParsedConfig,
  { objects, environment, offline }: ValidationContext,
): Promise<PinnedFile[] | undefined> {
  if (configUri === null || offline || !isUpload(configUri, environment)) return undefined;
  const content = await objects.read(getProgramManifestUri(configUri), {
    maxBytes: MAX_TEXT_FILE_BYTES,
  });
  const manifest = content && tryParseJson(ProgramManifest, content.bytes);
  const pinFile = async (file: ProgramFile): Promise<PinnedFile[]> => {
    const source = await objects.stat(getUploadedProgramFileUri(configUri, file));
    if (source) return [{ file, at: "job", source }];
    const cause = `the uploaded copy of ${file.name} no longer exists`;
    return (
      diagnostics.reject("job", cause, "Submit the config again.", { missing_file: true }) ?? []
    );
  };
  return manifest && (await pMap(manifest.files, pinFile, CONCURRENCY)).flat();
}

/** Whether the file comes from the config's project, as opposed to a `gs://` entry. */
export function isProjectFile({ entry }: Pick<ProgramFile, "entry">): boolean {
  return !isGcsUri(entry ?? "");
}

/** Finds the current generation and checksum of each file of a job. It writes nothing. */
export async function pinProgramFiles(
  resolved: ResolvedConfig,
  context: ValidationContext,
): Promise<PinnedFile[]> {
  const { config } = resolved;
  const { programFiles } = config.taskConfig;
  if (programFiles === undefined) return [];
  const uploaded = await pinUploadedFiles(config, context);
  const references = programFiles.filter((reference) => !uploaded || !isProjectFile(reference));
  const listed = await pinReferences(references, config, context);
  const files = [...listed, ...(uploaded ?? (await bundleJobProject(resolved, listed, context)))];
  if (files.length > MAX_PROGRAM_FILES) {
    config.diagnostics.reject(
      "job",
      `has more than ${MAX_PROGRAM_FILES} files`,
      "Put them in an archive.",
    );
  }
  return files;
}
