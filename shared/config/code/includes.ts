// The patterns of `run.include`. Nothing here reads storage.
import { posix } from "node:path";
import type { ConfigDocument } from "../../extension/config.ts";
import { getScalarText, getSubtree, isList, type Path } from "../../util/tree.ts";
import { hasScheme, isWithin, resolveConfigPath } from "../../util/uri.ts";

export interface IncludePattern {
  readonly rawValue: string;
  readonly at: Path;
  /** A file or a directory. For a glob, the directory before its first wildcard. */
  readonly baseUri: string;
  /** Relative to `baseUri`. Undefined if the pattern has no wildcard. */
  readonly glob: string | undefined;
}

export const INCLUDE_PATH = ["run", "include"];
/** The suffix of the file that a deployment writes beside a config in its bucket. */
export const RESPONSE_SUFFIX = ".answer.txt";

export function listIncludePatterns({ tree, uri, diagnostics }: ConfigDocument): IncludePattern[] {
  const entries = getSubtree(tree, INCLUDE_PATH);
  if (!isList(entries) || diagnostics.hasError(INCLUDE_PATH)) return [];
  return entries.flatMap((entry, index) => {
    const at = [...INCLUDE_PATH, index];
    const rawValue = getScalarText(entry) ?? "";
    if (hasScheme(rawValue) || rawValue.startsWith("/")) {
      const cause = `is ${rawValue}, but must be a path relative to the config`;
      diagnostics.reject(at, cause, "Copy or link the file into the config's directory.");
      return [];
    }
    const segments = rawValue.split("/");
    const globIndex = segments.findIndex((segment) => /[*?[{]/.test(segment));
    const basePath = globIndex < 0 ? rawValue : [".", ...segments.slice(0, globIndex)].join("/");
    // A bucket's top level has no object name, so a file in the base is resolved instead.
    const childUri = diagnostics.unwrap(at, resolveConfigPath(basePath && `${basePath}/_`, uri));
    const glob = globIndex < 0 ? undefined : segments.slice(globIndex).filter(Boolean).join("/");
    return childUri === undefined ? [] : { rawValue, at, baseUri: getParentUri(childUri), glob };
  });
}

export function getParentUri(uri: string): string {
  return uri.slice(0, uri.lastIndexOf("/"));
}

/** A wildcard or a directory matches no hidden file, unless the glob itself has the leading dot. */
export function matchesPattern(
  uri: string,
  { baseUri, glob }: Pick<IncludePattern, "baseUri" | "glob">,
): boolean {
  if (uri === baseUri) return glob === undefined;
  if (!isWithin(uri, baseUri) || uri.endsWith("/") || uri.endsWith(RESPONSE_SUFFIX)) return false;
  const path = uri.slice(baseUri.length + 1);
  return !path.includes("__pycache__/") && posix.matchesGlob(path, glob ?? "**");
}

/** Whether a file below `directoryUri` can match. It keeps a search out of unrelated directories. */
export function mayMatchWithin(directoryUri: string, { baseUri, glob }: IncludePattern): boolean {
  const path = directoryUri.slice(baseUri.length + 1);
  const segments = (glob ?? "**").split("/");
  if (/\{[^}]*\//.test(glob ?? "")) return true;
  const depth = path.split("/").length;
  const recursiveIndex = segments.indexOf("**");
  const isRecursive = recursiveIndex >= 0 && recursiveIndex < depth;
  if (!isRecursive && depth >= segments.length) return false;
  const prefix = segments.slice(0, isRecursive ? recursiveIndex + 1 : depth).join("/");
  return posix.matchesGlob(path, prefix);
}

/** The path of `uri` relative to the directory of `configUri`. */
export function getProjectPath(uri: string, configUri: string): string {
  return posix.relative(posix.dirname(`/${configUri}`), `/${uri}`);
}
