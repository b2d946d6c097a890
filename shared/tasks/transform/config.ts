import { toPluginSpec } from "../../config/code/plugins.ts";
import { resolveNewDataset } from "../../config/output.ts";
import { parseRunId, parseRunSeed } from "../../config/run-block.ts";
import { parseBlocks } from "../../config/syntax/blocks.ts";
import type {
  ConfigDocument,
  Diagnostics,
  PluginReference,
  TaskConfig,
} from "../../extension/config.ts";
import type { Registry } from "../../extension/context.ts";
import { isFieldName } from "../../schema/limits.ts";
import type { TransformSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { getMapping } from "../../util/tree.ts";
import { createTransformSchema, type TransformBlock } from "./schema.ts";
import { resolveSources } from "./sources.ts";

const DEFAULTS = { format: "delta", shardSize: 1 };

export function parseTransformConfig(document: ConfigDocument, registry: Registry): TaskConfig {
  const { tree, diagnostics } = document;
  const blocks = parseBlocks(createTransformSchema(registry), tree, diagnostics);
  const { transform = {}, run = {} } = blocks;
  const plugin: PluginReference = {
    kind: "transforms",
    rawValue:
      diagnostics.requireValue(
        "transform.function",
        transform.function,
        "Name a file and its function or class, like ./clean.py:transform.",
      ) ?? "",
    at: ["transform", "function"],
    settings: getMapping(tree, ["transform", "settings"]),
    getSettingPath: (path) => ["transform", "settings", ...path],
  };
  if (run.shard_size !== undefined) {
    diagnostics.reject(
      "run.shard_size",
      "counts generated samples, but a transform's shards are sized by their input bytes",
      "Remove it, or set transform.shard_bytes.",
    );
  }
  const backend = blocks.storage?.backend ?? DEFAULTS.format;
  if (registry.getFormat(backend).recordType !== "row" && blocks.storage?.schema !== undefined) {
    const cause = `declares columns, which the \`${backend}\` backend does not have`;
    diagnostics.reject("storage.schema", cause, "Remove it, or use the delta or files backend.");
  }
  const reader = parseReaderOptions(transform, diagnostics);

  return {
    runId: parseRunId(run.run_id, document),
    plugins: plugin.rawValue === "" && diagnostics.hasError(plugin.at) ? [] : [plugin],
    requirements: blocks.requirements,
    followUpInput: backend,
    resolve(context) {
      // `pinWork` replaces the placeholders for the shard count and for `inputs`.
      const counts = { ...run, num_samples: 1, shard_size: 1 };
      const dataset = resolveNewDataset({ ...blocks, run: counts }, DEFAULTS, document, context);
      const sources = resolveSources(transform.input, document, context);
      const task: TransformSpec = {
        route: "transform",
        seed: parseRunSeed(run.seed, document),
        function: toPluginSpec(plugin),
        reader,
        shard_bytes: transform.shard_bytes ?? null,
        sources:
          sources?.map(({ uri, glob }) => (glob === undefined ? uri : `${uri}/${glob}`)) ?? [],
        inputs: {
          manifest_sha256: sha256(""),
          content_sha256: sha256(""),
          file_count: 0,
          byte_count: 0,
        },
      };
      const { output } = dataset;
      const reads = (sources ?? []).map(
        ({ uri, at }) => ({ kind: "read_prefixes", value: uri, at }) as const,
      );
      return {
        ...dataset,
        task,
        uses: [...dataset.uses, ...reads],
        inputSet: {
          references: sources ?? [],
          async pin(inputContext) {
            if (sources === undefined || output === null) return undefined;
            const { pinWork } = await import("./pin.ts");
            return pinWork({ task, output, sources }, inputContext, diagnostics);
          },
        },
      };
    },
  };
}

function parseReaderOptions(
  block: TransformBlock,
  diagnostics: Diagnostics,
): TransformSpec["reader"] {
  const { columns } = block;
  if (columns && (columns.length === 0 || new Set(columns).size < columns.length)) {
    const cause = columns.length === 0 ? "is empty" : "lists a column twice";
    diagnostics.reject("transform.columns", cause, "List each column once, or remove the key.");
  }
  if (!Object.keys(block.column_types ?? {}).every(isFieldName)) {
    const cause = "has a name that is empty, very long or like `__name__`";
    diagnostics.reject("transform.column_types", cause, "Rename that column in the input.");
  }
  return {
    format: block.format ?? null,
    columns: columns ?? null,
    batch_size: block.batch_size ?? null,
    column_types: block.column_types ?? {},
    encoding: block.encoding ?? "utf-8",
    delimiter: block.delimiter ?? null,
    skip_rows: block.skip_rows ?? 0,
  };
}
