// A run's project files: the local modules that its code imports, and the files in `run.include`.
import { posix } from "node:path";
import pMap from "p-map";
import { getParentUri, INCLUDE_PATH } from "../../config/code/includes.ts";
import { hasSecretContent, isSecretPath } from "../../config/code/secret-files.ts";
import type { ResolvedConfig } from "../../config/resolve.ts";
import { getUploadedFileUri, getUploadManifestUri, isUpload } from "../../domain/run/locations.ts";
import type { ParsedConfig } from "../../extension/config.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import { formatBytes } from "../../schema/limits.ts";
import {
  MAX_PROJECT_BYTES,
  MAX_PROJECT_FILES,
  type Project,
  type ProjectInspection,
  ProjectManifest,
} from "../../schema/project.ts";
import { catchPermanentError, PermanentError, TooLargeError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";
import { getScalarText, getSubtree } from "../../util/tree.ts";
import { isGcsUri } from "../../util/uri.ts";
import {
  excludeSecretFile,
  listIncludedFiles,
  type ProjectFileReference,
} from "./included-files.ts";
import { rejectUnreadable, type ValidationContext } from "./validation-context.ts";

const READ_CONCURRENCY = 8;
const SIZE_FIX =
  "Keep large data in a bucket. A local run also reads files that are not in `run.include`.";

export interface LoadedProject {
  readonly project: Project;
  /** Sorted by name. */
  readonly files: readonly LoadedFile[];
}

/** Identifies a run among those of one config. */
export function getManifestKey({ taskConfig }: ParsedConfig): string {
  return taskConfig.plugins.map(({ kind, rawValue }) => `${kind}/${rawValue}`).join();
}

/** Reads the files that are known without running Python. `moduleFiles` are staged already. */
export async function loadProject(
  { config, work }: ResolvedConfig,
  moduleFiles: readonly LoadedFile[],
  context: ValidationContext,
): Promise<LoadedProject> {
  const { environment, objects, inspector } = context;
  const configUri = config.uri ?? "";
  const datasetUri = (work.newDataset ?? work.sourceDataset)?.uri;
  // The other splits are written beside this one.
  const isSplit = datasetUri?.endsWith(
    `/${getScalarText(getSubtree(config.tree, ["run", "split"]))}`,
  );
  const outputUri = datasetUri && isSplit ? getParentUri(datasetUri) : datasetUri;
  const ignored_paths = [outputUri, environment.stateDirectory].filter((uri) => uri !== undefined);
  const project = {
    directory: inspector && configUri.startsWith("/") ? posix.dirname(configUri) : null,
    directory_name: posix.basename(getParentUri(configUri)),
    import_paths: [],
    ignored_paths,
  };
  // See `bundleJobProject`.
  if (config.task.program !== "worker") return { project, files: [] };
  const isUploaded = isUpload(configUri, environment) && !context.offline;
  const manifest = isUploaded ? await objects.read(getUploadManifestUri(configUri)) : undefined;
  const uploaded = manifest && tryParseJson(ProjectManifest, manifest.bytes)?.runs;
  const { files: uploadedFiles, ...layout } = uploaded?.[getManifestKey(config)] ?? {};
  const references =
    uploadedFiles?.map(({ name, sha256: hash }) => ({
      name,
      uri: getUploadedFileUri(configUri, hash),
      at: INCLUDE_PATH,
      isExplicit: true,
    })) ?? (await listIncludedFiles(config, ignored_paths, context));
  const moduleUris = new Set(moduleFiles.map(({ uri }) => uri));
  const unstaged = references.filter(({ uri }) => !moduleUris.has(uri));
  const files = await addFiles([], unstaged, { config, allowsSecrets: false }, context);
  return { project: { ...project, ...layout }, files };
}

/** Adds the modules that the worker found, and checks the data files that it saw the code read. */
export async function applyProjectInspection(
  { config, executor }: ResolvedConfig,
  loaded: LoadedProject,
  { modules, import_paths, data_files }: ProjectInspection,
  context: ValidationContext,
): Promise<LoadedProject> {
  const at = config.taskConfig.plugins[0]?.at ?? INCLUDE_PATH;
  const references = modules.map((name) => {
    const uri = posix.resolve(loaded.project.directory ?? "/", name);
    return { name, uri, at, isExplicit: true };
  });
  const options = { config, allowsSecrets: executor.isLocal };
  const files = await addFiles(loaded.files, references, options, context);
  if (!executor.isLocal) requireIncludedData(data_files, files, config);
  return { project: { ...loaded.project, import_paths }, files };
}

function requireIncludedData(
  readPaths: readonly string[],
  files: readonly LoadedFile[],
  { diagnostics }: ParsedConfig,
): void {
  const isWithinPath = (name: string, path: string): boolean =>
    name === path || (path.endsWith("/") && name.startsWith(path));
  const unstaged = readPaths.filter((path) => !files.some(({ name }) => isWithinPath(name, path)));
  for (const path of unstaged.filter(isSecretPath)) {
    diagnostics.warn(`The code reads ${path}, which is never uploaded: it may hold credentials.`);
  }
  const missing = unstaged.filter(
    (path) =>
      !isSecretPath(path) && !unstaged.some((other) => other !== path && isWithinPath(path, other)),
  );
  if (missing.length === 0) return;
  const entries = missing.slice(0, 20).map((path) => {
    const entry = path.startsWith("../") ? path : `./${path}`;
    return /^[\w./-]+$/.test(entry) ? entry : JSON.stringify(entry);
  });
  diagnostics.reject(
    INCLUDE_PATH,
    `omits ${entries.join(", ")}, which the code reads, and a data file is uploaded only if it is listed`,
    `Add under \`run\`: include: [${entries.join(", ")}]`,
  );
}

export async function addFiles(
  existing: readonly LoadedFile[],
  references: readonly ProjectFileReference[],
  { config, allowsSecrets }: { readonly config: ParsedConfig; readonly allowsSecrets: boolean },
  { objects }: ValidationContext,
): Promise<LoadedFile[]> {
  const { diagnostics } = config;
  const files = new Map(existing.map((file) => [file.name, file]));
  const pending = new Map(
    references.flatMap((file) => (files.has(file.name) ? [] : [[file.name, file]])),
  );
  if (files.size + pending.size > MAX_PROJECT_FILES) {
    const cause = `and the local modules have more than the limit of ${MAX_PROJECT_FILES} files`;
    diagnostics.reject(INCLUDE_PATH, cause, `Put them in one archive. ${SIZE_FIX}`);
    return [...existing];
  }
  let remainingBytes = existing.reduce((sum, { bytes }) => sum - bytes.length, MAX_PROJECT_BYTES);
  const loadFile = async (reference: ProjectFileReference): Promise<void> => {
    const { name, uri, at } = reference;
    if (remainingBytes < 0) return;
    const content = await catchPermanentError(objects.read(uri, { maxBytes: remainingBytes }));
    if (content instanceof TooLargeError) {
      remainingBytes = -1;
    } else if (content instanceof PermanentError) {
      rejectUnreadable(at, content, diagnostics);
    } else if (content === undefined) {
      const fix = isGcsUri(uri) ? "Upload it again." : "Restore it.";
      diagnostics.reject(at, `${name} no longer exists`, fix, { missing_file: true });
    } else if (!allowsSecrets && hasSecretContent(content.bytes)) {
      excludeSecretFile(reference, config);
    } else {
      const { bytes } = content;
      remainingBytes -= bytes.length;
      files.set(name, { role: "project", name, uri, sha256: sha256(bytes), bytes });
    }
  };
  await pMap(pending.values(), loadFile, { concurrency: READ_CONCURRENCY });
  if (remainingBytes < 0) {
    const cause = `and the local modules are larger than the limit of ${formatBytes(MAX_PROJECT_BYTES)}`;
    diagnostics.reject(INCLUDE_PATH, cause, SIZE_FIX);
  }
  return [...files.values()].toSorted((a, b) => (a.name < b.name ? -1 : 1));
}
