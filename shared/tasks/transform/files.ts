import pMap from "p-map";
import type { Diagnostics } from "../../extension/config.ts";
import type { InputContext } from "../../extension/inputs.ts";
import { REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { isWithin, listAncestors } from "../../util/uri.ts";
import { type ListedFile, listSource, MAX_INPUT_FILES, TOO_MANY_FILES } from "./listing.ts";
import type { InputFile, InputFormat } from "./manifest.ts";
import type { InputSource } from "./sources.ts";

const EXTENSIONS: readonly (readonly [InputFormat, RegExp])[] = [
  ["parquet", /\.(?:parquet|pq)$/i],
  ["jsonl", /\.(?:jsonl|ndjson|json)(?:\.(?:gz|bz2|zst|lz4|xz))?$/i],
  ["csv", /\.[ct]sv(?:\.(?:gz|bz2|zst|lz4|xz))?$/i],
];

export interface FileSelection {
  readonly sources: readonly InputSource[];
  /** `transform.format`. */
  readonly format: InputFormat | null;
  readonly outputUri: string;
}

/** Lists every source, and reads each file's checksum. A file that two sources match counts once. */
export async function listInputFiles(
  selection: FileSelection,
  context: InputContext,
  diagnostics: Diagnostics,
): Promise<InputFile[] | undefined> {
  const filesByUri = new Map<string, InputFile>();
  let isValid = true;
  for (const source of selection.sources) {
    const files = await catchPermanentError(pinSource(source, selection, context, diagnostics));
    if (files instanceof PermanentError) {
      diagnostics.reject(source.at, files.message, files.remedy, { code: "unreadable" });
    }
    isValid &&= Array.isArray(files);
    for (const file of Array.isArray(files) ? files : []) filesByUri.getOrInsert(file.uri, file);
    if (filesByUri.size > MAX_INPUT_FILES) {
      return diagnostics.reject("transform.input", TOO_MANY_FILES.cause, TOO_MANY_FILES.fix);
    }
  }
  return isValid ? disambiguatePaths([...filesByUri.values()]) : undefined;
}

async function pinSource(
  source: InputSource,
  { format, outputUri }: FileSelection,
  context: InputContext,
  diagnostics: Diagnostics,
): Promise<InputFile[] | undefined> {
  const listed = await listSource(source, outputUri, context);
  if ("cause" in listed) return diagnostics.reject(source.at, listed.cause, listed.fix);
  const getFormat = (file: ListedFile): InputFormat | undefined =>
    file.format ?? format ?? EXTENSIONS.find(([, pattern]) => pattern.test(file.path))?.[0];
  const unknown = listed.find((file) => getFormat(file) === undefined);
  if (unknown) {
    return diagnostics.reject(
      source.at,
      `includes ${unknown.info.uri}, whose extension is not that of Parquet, JSON Lines or CSV`,
      "Select the data files with a glob, or set transform.format to parquet, jsonl, csv or binary.",
    );
  }
  const pinFile = async (file: ListedFile): Promise<InputFile> => {
    const { uri, size, generation } = file.info;
    const crc32c = await file.info.crc32c();
    return { path: file.path, format: getFormat(file) ?? "binary", size, crc32c, uri, generation };
  };
  return pMap(listed, pinFile, { concurrency: REQUEST_CONCURRENCY });
}

/** Files of different sources that have one relative path would otherwise share their `rng`. */
function disambiguatePaths(files: InputFile[]): InputFile[] {
  const groups = [...Map.groupBy(files, ({ path }) => path).values()];
  const duplicates = new Set(groups.filter((group) => group.length > 1).flat());
  const [first] = duplicates;
  if (first === undefined) return files;
  const commonDirectory =
    listAncestors(first.uri).findLast((directory) =>
      duplicates.values().every(({ uri }) => isWithin(uri, directory)),
    ) ?? "";
  const prefix = commonDirectory && `${commonDirectory}/`;
  const renamed = files.map((file) =>
    duplicates.has(file) ? { ...file, path: file.uri.slice(prefix.length) } : file,
  );
  // A new path can equal that of another file. URIs are unique.
  const isUnique = new Set(renamed.map(({ path }) => path)).size === files.length;
  return isUnique ? renamed : files.map((file) => ({ ...file, path: file.uri }));
}
