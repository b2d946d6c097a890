import { posix } from "node:path";
import type { InputError } from "./errors.ts";

const SCHEME = /^[a-z][a-z\d+.-]*:\//i;
/** An object name has at most 1,024 bytes, and rootlast appends up to 300 to a prefix. */
const MAX_PREFIX_BYTES = 700;

export function isGcsUri(uri: string): boolean {
  return uri.startsWith("gs://");
}

export function hasScheme(text: string): boolean {
  return SCHEME.test(text);
}

export function trimTrailingSlash(text: string): string {
  let end = text.length;
  while (text[end - 1] === "/") end -= 1;
  return text.slice(0, end);
}

/** Whether `uri` equals `prefix` or is under it, comparing whole path segments. */
export function isWithin(uri: string, prefix: string): boolean {
  return `${uri}/`.startsWith(`${trimTrailingSlash(prefix)}/`);
}

export function areUrisOverlapping(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

/** Whether `path` is relative and normalized, so that it cannot leave its base directory. */
export function isRelativePath(path: string): boolean {
  return path.split("/").every((segment) => !["", ".", ".."].includes(segment));
}

/** Lists the parent directories of `uri`, from its bucket or top-level directory down. */
export function listAncestors(uri: string): string[] {
  const segments = uri.split("/");
  const top = isGcsUri(uri) ? 3 : 2;
  return segments.slice(top).map((_, index) => segments.slice(0, top + index).join("/"));
}

/** Returns the canonical form of a `gs://` URI, on which prefix comparisons are safe. */
export function parseGcsUri(text: string): string | InputError {
  const uri = trimTrailingSlash(text);
  const [bucket = "", ...segments] = uri.slice("gs://".length).split("/");
  if (!isGcsUri(uri) || !/^[a-z\d][a-z\d._-]*$/.test(bucket)) {
    const fix = "Write it like gs://my-bucket/prefix, with the bucket's name in lower case.";
    return { cause: "is not a Cloud Storage URI", fix };
  }
  if (segments.some((segment) => /^\.{0,2}$|[\p{Cc}\p{Cs}]/u.test(segment))) {
    const cause = "has a `.`, `..` or empty segment, or a control character";
    return { cause, fix: "Write the object's full path." };
  }
  if (Buffer.byteLength(uri) > MAX_PREFIX_BYTES) {
    return { cause: `is longer than ${MAX_PREFIX_BYTES} bytes`, fix: "Use a shorter path." };
  }
  return uri;
}

/** Parses a prefix to write under. Signal Dataset and Spark truncate a URI at `#` or `?`. */
export function parseGcsPrefix(text: string): string | InputError {
  if (!/[#?*]/.test(text)) return parseGcsUri(text);
  return { cause: "contains `#`, `?` or `*`, which URI parsers misread", fix: "Remove it." };
}

/** Resolves `path` against the directory of `configUri`, which is null for an inline config. */
export function resolveConfigPath(path: string, configUri: string | null): string | InputError {
  if (/^~|^\s*$|\p{Cc}/u.test(path)) {
    const cause = path.startsWith("~")
      ? "starts with `~`, which is not expanded"
      : "is blank, or contains a control character";
    return { cause, fix: "Write the path relative to the config." };
  }
  if (path.startsWith("/")) return posix.resolve(path);
  if (configUri === null) {
    const cause = "is a relative path, but an inline config has no directory";
    return { cause, fix: "Store the config beside its files, and send `config_uri` instead." };
  }
  if (!isGcsUri(configUri)) return posix.resolve(posix.dirname(configUri), path);
  const [bucket, ...segments] = configUri.slice("gs://".length).split("/");
  const objectName = posix.join(...segments.slice(0, -1), path);
  if (isWithin(objectName, "..")) {
    return { cause: "is outside the config's bucket", fix: "Keep the file in that bucket." };
  }
  return parseGcsUri(`gs://${bucket}/${objectName}`);
}

/** Maps `gs://b/k` to `<bucketDirectory>/b/k`, if there is a `bucketDirectory`. */
export function mapBucketUri(gcsUri: string, bucketDirectory: string | undefined): string {
  if (bucketDirectory === undefined) return gcsUri;
  return posix.join(bucketDirectory, gcsUri.slice("gs://".length));
}
