import { posix } from "node:path";
import picomatch from "picomatch";
import type { InputContext, PublishedDataset } from "../../extension/inputs.ts";
import { resolveLinks } from "../../ports/delete-files.ts";
import type { ObjectInfo, ObjectStore } from "../../ports/object-store.ts";
import { formatWorkId } from "../../schema/values.ts";
import type { InputError } from "../../util/errors.ts";
import { isGcsUri, isWithin } from "../../util/uri.ts";
import type { InputFormat } from "./manifest.ts";
import { GLOB_CHARACTER, type InputSource } from "./sources.ts";

/** Submission holds every file's entry in memory. */
export const MAX_INPUT_FILES = 250_000;
export const TOO_MANY_FILES: InputError = {
  // A getter, because the first `toLocaleString` call takes 15 ms.
  get cause() {
    return `has more than ${MAX_INPUT_FILES.toLocaleString("en-US")} files`;
  },
  fix: "Divide them among several runs, or combine them into larger files.",
};

export interface ListedFile {
  /** Relative to the source. */
  readonly path: string;
  readonly info: ObjectInfo;
  /** Set if the file's dataset determines it. */
  readonly format?: InputFormat;
}

/** Dot files, directories such as `_temporary`, and markers such as `_SUCCESS`. */
const HIDDEN_PATH = /(?:^|\/)(?:\.|_[^/]*\/|_[^/.]*$|$)/;
const GLOB_OPTIONS = { noextglob: true, nonegate: true, windows: false, posix: true };

/** Returns the files of `source`: in shard order for a dataset, and otherwise sorted by path. */
export async function listSource(
  source: InputSource,
  outputUri: string,
  context: InputContext,
): Promise<ListedFile[] | InputError> {
  const { objects } = context;
  const { uri, glob } = source;
  const name = glob === undefined ? uri : `${uri}/${glob}`;
  if (overlapsOutput(source, outputUri, objects)) {
    return {
      cause: `${name} overlaps storage.path, ${outputUri}`,
      fix: "Put the output outside the input.",
    };
  }
  // A file's own name may contain glob characters.
  const isBucket = /^gs:\/\/[^/]+$/.test(name);
  const info = isBucket ? undefined : await objects.stat(name);
  if (info) return [{ path: posix.basename(name), info }];

  const dataset = glob === undefined ? await context.readDataset(uri) : undefined;
  const files = await (dataset
    ? listDataset(uri, dataset, objects)
    : listDirectory(source, objects));
  if ("cause" in files || files.length > 0) return files;
  return {
    cause: glob ? `${name} matches no file` : `${name} does not exist, or has no data files`,
    fix: "Correct the path, which is relative to the config. In a glob, `**/` matches subdirectories.",
  };
}

/** Whether the source contains the output, or could match a file that the run writes. */
function overlapsOutput(
  { uri, glob }: InputSource,
  outputUri: string,
  objects: ObjectStore,
): boolean {
  const resolveRealPath = (path: string): string =>
    isGcsUri(path) ? path : resolveLinks(path, objects);
  const [base, output] = [resolveRealPath(uri), resolveRealPath(outputUri)];
  if (isWithin(base, output)) return true;
  if (!isWithin(output, base)) return false;
  if (glob === undefined || /\{[^}]*\//.test(glob)) return true;
  const patterns = glob.split("/");
  for (const [index, directory] of output
    .slice(base.length + 1)
    .split("/")
    .entries()) {
    const pattern = patterns[index] ?? "";
    if (pattern === "**") return true;
    if (index === patterns.length - 1 || pattern === "") return false;
    if (!picomatch.isMatch(directory, pattern, GLOB_OPTIONS)) return false;
  }
  return true;
}

async function listDirectory(
  { uri, glob }: InputSource,
  objects: ObjectStore,
): Promise<ListedFile[] | InputError> {
  const isMatch = glob === undefined ? () => true : picomatch(glob, GLOB_OPTIONS);
  const namePrefix = glob?.slice(0, glob.search(GLOB_CHARACTER)).split("\\")[0] ?? "";
  const files: ListedFile[] = [];
  for await (const page of objects.list(`${uri}/${namePrefix}`)) {
    for (const info of page) {
      const path = info.uri.slice(uri.length + 1);
      if (glob === undefined && /(?:^|\/)_delta_log\//.test(path)) {
        return {
          cause: `${uri} contains a Delta table (${path}), whose directory may have files of deleted rows`,
          fix: "Name a table that rootlast published by its own path. Export any other to Parquet.",
        };
      }
      if (!HIDDEN_PATH.test(path) && isMatch(path)) files.push({ path, info });
    }
    if (files.length > MAX_INPUT_FILES) return TOO_MANY_FILES;
  }
  return files.sort((a, b) => (a.path < b.path ? -1 : 1));
}

async function listDataset(
  uri: string,
  { format, paths }: PublishedDataset,
  objects: ObjectStore,
): Promise<ListedFile[] | InputError> {
  const isSignal = format === "signal_dataset";
  // A Signal Dataset's data shards have whole records, including their metadata.
  const dataPaths = isSignal ? paths.filter((path) => path.startsWith("objects/data/")) : paths;
  if (dataPaths.length > MAX_INPUT_FILES) return TOO_MANY_FILES;
  const infos = new Map<string, ObjectInfo | undefined>(dataPaths.map((path) => [path, undefined]));
  for await (const page of objects.list(`${uri}/`)) {
    for (const info of page) {
      const path = info.uri.slice(uri.length + 1);
      if (infos.has(path)) infos.set(path, info);
    }
  }
  const files: ListedFile[] = [];
  for (const [path, info] of infos) {
    if (info === undefined) {
      const fix = "`rootlast verify` lists every error in that dataset.";
      return { cause: `${uri}/${path} is missing from its dataset`, fix };
    }
    // The name of a Signal Dataset's shard depends on a random attempt number.
    const shardPath = `shards/${formatWorkId(files.length)}`;
    files.push(isSignal ? { path: shardPath, info, format: "signal_dataset" } : { path, info });
  }
  return files;
}
