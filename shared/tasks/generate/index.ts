import { parsePluginSettings } from "../../config/code/plugins.ts";
import { getOutputIdentity, listIndexRanges } from "../../config/output.ts";
import type { Task } from "../../extension/task.ts";
import type { GenerateSpec } from "../../schema/spec.ts";
import { mergeDeep } from "../../util/json.ts";
import { createGenerateSchema, parseGenerateConfig } from "./config.ts";

export const generateTask: Task<GenerateSpec> = {
  program: "worker",
  idempotent: true,
  acceptsUnknownKeys: true,
  outputKey: "storage.path",
  getConfigSchema: createGenerateSchema,
  matchesConfig: () => true,
  parseConfig: parseGenerateConfig,

  getIdentity: ({ seed, split, generator, projections }, output) => ({
    ...parsePluginSettings(generator),
    generator: generator.name,
    projections: projections.map((plugin) => ({
      name: plugin.name,
      settings: parsePluginSettings(plugin),
    })),
    ...mergeDeep(getOutputIdentity(output, seed), { run: { split } }),
  }),
  listShards: listIndexRanges,
  getShardSettings: (spec) => spec,
  describeRun: ({ seed, split, generator, projections }) => ({
    seed,
    ...(split && { split }),
    generator: generator.name,
    ...(projections.length > 0 && { projections: projections.map(({ name }) => name).join(", ") }),
  }),
};
