import type { Registry } from "../../extension/context.ts";
import { type RunSpec, TaskSpec } from "../../schema/spec.ts";
import { isPlainObject, parseExactJson, stringifySorted } from "../../util/json.ts";
import { computeRunKey } from "./identity.ts";

/** Sorts as a JavaScript object does: array indices first, in numeric order. Run keys depend on it. */
function sortIdentityKeys(keys: string[]): string[] {
  return Object.keys(Object.fromEntries(keys.sort().map((key) => [key, null])));
}

/** The settings that define the data, as canonical JSON. */
export function serializeSettings(spec: RunSpec, registry: Registry): string {
  const output = spec.output && { ...spec.output, uri: spec.identity_uri ?? spec.output.uri };
  const identity = registry.getTask(spec).getIdentity(spec.task, output);
  return stringifySorted(identity, { sortKeys: sortIdentityKeys });
}

export function getRunKey(spec: RunSpec, registry: Registry): string {
  return computeRunKey(spec.run_id, serializeSettings(spec, registry) + (spec.revision ?? ""));
}

/**
 * Returns `task` with each plugin's settings text taken from `original`, which has the same run key.
 * The run key equates texts that a plugin can distinguish, such as `3` and `3.0`.
 */
export function keepSettingsText(task: TaskSpec, original: unknown): TaskSpec {
  return TaskSpec.parse(copySettingsText(task, original));
}

function copySettingsText(value: unknown, original: unknown): unknown {
  if (Array.isArray(value) && Array.isArray(original)) {
    return value.map((item, index) => copySettingsText(item, original[index]));
  }
  if (!isPlainObject(value) || !isPlainObject(original)) return value;
  const entries = Object.entries(value).map(([key, item]) =>
    key === "settings" && typeof original[key] === "string"
      ? [key, original[key]]
      : [key, copySettingsText(item, original[key])],
  );
  return Object.fromEntries(entries);
}

interface SettingDifference {
  readonly path: string;
  readonly stored: string;
  readonly requested: string;
}

/** Compares two results of `serializeSettings`, key by key. */
export function diffSettings(stored: string, requested: string): SettingDifference[] {
  return diffValues(parseExactJson(stored), parseExactJson(requested), []);
}

function diffValues(
  stored: unknown,
  requested: unknown,
  path: readonly string[],
): SettingDifference[] {
  const [left, right] = [stored ?? {}, requested ?? {}];
  if (isPlainObject(left) && isPlainObject(right)) {
    const keys = [...new Set([...Object.keys(left), ...Object.keys(right)])];
    if (keys.length > 0)
      return keys.flatMap((key) => diffValues(left[key], right[key], [...path, key]));
  }
  const [storedText = "not set", requestedText = "not set"] = [stored, requested].map((value) =>
    JSON.stringify(value),
  );
  if (storedText === requestedText) return [];
  return [{ path: path.join("."), stored: storedText, requested: requestedText }];
}
