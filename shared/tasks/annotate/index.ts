import { parsePluginSettings } from "../../config/code/plugins.ts";
import { listIndexRanges } from "../../config/output.ts";
import type { Task } from "../../extension/task.ts";
import type { AnnotateSpec } from "../../schema/spec.ts";
import { getSubtree } from "../../util/tree.ts";
import { parseAnnotateConfig } from "./config.ts";
import { deriveAnnotationConfigs } from "./follow-up.ts";
import { AnnotateBlocks } from "./schema.ts";

/** Adds a named annotation set to a published dataset, pinned to its snapshot. */
export const annotateTask: Task<AnnotateSpec> = {
  program: "worker",
  idempotent: true,
  acceptsUnknownKeys: false,
  outputKey: "annotation.name",
  followUp: { key: "annotation", deriveConfigs: deriveAnnotationConfigs },
  getConfigSchema: () => AnnotateBlocks,
  matchesConfig: (tree) =>
    "annotation" in tree &&
    getSubtree(tree, ["run", "num_samples"]) === undefined &&
    (getSubtree(tree, ["annotation", "dataset"]) !== undefined || !("storage" in tree)),
  parseConfig: parseAnnotateConfig,

  getIdentity: ({ name, snapshot_id, annotator, inference }, output) => ({
    annotation: {
      dataset: output?.uri,
      snapshot_id,
      name,
      template: annotator.name,
      settings: parsePluginSettings(annotator),
      ...(inference && { inference: { model: inference.model } }),
    },
    run: { shard_size: output?.shard_size },
  }),
  listShards: listIndexRanges,

  checkPublishable({ max_failed_fraction }, { num_samples }, counters) {
    const { failed_rows = 0, blocked_rows = 0, cut_off_rows = 0 } = counters;
    if (failed_rows === 0 || failed_rows / num_samples <= max_failed_fraction) return undefined;
    const emptyCount = failed_rows - blocked_rows - cut_off_rows;
    const causes = `${blocked_rows} blocked, ${cut_off_rows} cut off, ${emptyCount} empty`;
    return {
      reason: `${failed_rows} of ${num_samples} rows failed, which exceeds annotation.max_failed_fraction (${max_failed_fraction}). Model responses: ${causes}.`,
      remedy: "To accept them, raise annotation.max_failed_fraction and resume with that config.",
    };
  },

  describeRun: ({ annotator, inference }) => ({
    template: annotator.name,
    ...(inference && { model: inference.model }),
  }),
};
