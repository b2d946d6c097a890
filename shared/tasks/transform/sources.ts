import { expandDatePlaceholder } from "../../config/date-placeholders.ts";
import type { ConfigDocument, ExecutionContext, UriReference } from "../../extension/config.ts";
import { isList, getSubtree, type KeyPath } from "../../util/tree.ts";
import {
  hasScheme,
  isGcsUri,
  mapBucketUri,
  parseGcsUri,
  resolveConfigPath,
} from "../../util/uri.ts";

/** One entry of `transform.input`. */
export interface InputSource extends UriReference {
  /** Matches paths relative to `uri`. Undefined for a file, a directory or a dataset. */
  readonly glob: string | undefined;
}

export const GLOB_CHARACTER = /[*?[{]/;
/** The time to match a name is polynomial in its length, with this degree. */
const MAX_WILDCARDS = 6;

/** Undefined if any entry is invalid. */
export function resolveSources(
  rawValues: readonly string[] | undefined,
  document: ConfigDocument,
  context: ExecutionContext,
): InputSource[] | undefined {
  const { diagnostics, tree } = document;
  const at = ["transform", "input"];
  const fix = "Name a file, glob, directory or published dataset.";
  const values = diagnostics.requireValue(at, rawValues, fix);
  if (values === undefined || diagnostics.hasError(at)) return undefined;
  if (values.length === 0) return diagnostics.reject(at, "is an empty list", fix);
  const sources = values.map((value, index) =>
    resolveSource(value, isList(getSubtree(tree, at)) ? [...at, index] : at, document, context),
  );
  return sources.every((source) => source !== undefined) ? sources : undefined;
}

function resolveSource(
  rawValue: string,
  at: KeyPath,
  document: ConfigDocument,
  { environment, executor }: ExecutionContext,
): InputSource | undefined {
  const { diagnostics } = document;
  // The glob is split off first, since the config's directory may contain glob characters.
  const text = expandDatePlaceholder(at, rawValue, document);
  const segments = text.split("/");
  const globIndex = segments.findIndex((segment) => GLOB_CHARACTER.test(segment));
  const glob = globIndex < 0 ? undefined : segments.slice(globIndex).join("/");
  const base = glob === undefined ? text : text.slice(0, -glob.length) || ".";
  if ((glob?.match(/\*+/g)?.length ?? 0) > MAX_WILDCARDS) {
    const cause = `has more than ${MAX_WILDCARDS} wildcards`;
    return diagnostics.reject(at, cause, "Use a simpler glob, or a list of globs.");
  }
  const isUri = hasScheme(base) || /^gs(?::|\/\/)/.test(base);
  const uri = diagnostics.unwrap(
    at,
    isUri ? parseGcsUri(base) : resolveConfigPath(base, document.uri),
  );
  if (uri === undefined) return undefined;
  if (!isGcsUri(uri) && !executor.isLocal) {
    const fix = "Copy the files to a bucket and name them by their gs:// URI, or run with --local.";
    return diagnostics.reject(at, `is the local path ${uri}, which Dataproc cannot read`, fix);
  }
  const isMapped = isGcsUri(uri) && executor.isLocal;
  return { at, glob, uri: isMapped ? mapBucketUri(uri, environment.bucketDirectory) : uri };
}
