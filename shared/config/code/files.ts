import { posix } from "node:path";
import type { ParsedConfig } from "../../extension/config.ts";
import type { CodeFile } from "../../schema/spec.ts";
import type { Path } from "../../util/tree.ts";
import { hasScheme, resolveConfigPath } from "../../util/uri.ts";
import { getProjectPath } from "./includes.ts";
import { parseModuleReference } from "./plugins.ts";

/** A file of the user's that is staged for the workers. */
export interface CodeFileReference extends Omit<CodeFile, "sha256"> {
  /** The path as the config has it. */
  readonly rawValue: string;
  readonly at: Path;
}

type UnresolvedFile = Omit<CodeFileReference, "uri">;

/** Valid in a URI, in a Spark property's list and on any file system. */
const STAGED_NAME = /^[\p{L}\d_][\p{L}\p{M}\d_.+-]{0,199}$/u;

function listModuleFiles({ taskConfig, diagnostics }: ParsedConfig): UnresolvedFile[] {
  return taskConfig.plugins.flatMap(({ rawValue, at }) => {
    const path = parseModuleReference(rawValue)?.path;
    if (path) return [{ role: "module", name: posix.basename(path), rawValue: path, at }];
    if (!/^\w[\w.-]*$/.test(rawValue) || rawValue.endsWith(".py")) {
      const fix = "Write a plugin's name, or a file and its function, like ./my_gen.py:generate.";
      diagnostics.reject(at, "names neither a plugin nor a function in a file", fix);
    }
    return [];
  });
}

function listPackageFiles({ dataproc, diagnostics, task }: ParsedConfig): UnresolvedFile[] {
  const listPath = dataproc.getKeyPath("extra_packages");
  const packages = dataproc.values.extra_packages ?? [];
  if (packages.length > 0 && task.program !== "worker") {
    diagnostics.reject(
      listPath,
      "lists plugins, which a `job` does not load",
      "Use `job.py_files`.",
    );
    return [];
  }
  return packages.flatMap((rawValue, index) => {
    const at = [...listPath, index];
    if (/\.(?:whl|zip)$/.test(rawValue)) {
      // Spark does not load a .whl file, although a wheel is a zip archive.
      const name = posix.basename(rawValue).replace(/\.whl$/, ".zip");
      return [{ role: "package", name, rawValue, at }];
    }
    const cause = rawValue.trim() === "" ? "is blank" : "must end in .whl or .zip";
    diagnostics.reject(at, cause, "Name a wheel, as built by `uv build --wheel` or `pip wheel`.");
    return [];
  });
}

function resolveFileUri(file: UnresolvedFile, config: ParsedConfig): string | undefined {
  const { diagnostics } = config;
  if (hasScheme(file.rawValue)) {
    const fix = "Put the file beside the config, and give its relative path.";
    return diagnostics.reject(file.at, "is a URI, but must be a path relative to the config", fix);
  }
  if (!STAGED_NAME.test(file.name)) {
    const fix = "Use only letters, digits and `_.+-` in its name, and `/` between directories.";
    return diagnostics.reject(file.at, "has a file name that cannot be staged", fix);
  }
  return diagnostics.unwrap(file.at, resolveConfigPath(file.rawValue, config.uri));
}

/** The files that a config references, in the order in which workers load them. None is read. */
export function listCodeFiles(config: ParsedConfig): CodeFileReference[] {
  const unresolved = [...listModuleFiles(config), ...listPackageFiles(config)];
  const rawValue = config.taskConfig.requirements;
  if (rawValue !== undefined) {
    unresolved.push({
      role: "requirements",
      name: "requirements.txt",
      rawValue,
      at: ["requirements"],
    });
  }
  const files = new Map<string, CodeFileReference>();
  for (const file of unresolved) {
    const uri = resolveFileUri(file, config);
    if (uri === undefined) continue;
    const previous = files.get(file.name);
    if (previous === undefined) {
      const isInProject = file.role === "module" && config.uri !== null;
      const path = isInProject ? getProjectPath(uri, config.uri) : file.name;
      files.set(file.name, { ...file, uri, ...(path !== file.name && { path }) });
    } else if (previous.uri !== uri || file.role === "package") {
      const cause = `would be staged as ${file.name}, as ${previous.rawValue} is`;
      config.diagnostics.reject(file.at, cause, "Remove or rename one of them.");
    }
  }
  return [...files.values()];
}

/** The files of a config and of its follow-ups, without duplicates. */
export function listAllCodeFiles(config: ParsedConfig): CodeFileReference[] {
  const files = [...listCodeFiles(config), ...config.followUps.flatMap(listAllCodeFiles)];
  return files.filter((file, index) => files.findIndex(({ uri }) => uri === file.uri) === index);
}
