import type { ConfigDocument, ProgramFileReference } from "../../extension/config.ts";
import { FILE_LIST_KEYS, splitFragment } from "../../schema/program-files.ts";
import type { Program } from "../../schema/spec.ts";
import { hasScheme, isGcsUri, parseGcsUri, resolveConfigPath } from "../../util/uri.ts";

/** Spark silently ignores a file that has any other suffix. */
const SUFFIXES: Readonly<Record<string, readonly string[]>> = {
  pyspark: [".py"],
  main_jar: [".jar"],
  py_files: [".py", ".egg", ".zip"],
  archives: [".jar", ".tar", ".tar.gz", ".tgz", ".zip"],
};

type Entry = Pick<ProgramFileReference, "key" | "entry" | "at"> & { readonly configKey: string };

/** Returns undefined for a file on the batch's nodes, and for a rejected entry. */
function parseEntry(
  { configKey, key, entry, at }: Entry,
  { diagnostics, uri: configUri }: ConfigDocument,
): ProgramFileReference | undefined {
  if (/,\s*(?:\w+:|\.\.?)\//.test(entry)) {
    return diagnostics.reject(at, "names several files", "Give each a separate entry: [a, b].");
  }
  const [location, fragment] = splitFragment(entry);
  const suffixes = SUFFIXES[configKey];
  if (suffixes !== undefined && !suffixes.some((suffix) => location.endsWith(suffix))) {
    return diagnostics.reject(
      at,
      `must end in ${suffixes.join(" or ")}`,
      "Name a file of that type.",
    );
  }
  if (/^(?:file|hdfs):\//.test(location)) return undefined;
  if (!isGcsUri(location) && (hasScheme(location) || /^gs(?::|\/\/)/.test(location))) {
    const fix =
      "Give a path relative to the config, or a gs:// URI. A file in the image is file:///path.";
    return diagnostics.reject(at, "is not a path, or a gs://, file:// or hdfs:// URI", fix);
  }
  if (/^#\.{0,2}$|[/,\s]/.test(fragment)) {
    return diagnostics.reject(
      at,
      `has the fragment ${fragment}; expected a file name`,
      "Write it like env.zip#env.",
    );
  }
  const resolveLocation = (text: string) =>
    diagnostics.unwrap(at, isGcsUri(text) ? parseGcsUri(text) : resolveConfigPath(text, configUri));
  const uri = resolveLocation(location);
  if (uri === undefined) return undefined;
  const globIndex = location.search(/[*?[{]/);
  if (globIndex === -1) return { key, entry, at, uri };
  // The config's own directory may contain glob characters, so the literal part is resolved alone.
  // The appended character keeps its trailing slash.
  const prefix = resolveLocation(`${location.slice(0, globIndex)}_`)?.slice(0, -1);
  if (prefix === undefined) return undefined;
  if (prefix + location.slice(globIndex) !== uri) {
    return diagnostics.reject(
      at,
      "has a `.`, `..` or empty segment after a wildcard",
      "Remove that segment.",
    );
  }
  return { key, entry, at, uri, glob: location.slice(globIndex) };
}

/** The files of `program` that rootlast pins. None is read. */
export function listProgramFiles(
  program: Program,
  document: ConfigDocument,
): ProgramFileReference[] {
  const { kind, main } = program;
  const hasMainFile = kind !== "main_class" && main !== "";
  const entries: Entry[] = [
    ...(hasMainFile
      ? [{ configKey: kind, key: "main" as const, at: ["job", kind], entry: main }]
      : []),
    ...FILE_LIST_KEYS.flatMap((key) =>
      program[key]
        .map((entry, index) => ({ configKey: key, key, at: ["job", key, index], entry }))
        .filter(({ entry }, index) => program[key].indexOf(entry) === index),
    ),
  ];
  return entries.flatMap((entry) => parseEntry(entry, document) ?? []);
}
