// Converts the lines of requirements files to input that uv can read from any directory.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parse, stringify } from "smol-toml";
import type { RequirementInputs, RequirementLine } from "../../ports/requirements-resolver.ts";
import { PermanentError } from "../../util/errors.ts";
import { hasScheme, isGcsUri } from "../../util/uri.ts";
import { formatIndexUrlOption } from "./package-index.ts";

export interface ResolverInput {
  readonly requirements: string[];
  readonly constraints: string[];
  readonly options: string[];
  /** The options that an installer needs too. */
  readonly remoteOptions: string[];
}

const OPTION = /^(-[a-z]|--[a-z-]+)[\s=]*(.*)$/;
/** An optional `name @`, a relative or absolute path, and optional extras, marker and hashes. */
const LOCAL_REQUIREMENT =
  /^([\w.-]+(?:\[[^\]]*\])? ?@ ?)?(?:file:(?!\/\/))?(\.[^[;]*?|[^[;:@]*\/[^[;]*?|[^[;:@]+\.(?:whl|tar\.gz))(\[[^\]]*\])?(\s*;.*|\s+--hash.*)?$/;

const removeQuotes = (text: string): string => text.replace(/^(["'])(.*)\1$/, "$2");

const isProject = (path: string): boolean =>
  ["pyproject.toml", "setup.py"].some((name) => existsSync(join(path, name)));

/** A path is relative to its file or, as for pip in the project's root, to the config. */
function resolveLocalPath(
  path: string,
  { directory }: RequirementLine,
  { configDirectory }: RequirementInputs,
): string {
  if (isGcsUri(directory)) {
    throw new PermanentError(
      `${path} is a local path, in a requirements file that is in ${directory}`,
      "Run the command on a copy of the project on this machine.",
    );
  }
  const candidates = [directory, configDirectory].map((base) => resolve(base, path));
  const found = candidates.find(isProject) ?? candidates.find((candidate) => existsSync(candidate));
  if (found !== undefined) return pathToFileURL(found).href;
  throw new PermanentError(
    `${path} does not exist in ${directory}`,
    "Create it, or correct the path in the requirements file.",
  );
}

/** Makes the local paths of a pyproject.toml's sources and indexes absolute. */
export function resolveSourcePaths(pyproject: string, directory: string): string {
  const resolvePath = (key: string, value: unknown): unknown =>
    ["path", "url"].includes(key) && typeof value === "string" && !hasScheme(value)
      ? resolve(directory, value)
      : value;
  return stringify(JSON.parse(JSON.stringify(parse(pyproject)), resolvePath));
}

export function createResolverInput(inputs: RequirementInputs): ResolverInput {
  const requirements: string[] = [];
  const constraints: string[] = [];
  const localOptions: string[] = [];
  const remoteOptions: string[] = [];
  let { defaultIndexUrl } = inputs;
  for (const line of inputs.lines) {
    const [, option, quotedValue = ""] = OPTION.exec(line.text) ?? [];
    const value = removeQuotes(quotedValue);
    if (option === undefined || option === "-e" || option === "--editable") {
      // An editable project is installed from a wheel too, so that an edit cannot affect a run.
      const text = option === undefined ? line.text : value;
      const [, name = "", path, extras = "", suffix = ""] = LOCAL_REQUIREMENT.exec(text) ?? [];
      const isLocal = path !== undefined && !text.includes("://");
      (line.isConstraint ? constraints : requirements).push(
        isLocal ? `${name}${resolveLocalPath(path, line, inputs)}${extras} ${suffix}` : text,
      );
    } else if (option === "-i" || option === "--index-url") {
      defaultIndexUrl = value;
    } else if (option === "--extra-index-url") {
      remoteOptions.push(`--extra-index-url ${value}`);
    } else if (option === "-f" || option === "--find-links") {
      if (/^https?:/.test(value)) remoteOptions.push(`--find-links ${value}`);
      else
        localOptions.push(
          `--find-links ${hasScheme(value) ? value : resolveLocalPath(value, line, inputs)}`,
        );
    } else {
      (option === "--trusted-host" ? remoteOptions : localOptions).push(line.text);
    }
  }
  if (defaultIndexUrl !== undefined) remoteOptions.unshift(formatIndexUrlOption(defaultIndexUrl));
  // Other projects' modules are imported from the config's directory, without a build.
  const { project, entryUri } = inputs;
  const directory = resolve(entryUri, "..");
  if (project?.isPackage && (project.hasPlugins || existsSync(join(directory, "src")))) {
    const line = { text: ".", directory: entryUri.replace(/\/[^/]*$/, ""), isConstraint: false };
    requirements.push(resolveLocalPath(".", line, inputs));
  }
  return { requirements, constraints, options: [...remoteOptions, ...localOptions], remoteOptions };
}
