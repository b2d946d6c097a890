import * as z from "zod";
import { toPluginSpec } from "../../config/code/plugins.ts";
import { resolveNewDataset } from "../../config/output.ts";
import { parseRunId, parseRunSeed } from "../../config/run-block.ts";
import { createStorageBlock } from "../../config/schema.ts";
import { parseBlocks } from "../../config/syntax/blocks.ts";
import type {
  ConfigDocument,
  Diagnostics,
  ExecutionContext,
  PluginReference,
  TaskConfig,
} from "../../extension/config.ts";
import type { Registry } from "../../extension/context.ts";
import { CommonBlocks, RequirementsPath } from "../../schema/config-blocks.ts";
import { createBlockSchema, Settings, Text } from "../../schema/config-values.ts";
import { MAX_PROJECTIONS } from "../../schema/limits.ts";
import { GenerateRunBlock } from "../../schema/splits.ts";
import { filterKeys, getMapping, getScalarText, getSubtree } from "../../util/tree.ts";

const DEFAULT_GENERATOR = "narrowband";
const DEFAULTS = { format: "signal_dataset", shardSize: 1000 };
const OBSERVATION_CONTRACT_VERSION = 1;

export function createGenerateSchema(registry: Registry) {
  const projection = z.preprocess(
    (entry) => (typeof entry === "string" ? { name: entry } : entry),
    createBlockSchema({ name: Text, settings: Settings }).meta({ type: ["string", "object"] }),
  );
  return z
    .object({
      storage: createStorageBlock(registry),
      run: GenerateRunBlock,
      generator: Text.describe("A plugin's name, or ./file.py:function. Default narrowband."),
      projections: z
        .array(projection)
        .max(MAX_PROJECTIONS)
        .describe("Plugins that derive each record's fields: a name, or a name with settings."),
      requirements: RequirementsPath,
    })
    .partial();
}
type GenerateBlocks = z.infer<ReturnType<typeof createGenerateSchema>>;

export function parseGenerateConfig(document: ConfigDocument, registry: Registry): TaskConfig {
  const { tree, diagnostics } = document;
  const schema = createGenerateSchema(registry);
  const blocks = parseBlocks(schema, tree, diagnostics);
  const reservedKeys = [...Object.keys(CommonBlocks.shape), ...Object.keys(schema.shape)];
  const generator: PluginReference = {
    kind: "generators",
    rawValue: blocks.generator ?? DEFAULT_GENERATOR,
    at: ["generator"],
    settings: filterKeys(tree, (key) => !reservedKeys.includes(key)),
    getSettingPath: (path) => path,
  };
  const projections = parseProjections(blocks, document);
  const runId = parseRunId(blocks.run?.run_id, document);
  const backend = blocks.storage?.backend ?? DEFAULTS.format;
  if (registry.getFormat(backend).recordType === "row") {
    checkRowBackend(backend, blocks, diagnostics);
  } else if (blocks.storage?.schema !== undefined && !diagnostics.hasError("storage.backend")) {
    const cause = `declares columns, which the \`${backend}\` backend does not have`;
    diagnostics.reject(
      "storage.schema",
      cause,
      "Set storage.backend to files or delta, or remove it.",
    );
  }

  return {
    runId,
    plugins: [generator, ...projections],
    requirements: blocks.requirements,
    followUpInput: backend,
    resolve(context) {
      const projectsRemotely = projections.length > 0 && !context.executor.isLocal;
      if (projectsRemotely) checkRemoteProjections(context, document);
      return {
        ...resolveNewDataset(blocks, DEFAULTS, document, context),
        task: {
          route: "generate",
          seed: parseRunSeed(blocks.run?.seed, document),
          ...(blocks.run?.split && { split: blocks.run.split }),
          generator: toPluginSpec(generator),
          projections: projections.map(toPluginSpec),
        },
        qualifiedImageRequiredBy: projectsRemotely ? "projections" : undefined,
      };
    },
  };
}

function parseProjections(
  { projections = [] }: GenerateBlocks,
  { tree, diagnostics }: ConfigDocument,
): PluginReference[] {
  const identities = new Set<string>();
  return projections.flatMap(({ name }, index) => {
    const at = ["projections", index];
    const fix = "Name the projection, such as iq.";
    const rawValue = diagnostics.requireValue([...at, "name"], name, fix);
    if (rawValue === undefined) return [];
    const projection: PluginReference = {
      kind: "projections",
      rawValue,
      at,
      settings: getMapping(tree, [...at, "settings"]),
      getSettingPath: (path) => [...at, "settings", ...path],
    };
    const identity = JSON.stringify(toPluginSpec(projection));
    if (identities.has(identity)) {
      diagnostics.reject(at, "repeats an earlier projection and its fields", "Remove one of them.");
    }
    identities.add(identity);
    return [projection];
  });
}

function checkRemoteProjections(
  { dataproc }: ExecutionContext,
  { tree, diagnostics }: ConfigDocument,
): void {
  const at = "executor.dataproc.observation_contract_version";
  const fix = `Set it to ${OBSERVATION_CONTRACT_VERSION}, which \`projections\` on Dataproc require.`;
  const version = diagnostics.requireValue(at, dataproc.observation_contract_version, fix);
  if (version !== undefined && version !== OBSERVATION_CONTRACT_VERSION) {
    const cause = `is ${version}, but rootlast implements ${OBSERVATION_CONTRACT_VERSION}`;
    diagnostics.reject(at, cause, fix);
  }
  const world = getSubtree(tree, ["scene", "world"]) ?? null;
  if (world !== null && getScalarText(world)?.startsWith("sionna://builtin/") !== true) {
    diagnostics.reject(
      "scene.world",
      "is not a built-in world, and no other is staged for projections on Dataproc",
      "Use a sionna://builtin/… world, or remove the key.",
    );
  }
}

function checkRowBackend(
  backend: string,
  { generator = DEFAULT_GENERATOR, projections = [] }: GenerateBlocks,
  diagnostics: Diagnostics,
): void {
  if (generator === DEFAULT_GENERATOR && !diagnostics.hasError("generator")) {
    diagnostics.reject(
      "storage.backend",
      `is \`${backend}\`, which stores rows, but ${DEFAULT_GENERATOR} returns signal records`,
      "Use signal_dataset, or a generator that returns rows.",
    );
  }
  if (projections.length > 0) {
    diagnostics.reject(
      "projections",
      `derive signal fields, which the \`${backend}\` backend cannot store`,
      "Use `storage.backend: signal_dataset`, or remove the block.",
    );
  }
}
