// Requirement inputs in TOML: pyproject.toml, uv.lock and inline script metadata (PEP 723).
import { posix } from "node:path";
import { parse, stringify, TomlError } from "smol-toml";
import * as z from "zod";
import type { RequirementInputs } from "../../ports/requirements-resolver.ts";
import { PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { listUrlsWithCredentials, removeUrlCredentials } from "../../util/url-credentials.ts";
import { getDirectory, type ReadFile, type SourceFile } from "./requirement-inputs.ts";

const Dependencies = z.object({
  dependencies: z.array(z.string()).default([]),
  "requires-python": z.string().default(""),
});

const UvSettings = z.looseObject({
  index: z.array(z.looseObject({ url: z.string() })).default([]),
  "index-url": z.string().optional(),
  "extra-index-url": z.array(z.string()).default([]),
});
const Tool = z.object({ uv: UvSettings.optional() }).optional();

const Script = Dependencies.extend({ tool: Tool });
type Script = z.infer<typeof Script>;

const Pyproject = z.object({
  project: Dependencies.extend({
    dynamic: z.array(z.string()).default([]),
    "entry-points": z.record(z.string(), z.unknown()).default({}),
  }).optional(),
  "build-system": z.unknown().optional(),
  tool: Tool,
});

const UvLock = z.object({
  package: z
    .array(
      z.object({
        name: z.string(),
        version: z.string().optional(),
        source: z.object({ registry: z.string().optional(), git: z.string().optional() }),
      }),
    )
    .default([]),
});

function parseToml<T>(schema: z.ZodType<T>, text: string, name: string): T {
  try {
    return schema.parse(parse(text));
  } catch (error) {
    // The message of a TomlError quotes the source lines, which can contain a password.
    const cause =
      error instanceof TomlError
        ? `line ${error.line}: ${error.message.split("\n")[0]}`
        : error instanceof z.ZodError
          ? error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; ")
          : undefined;
    if (cause === undefined) throw error;
    throw new PermanentError(`${name} is invalid: ${cause}`, "Correct it.");
  }
}

const decodeText = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

function createInputs(
  files: readonly [SourceFile, ...SourceFile[]],
  declarations: readonly Script[],
  configDirectory: string,
  extra: Pick<RequirementInputs, "pins" | "project">,
): RequirementInputs {
  const dependencies = declarations.flatMap((declaration) => declaration.dependencies);
  const indexUrls = declarations.flatMap(({ tool }) =>
    [tool?.uv?.index.map(({ url }) => url), tool?.uv?.["index-url"], tool?.uv?.["extra-index-url"]]
      .flat()
      .filter((url) => url !== undefined),
  );
  const [defaultIndexUrl] = declarations.flatMap(
    ({ tool }) =>
      tool?.uv?.index.find((index) => index.default === true)?.url ?? tool?.uv?.["index-url"] ?? [],
  );
  return {
    sha256: sha256(removeUrlCredentials(JSON.stringify([declarations, extra]))),
    entryUri: files[0].uri,
    entrySha256: sha256(files[0].bytes),
    configDirectory,
    text: removeUrlCredentials(dependencies.map((line) => `${line}\n`).join("")),
    isStandalone: false,
    lines: [],
    manifests: files.map(({ uri }, index) => {
      const { dependencies, tool } = declarations[index] ?? {};
      const project = { name: `rootlast-requirements-${index}`, version: "0", dependencies };
      return { uri, text: stringify({ project, tool }) };
    }),
    dependencies,
    indexUrls,
    defaultIndexUrl: defaultIndexUrl?.match(/^https?:.*/)?.[0],
    requiresPython: declarations
      .flatMap((declaration) => declaration["requires-python"] || [])
      .join(","),
    ...extra,
  };
}

/** Reads a pyproject.toml, and the uv.lock beside it if there is one. */
export async function readPyproject(
  entry: SourceFile,
  configDirectory: string,
  read: ReadFile,
): Promise<RequirementInputs> {
  const name = posix.basename(entry.uri);
  const pyproject = parseToml(Pyproject, decodeText(entry.bytes), name);
  const { project, tool } = pyproject;
  if (project === undefined || project.dynamic.includes("dependencies")) {
    throw new PermanentError(
      `${name} has no static \`project.dependencies\``,
      "List the dependencies in its [project] table, or export them to a requirements file.",
    );
  }
  const lockBytes = await read(`${getDirectory(entry.uri)}/uv.lock`);
  const locked = lockBytes ? parseToml(UvLock, decodeText(lockBytes), "uv.lock").package : [];
  const pins = locked.flatMap(({ name: packageName, version, source: { registry, git } }) =>
    version !== undefined && (registry ?? git) !== undefined
      ? { name: packageName, version, git: git && formatGitRequirement(git) }
      : [],
  );
  const isPackage = pyproject["build-system"] !== undefined && tool?.uv?.package !== false;
  const hasPlugins = Object.keys(project["entry-points"]).some((group) =>
    group.startsWith("rootlast."),
  );
  return createInputs([entry], [{ ...Dependencies.parse(project), tool }], configDirectory, {
    pins,
    project: { isPackage, hasPlugins },
  });
}

/** uv.lock writes a Git source as `URL?branch=B&subdirectory=D#COMMIT`. */
function formatGitRequirement(source: string): string {
  const subdirectory = URL.parse(source)?.searchParams.get("subdirectory");
  const pinned = source.replace(/(?:\?[^#]*)?#/, "@");
  return `git+${pinned}${subdirectory ? `#subdirectory=${subdirectory}` : ""}`;
}

/** Undefined if no script declares a dependency. */
export function readScripts(
  scripts: readonly SourceFile[],
  configDirectory: string,
): RequirementInputs | undefined {
  const declared = scripts.flatMap((file) => {
    const lines = decodeText(file.bytes).split(/\r?\n/);
    const start = lines.indexOf("# /// script");
    const end = lines.indexOf("# ///", start);
    if (start < 0 || end < 0) return [];
    const toml = lines
      .slice(start + 1, end)
      .map((line) => line.slice(2))
      .join("\n");
    const name = `The inline metadata of ${posix.basename(file.uri)}`;
    if (listUrlsWithCredentials(toml).length > 0) {
      throw new PermanentError(
        `${name} has a URL with credentials, and the script is stored with the run`,
        "Move the credentials to ~/.netrc, or the dependencies to a requirements file.",
      );
    }
    const script = parseToml(Script, toml, name);
    return script.dependencies.length > 0 ? [{ file, script }] : [];
  });
  const [first, ...others] = declared.map(({ file }) => file);
  const declarations = declared.map(({ script }) => script);
  return first && createInputs([first, ...others], declarations, configDirectory, { pins: [] });
}
