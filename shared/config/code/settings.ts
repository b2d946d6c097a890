import * as z from "zod";
import type { ParsedConfig, PluginReference } from "../../extension/config.ts";
import type { Registry } from "../../extension/context.ts";
import type { Inspection, WorkerDescription } from "../../schema/worker.ts";
import { isPlainObject } from "../../util/json.ts";
import { findClosestMatch } from "../../util/suggestions.ts";
import { listLeaves, Literal } from "../../util/tree.ts";
import { createFullSchema } from "../schema.ts";
import { findKeyPath } from "../syntax/blocks.ts";
import { toPluginSpec } from "./plugins.ts";
import type { JsonSchema, SettingError } from "./settings-schema.ts";

/** Fuzzy matching is slow, so only this many keys are checked for typos. */
const MAX_KEYS_COMPARED = 200;

export function findSettingsSchema(
  plugin: PluginReference,
  worker: WorkerDescription,
): JsonSchema | undefined {
  const { name } = toPluginSpec(plugin);
  const installed = worker.plugins.find(
    (candidate) => candidate.kind === plugin.kind && candidate.name === name,
  );
  return installed?.schema ?? undefined;
}

function declaresKey(schema: JsonSchema | undefined, key: string): boolean {
  const properties = schema?.["properties"];
  return isPlainObject(properties) && Object.hasOwn(properties, key);
}

/** A generator receives every unknown top-level key, which would hide a typo in a rootlast key. */
function checkTopLevelKeys(
  plugin: PluginReference,
  schema: JsonSchema | undefined,
  { tree, diagnostics }: ParsedConfig,
  configSchema: z.ZodObject,
): void {
  const unsetKeys = Object.keys(configSchema.shape).filter((key) => !Object.hasOwn(tree, key));
  const keys = Object.keys(plugin.settings).filter(
    (key) => plugin.getSettingPath([key]).length === 1 && !declaresKey(schema, key),
  );
  for (const key of keys.slice(0, MAX_KEYS_COMPARED)) {
    const match = findClosestMatch(key, unsetKeys);
    const expectedPath = findKeyPath(key, configSchema);
    const [block = "", ...nestedKeys] = key.split(".");
    // Many valid settings differ from `job` by one letter, and a job needs no `storage`.
    if (match !== undefined && (match !== "job" || !Object.hasOwn(tree, "storage"))) {
      const fix = `Did you mean \`${match}\`? If it is the generator's, nest it under another key.`;
      diagnostics.reject([key], "looks like a misspelled key", fix);
    } else if (key === "transform" && schema?.["additionalProperties"] === false) {
      const cause = "cannot be combined with `generator`, `run.num_samples` or `run.splits`";
      diagnostics.reject([key], cause, "To transform files, remove those keys.");
    } else if (expectedPath !== undefined && schema?.["additionalProperties"] === false) {
      const fix = `Move it to \`${expectedPath}\`.`;
      diagnostics.reject([key], "is not a setting of the generator", fix);
    } else if (nestedKeys.length > 0 && Object.hasOwn(configSchema.shape, block)) {
      const fix = `Write \`${nestedKeys.join(".")}\` as a separate key, indented under \`${block}\`.`;
      diagnostics.reject([key], "is a path, not a key", fix);
    } else if (/^(?:run|retry)\./.test(expectedPath ?? "")) {
      diagnostics.warn(
        `The top-level \`${key}\` goes to the generator. rootlast reads \`${expectedPath}\`.`,
      );
    }
  }
}

/** Reports `errors`, which come from the plugin's schema or from the worker, at their config keys. */
export function checkPluginSettings(
  plugin: PluginReference,
  schema: JsonSchema | undefined,
  errors: readonly (SettingError | Inspection["problems"][number])[],
  config: ParsedConfig,
  registry: Registry,
): void {
  const { diagnostics } = config;
  checkTopLevelKeys(plugin, schema, config, createFullSchema(registry));
  for (const [path, leaf] of listLeaves(plugin.settings)) {
    if (leaf instanceof Literal && leaf.json === null) {
      const fix = "Write a finite number, or quote it if it is text.";
      diagnostics.reject(plugin.getSettingPath(path), `${leaf.text} is not a finite number`, fix);
    }
  }
  for (const { path, cause, fix } of errors) {
    const at = path === null || path.length === 0 ? plugin.at : plugin.getSettingPath(path);
    if (at === plugin.at || !diagnostics.hasError(at)) diagnostics.reject(at, cause, fix);
  }
}
