import { unzipSync } from "fflate";
import type { Diagnostics } from "../../extension/config.ts";
import { MAX_TEXT_FILE_BYTES } from "../../schema/limits.ts";
import { PluginKind, type WorkerDescription } from "../../schema/worker.ts";
import {
  findUnmetRequirement,
  listRequirementLines,
  parseRequirement,
  satisfiesSpecifier,
} from "../../schema/python-requirements.ts";
import type { KeyPath } from "../../util/tree.ts";
import type { CodeFileReference } from "./files.ts";

/** The metadata of a package or of the requirements file. */
interface Library {
  readonly at: KeyPath;
  /** Each as `<kind>/<name>`. */
  readonly plugins: readonly string[];
  readonly requires: readonly string[];
  readonly requiresPython: string;
}

export interface Libraries extends Pick<Library, "plugins"> {
  /** Rejects each requirement that `worker` does not meet. */
  checkAgainst(worker: WorkerDescription | undefined, isLocal: boolean): void;
}

const METADATA = /^[^/]+\.dist-info\/(?:entry_points\.txt|METADATA)$/;
const NATIVE_LIBRARY = /\.(?:so(?:\.[\d.]+)?|pyd|dylib|dll)$/;
/** Enough for a zip that bundles several distributions. */
const MAX_METADATA_FILES = 32;

function readArchive(
  bytes: Uint8Array,
): { names: string[]; texts: [string, string][] } | undefined {
  const names: string[] = [];
  let metadataCount = 0;
  try {
    const files = unzipSync(bytes, {
      filter({ name, size, originalSize }) {
        // A central directory entry is at least 46 bytes, so a higher count is corrupt.
        if (names.push(name) * 46 > bytes.length) throw new RangeError("Too many entries");
        const isSmall = Math.max(size, originalSize) <= MAX_TEXT_FILE_BYTES;
        return METADATA.test(name) && isSmall && ++metadataCount <= MAX_METADATA_FILES;
      },
    });
    const decoder = new TextDecoder();
    return {
      names,
      texts: Object.entries(files).map(([name, file]) => [name, decoder.decode(file)]),
    };
  } catch {
    return undefined;
  }
}

function parseEntryPoints(entryPoints: string): string[] {
  let kind: string | undefined;
  return entryPoints.split("\n").flatMap((text) => {
    const line = text.trim();
    if (line.startsWith("["))
      kind = PluginKind.options.find((option) => line === `[rootlast.${option}]`);
    const name = /^([\w.-]+)\s*=/.exec(line)?.[1];
    return kind === undefined || name === undefined ? [] : [`${kind}/${name}`];
  });
}

function getHeaderValues(metadata: string, name: string): string[] {
  const [head = ""] = metadata.split(/\r?\n\r?\n/);
  return head
    .split("\n")
    .filter((line) => line.startsWith(`${name}:`))
    .map((line) => line.slice(name.length + 1).trim());
}

function readPackage(
  at: KeyPath,
  bytes: Uint8Array,
  diagnostics: Diagnostics,
): Library | undefined {
  const archive = readArchive(bytes);
  if (archive === undefined)
    return diagnostics.reject(at, "is not a zip archive", "Build the wheel again.");
  const listTexts = (suffix: string): string[] =>
    archive.texts.filter(([name]) => name.endsWith(suffix)).map(([, text]) => text);
  const plugins = listTexts("entry_points.txt").flatMap(parseEntryPoints);
  if (plugins.length === 0) {
    const groups = PluginKind.options.map((kind) => `rootlast.${kind}`).join(", ");
    const fix = `Register a plugin in pyproject.toml under one of ${groups}, and build the wheel again.`;
    diagnostics.reject(
      at,
      "declares no rootlast entry point in a top-level dist-info directory",
      fix,
    );
  }
  const native = archive.names.find((name) => NATIVE_LIBRARY.test(name));
  if (native !== undefined) {
    const fix = "Publish the native part as a library, and list that in `requirements`.";
    diagnostics.reject(
      at,
      `contains native code (${native}), which Python cannot import from a zip`,
      fix,
    );
  }
  const metadata = listTexts("METADATA");
  return {
    at,
    plugins,
    requires: metadata.flatMap((text) => getHeaderValues(text, "Requires-Dist")),
    requiresPython: metadata.flatMap((text) => getHeaderValues(text, "Requires-Python")).join(","),
  };
}

function checkRequirements(
  { at, requires, requiresPython }: Library,
  worker: WorkerDescription,
  isLocal: boolean,
  diagnostics: Diagnostics,
): void {
  const name = isLocal ? "the local environment" : "the image";
  if (!satisfiesSpecifier(worker.python_version, requiresPython)) {
    const cause = `requires Python ${requiresPython}, but ${name} has ${worker.python_version}`;
    diagnostics.reject(at, cause, "Widen `requires-python`, and build the wheel again.");
  }
  const buildAdvice =
    ", omit `image_uri`, and run `rootlast image build CONFIG` or `rootlast run CONFIG`, which build the image";
  const fix = `List it in the file that \`requirements\` names${isLocal ? "" : buildAdvice}.`;
  for (const requirement of requires.map(parseRequirement)) {
    const mismatch = requirement && findUnmetRequirement(requirement, worker, !isLocal);
    if (!requirement)
      diagnostics.skipCheck(`A requirement with no name could not be checked against ${name}.`);
    else if (mismatch)
      diagnostics.reject(
        at,
        `requires ${requirement.name}${requirement.specifier}, but ${name} ${mismatch}`,
        fix,
      );
  }
}

/** `unlockedRequirements` is the text of the requirements that uv did not resolve for the worker. */
export function readLibraries(
  files: readonly (CodeFileReference & { readonly bytes: Uint8Array })[],
  unlockedRequirements: string,
  diagnostics: Diagnostics,
): Libraries {
  const packages = files.flatMap(({ role, at, bytes }) =>
    role === "package" ? (readPackage(at, bytes, diagnostics) ?? []) : [],
  );
  const requires = listRequirementLines(unlockedRequirements).filter(
    (line) => !line.startsWith("-"),
  );
  const requirements = { at: "requirements", plugins: [], requires, requiresPython: "" };
  return {
    plugins: packages.flatMap(({ plugins }) => plugins),
    checkAgainst(worker, isLocal) {
      if (worker === undefined) {
        return diagnostics.skipCheck(
          "Whether the workers have the libraries that the code requires was not checked.",
        );
      }
      // A local environment is built from the requirements, so it has them.
      for (const library of isLocal ? packages : [...packages, requirements]) {
        checkRequirements(library, worker, isLocal, diagnostics);
      }
    },
  };
}
