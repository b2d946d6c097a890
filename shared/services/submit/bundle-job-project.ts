// Converts a job's local modules, and the files in `run.include`, to entries of its Spark lists.
import { posix } from "node:path";
import { crc32c } from "node:zlib";
import { getProjectPath, INCLUDE_PATH } from "../../config/code/includes.ts";
import type { ResolvedConfig } from "../../config/resolve.ts";
import type { ParsedConfig } from "../../extension/config.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import type { ProgramFile } from "../../schema/program-files.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { toPath } from "../../util/tree.ts";
import { isGcsUri, isWithin } from "../../util/uri.ts";
import { listIncludedFiles, type ProjectFileReference } from "./included-files.ts";
import { addFiles } from "./load-project.ts";
import type { PinnedFile } from "./pin-program-files.ts";
import type { ValidationContext } from "./validation-context.ts";

/** A zip archive stores local time, so a fixed local date gives the same bytes in every time zone. */
const ZIP_MTIME = new Date(2000, 0, 1);

/** Each result's `name` is its path on Python's import path. */
async function listModules(
  scripts: readonly PinnedFile[],
  { diagnostics }: ParsedConfig,
  { inspector }: ValidationContext,
): Promise<ProjectFileReference[]> {
  const references: ProjectFileReference[] = [];
  for (const { source, at } of scripts) {
    if (!inspector || source instanceof Uint8Array || isGcsUri(source.uri)) continue;
    const found = await catchPermanentError(inspector.findLocalModules(source.uri));
    if (found instanceof PermanentError) {
      diagnostics.reject(at, found.message, found.remedy);
      continue;
    }
    const resolveFromSource = (path: string): string =>
      posix.resolve(posix.dirname(source.uri), path);
    const roots = [".", ...found.import_paths]
      .map(resolveFromSource)
      .sort((a, b) => b.length - a.length);
    for (const uri of found.modules.map(resolveFromSource)) {
      const root = roots.find((candidate) => isWithin(uri, candidate)) ?? resolveFromSource(".");
      references.push({ name: posix.relative(root, uri), uri, at: toPath(at), isExplicit: true });
    }
  }
  return references;
}

/** Python imports a namespace package from a zip archive only if its directories have entries. */
async function createZip(entries: readonly (readonly [string, Uint8Array])[]): Promise<Uint8Array> {
  const { zipSync } = await import("fflate");
  const directories = entries.flatMap(([path]) =>
    [...path.matchAll(/\//g)].map(({ index }) => [path.slice(0, index + 1), new Uint8Array()]),
  );
  return zipSync(Object.fromEntries([...directories, ...entries]), { level: 0, mtime: ZIP_MTIME });
}

/** Spark distributes only single files, so each top-level directory becomes an archive. */
async function bundleEntry(topName: string, files: readonly LoadedFile[]): Promise<PinnedFile[]> {
  const pinFile = (fields: Pick<ProgramFile, "key" | "name" | "alias">, source: Uint8Array) => ({
    file: {
      ...fields,
      entry: null,
      size: source.length,
      crc32c: crc32c(source),
      sha256: sha256(source),
    },
    at: INCLUDE_PATH,
    source,
  });
  const isModule = ({ name }: LoadedFile): boolean => name.endsWith(".py");
  const single = files.find(({ name }) => name === topName);
  if (single)
    return [pinFile({ key: isModule(single) ? "py_files" : "files", name: topName }, single.bytes)];
  const bundles: PinnedFile[] = [];
  if (files.some(isModule)) {
    const zip = await createZip(files.map(({ name, bytes }) => [name, bytes]));
    bundles.push(pinFile({ key: "py_files", name: `${topName}.modules.zip` }, zip));
  }
  if (!files.every(isModule)) {
    const zip = await createZip(
      files.map(({ name, bytes }) => [name.slice(topName.length + 1), bytes]),
    );
    bundles.push(pinFile({ key: "archives", name: `${topName}.files.zip`, alias: topName }, zip));
  }
  return bundles;
}

/** `listed` has the files that the `job` block names, which are not added again. */
export async function bundleJobProject(
  { config, work }: ResolvedConfig,
  listed: readonly PinnedFile[],
  context: ValidationContext,
): Promise<PinnedFile[]> {
  const { diagnostics, taskConfig } = config;
  const main = taskConfig.programFiles?.find(({ key }) => key === "main");
  const scripts = listed.filter(
    ({ file: { key, name, entry } }) =>
      ["main", "py_files"].includes(key) && name.endsWith(".py") && !isGcsUri(entry ?? ""),
  );
  const ignoredUris = [work.newDataset?.uri, context.environment.stateDirectory].filter(
    (uri) => uri !== undefined,
  );
  // The main file runs in the working directory, so the files below it keep their paths from it.
  const included = (await listIncludedFiles(config, ignoredUris, context)).map((file) =>
    main && isWithin(file.uri, posix.dirname(main.uri))
      ? { ...file, name: getProjectPath(file.uri, main.uri) }
      : file,
  );
  const listedNames = new Set(listed.map(({ file }) => file.name));
  const references = [...(await listModules(scripts, config, context)), ...included].filter(
    ({ name, at }) => {
      if (!name.startsWith("../")) return !listedNames.has(name);
      const cause = `${name} is outside the directories of the config and the main file`;
      return diagnostics.reject(at, cause, "List it in `job.files` or `job.py_files`.");
    },
  );
  const files = await addFiles([], references, { config, allowsSecrets: false }, context);
  const groups = Map.groupBy(files, ({ name }) => name.split("/")[0] ?? name);
  return (await Promise.all([...groups].map(([name, group]) => bundleEntry(name, group)))).flat();
}
