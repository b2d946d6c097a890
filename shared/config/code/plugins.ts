import { posix } from "node:path";
import type { PluginReference } from "../../extension/config.ts";
import type { PluginSpec } from "../../schema/spec.ts";
import { parseExactJson, type PlainObject } from "../../util/json.ts";
import { toJson } from "../../util/tree.ts";

/** Splits `path/to/file.py:function`. Undefined for an entry point's name. */
export function parseModuleReference(
  rawValue: string,
): { path: string; attribute: string } | undefined {
  const [, path, attribute] = /^(.+\.py):([\p{L}_][\p{L}\d_]*)$/u.exec(rawValue) ?? [];
  return path === undefined || attribute === undefined ? undefined : { path, attribute };
}

/** A function is named by its file's base name, so moving the file does not change the run key. */
export function toPluginSpec({ rawValue, settings }: PluginReference): PluginSpec {
  const module = parseModuleReference(rawValue);
  const name = module ? `${posix.basename(module.path)}:${module.attribute}` : rawValue;
  return { name, settings: toJson(settings) };
}

/** For a task's identity. Numbers are exact, and 3.0 equals 3, which JSON tools interchange. */
export function parsePluginSettings({ settings }: PluginSpec): PlainObject {
  return parseExactJson(settings, (literal) => literal.replace(/\.0$/, ""));
}
