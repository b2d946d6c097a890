import { satisfies, valid, validRange } from "@renovatebot/pep440";
import type { WorkerDescription } from "./worker.ts";

export interface Requirement {
  /** Normalized as in PEP 503, like the keys of `WorkerDescription.packages`. */
  readonly name: string;
  /** Empty for any version. */
  readonly specifier: string;
  readonly marker: string;
}

const REQUIREMENT =
  /^([A-Za-z\d][\w.-]*)\s?(?:\[[^\]]*\])?\s?(?:@ ?\S+ ?|\(?([<>=!~][^;()]*)\)?)? ?(?:;(.*))?$/;
const COMPARISON = /^(\w+) ?(==|!=|<=|>=|<|>|~=) ?["']([^"']*)["']$/;

/** Returns undefined if `entry` is not a plain PEP 508 requirement, such as an option or a bare URL. */
export function parseRequirement(entry: string): Requirement | undefined {
  const text = entry
    .replace(/\s+/g, " ")
    .replace(/ --hash[= ]\S+/g, "")
    .trim();
  const [, name, specifier = "", marker = ""] = REQUIREMENT.exec(text) ?? [];
  if (name === undefined) return undefined;
  const normalizedName = name.toLowerCase().replace(/[-_.]+/g, "-");
  return { name: normalizedName, specifier: specifier.replaceAll(" ", ""), marker: marker.trim() };
}

/** The entries of a pip requirements file, without comments. */
export function listRequirementLines(file: string): string[] {
  return file
    .replace(/\\\r?\n/g, " ")
    .split("\n")
    .map((line) => line.replace(/(?:^|\s)#.*/, "").trim())
    .filter((line) => line !== "");
}

/** Returns true if `version` or `specifier` is invalid, so that only a known mismatch is rejected. */
export function satisfiesSpecifier(version: string, specifier: string): boolean {
  if (specifier === "" || valid(version) === null || !validRange(specifier)) return true;
  return satisfies(version, specifier, { prereleases: true });
}

/** Returns false for an unsupported `marker`, so that its requirement is not enforced. */
function evaluateMarker(marker: string, python: string, isLinux: boolean): boolean {
  const platform: Record<string, string> = isLinux
    ? { sys_platform: "linux", platform_system: "Linux", os_name: "posix" }
    : {};
  const versions: Record<string, string> = {
    python_version: python.split(".").slice(0, 2).join("."),
    python_full_version: python,
  };
  const evaluateComparison = (clause: string): boolean => {
    const [, variable = "", operator = "", value = ""] = COMPARISON.exec(clause.trim()) ?? [];
    if (Object.hasOwn(versions, variable))
      return satisfiesSpecifier(versions[variable] ?? "", operator + value);
    return (
      Object.hasOwn(platform, variable) && (platform[variable] === value) === (operator === "==")
    );
  };
  if (marker === "") return true;
  return (
    !marker.includes("(") &&
    marker.split(" or ").some((conjunction) => conjunction.split(" and ").every(evaluateComparison))
  );
}

/** Describes the missing package or the mismatched version. Undefined if the requirement is met. */
export function findUnmetRequirement(
  { name, specifier, marker }: Requirement,
  worker: WorkerDescription,
  isLinux: boolean,
): string | undefined {
  if (!evaluateMarker(marker, worker.python_version, isLinux)) return undefined;
  const packages = new Map([
    ["rootlast-worker", worker.worker_version],
    ...Object.entries(worker.packages),
  ]);
  const version = packages.get(name);
  if (version === undefined) return `does not have ${name}`;
  return satisfiesSpecifier(version, specifier) ? undefined : `has ${name} ${version}`;
}
