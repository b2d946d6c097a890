import { parsePluginSettings } from "../../config/code/plugins.ts";
import { getOutputIdentity } from "../../config/output.ts";
import type { Task } from "../../extension/task.ts";
import { countShards, type TransformSpec } from "../../schema/spec.ts";
import { getSubtree } from "../../util/tree.ts";
import { parseTransformConfig } from "./config.ts";
import { createTransformSchema } from "./schema.ts";

/** Applies a function to batches of rows from input files, which are pinned at submission. */
export const transformTask: Task<TransformSpec> = {
  program: "worker",
  idempotent: true,
  acceptsUnknownKeys: false,
  outputKey: "storage.path",
  getConfigSchema: createTransformSchema,
  // In any other config, `transform` is a setting of the generator.
  matchesConfig: (tree) =>
    "transform" in tree &&
    !("generator" in tree) &&
    ["num_samples", "splits"].every((key) => getSubtree(tree, ["run", key]) === undefined),
  parseConfig: parseTransformConfig,

  getIdentity({ seed, function: plugin, reader, shard_bytes, inputs }, output) {
    const identity = getOutputIdentity(output, seed);
    const transform = {
      function: plugin.name,
      settings: parsePluginSettings(plugin),
      ...reader,
      shard_bytes,
      input: `${inputs.file_count} file(s) with the digest ${inputs.content_sha256}`,
    };
    // The shard count follows from the inputs, and is not a setting.
    return { ...identity, transform, run: { seed } };
  },
  listShards: (output) => ({ count: countShards(output), get: () => ({ isListed: true }) }),
  getShardSettings: ({ route, seed, function: plugin, reader }) => ({
    route,
    seed,
    function: plugin,
    reader,
  }),
  async readShardInputs(spec, readInputDocument) {
    const { readShardInputs } = await import("./segments.ts");
    return readShardInputs(spec, readInputDocument);
  },
  async listChangedInputs(spec, readInputDocument, objects) {
    const { listChangedInputs } = await import("./changes.ts");
    return listChangedInputs(spec, readInputDocument, objects);
  },
  describeRun: ({ seed, function: plugin, inputs }) => ({
    seed,
    transform: plugin.name,
    inputs_sha256: inputs.content_sha256,
  }),
};
