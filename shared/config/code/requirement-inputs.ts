// Reads requirement inputs without Python, so that the functions compute the same digest as the CLI.
import { posix } from "node:path";
import type { RequirementInputs, RequirementLine } from "../../ports/requirements-resolver.ts";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { hasScheme, resolveConfigPath } from "../../util/uri.ts";
import { removeUrlCredentials } from "../../util/url-credentials.ts";

export interface SourceFile {
  readonly uri: string;
  readonly bytes: Uint8Array;
}

/** Returns undefined if there is no such file. */
export type ReadFile = (uri: string) => Promise<Uint8Array | undefined>;

const INCLUDE = /^(?:-([rc])|--(r)equirement|--(c)onstraint)[\s=]*(.+)$/;
const MAX_INCLUDED_FILES = 100;

export function getDirectory(uri: string): string {
  return uri.slice(0, uri.lastIndexOf("/"));
}

function splitLines({ uri, bytes }: SourceFile): string[] {
  if (bytes.includes(0)) {
    throw new PermanentError(`${uri} is not UTF-8 text`, "Save it with the UTF-8 encoding.");
  }
  return new TextDecoder()
    .decode(bytes)
    .replaceAll(/(?:^|[ \t])#.*/gm, "")
    .replaceAll(/\\\r?\n/g, " ")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "");
}

/** Replaces each `-r` and `-c` line with the lines of the file that it names. */
async function expandIncludes(
  file: SourceFile,
  isConstraint: boolean,
  visited: Set<string>,
  read: ReadFile,
): Promise<RequirementLine[]> {
  const lines: RequirementLine[] = [];
  for (const text of splitLines(file)) {
    const [, short, requirement, constraint, quotedPath] = INCLUDE.exec(text) ?? [];
    const path = quotedPath?.replace(/^(["'])(.*)\1$/, "$2");
    // uv downloads an included URL.
    if (path === undefined || hasScheme(path)) {
      lines.push({ text, directory: getDirectory(file.uri), isConstraint });
      continue;
    }
    const uri = resolveConfigPath(path, file.uri);
    const includesConstraints = isConstraint || (short ?? requirement ?? constraint) === "c";
    const key = JSON.stringify([uri, includesConstraints]);
    if (visited.has(key)) continue;
    if (visited.add(key).size > MAX_INCLUDED_FILES) {
      const cause = `${file.uri} includes more than ${MAX_INCLUDED_FILES} files`;
      throw new PermanentError(cause, "Merge some of them.");
    }
    const bytes = typeof uri === "string" ? await read(uri) : undefined;
    if (typeof uri !== "string" || bytes === undefined) {
      throw new PermanentError(
        `${posix.basename(file.uri)} includes ${path}, which does not exist`,
        "Create the file, or correct the path, which is relative to the including file.",
        { code: "not_found" },
      );
    }
    lines.push(...(await expandIncludes({ uri, bytes }, includesConstraints, visited, read)));
  }
  return lines;
}

/** Reads a pip requirements file, and the files that it includes. */
export async function readRequirementsFile(
  entry: SourceFile,
  configDirectory: string,
  read: ReadFile,
): Promise<RequirementInputs> {
  const visited = new Set<string>();
  const lines = await expandIncludes(entry, false, visited, read);
  const redacted = lines.map((line) => ({ ...line, text: removeUrlCredentials(line.text) }));
  const isStandalone = visited.size === 0 && !lines.some(({ text }) => /^(?:-e|--e|\.)/.test(text));
  const text = isStandalone
    ? removeUrlCredentials(new TextDecoder("utf8", { ignoreBOM: true }).decode(entry.bytes))
    : redacted.flatMap((line) => (line.isConstraint ? [] : `${line.text}\n`)).join("");
  return {
    sha256: sha256(JSON.stringify(redacted.map((line) => [line.text, line.isConstraint]))),
    entryUri: entry.uri,
    entrySha256: sha256(entry.bytes),
    configDirectory,
    text,
    isStandalone,
    lines,
    manifests: [],
    dependencies: [],
    indexUrls: [],
    requiresPython: "",
    pins: [],
  };
}
