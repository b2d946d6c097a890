import { toPluginSpec } from "../../config/code/plugins.ts";
import { createOutputSpec, resolveDatasetUri } from "../../config/output.ts";
import { expandDatePlaceholder } from "../../config/date-placeholders.ts";
import { parseRunId } from "../../config/run-block.ts";
import { parseSecretVersion } from "../../config/secrets.ts";
import { parseBlocks } from "../../config/syntax/blocks.ts";
import type {
  ConfigDocument,
  DataprocOptions,
  Diagnostics,
  ExecutionContext,
  PluginReference,
  ResolvedTask,
  ResourceUse,
  TaskConfig,
  WorkSpec,
} from "../../extension/config.ts";
import type { DatasetSummary } from "../../extension/output-format.ts";
import type { AnnotateSpec } from "../../schema/spec.ts";
import { getMapping, type Mapping } from "../../util/tree.ts";
import { trimTrailingSlash } from "../../util/uri.ts";
import { AnnotateBlocks, type AnnotationBlock, DEFAULT_ANNOTATOR } from "./schema.ts";

/** Signal Dataset's reader cannot open a much larger set. */
const MAX_SHARD_COUNT = 150_000;
const DEFAULT_SHARD_SIZE = 1000;
/** Sequential requests of ten seconds each still finish within the default `shard_timeout`. */
const DEFAULT_INFERENCE_SHARD_SIZE = 250;

/** Used until the dataset has been read, which offline validation does not do. */
const PLACEHOLDER_DATASET = { snapshotId: "unread", recordCount: 1 };

const ALL_QUANTITIES = [
  "frequency_offset_hz",
  "occupied_bandwidth_hz",
  "sinr_db",
  "snr_db",
  "time_interval_s",
];

export function parseAnnotateConfig(document: ConfigDocument): TaskConfig {
  const { tree, diagnostics } = document;
  const {
    annotation = {},
    run = {},
    requirements,
  } = parseBlocks(AnnotateBlocks, tree, diagnostics);
  const at = "annotation.dataset";
  const dataset = diagnostics.requireValue(
    at,
    annotation.dataset,
    "Name a published Signal Dataset.",
  );
  const name =
    diagnostics.requireValue(
      "annotation.name",
      annotation.name,
      "Name the set, such as captions.",
    ) ?? "";
  const annotator = parseAnnotator(annotation, tree);
  const datasetPath = trimTrailingSlash(expandDatePlaceholder("dataset", dataset ?? "", document));

  function resolveTask(context: ExecutionContext): ResolvedTask {
    // In a follow-up, the dataset is the parent's `storage.path`, whose error is reported once.
    const isValid =
      dataset !== undefined && ![at, "storage.path"].some((key) => diagnostics.hasError(key));
    const uri = isValid ? resolveDatasetUri(at, dataset, document, context) : undefined;
    const { inference, uses } = resolveInference(annotation, context, diagnostics);
    const resolveWork = ({ snapshotId, recordCount }: DatasetSummary): WorkSpec => {
      const defaultSize = inference ? DEFAULT_INFERENCE_SHARD_SIZE : DEFAULT_SHARD_SIZE;
      const shard_size =
        run.shard_size ?? Math.max(defaultSize, Math.ceil(recordCount / MAX_SHARD_COUNT));
      const counts = { num_samples: recordCount, shard_size };
      return {
        task: {
          route: "annotate",
          name,
          snapshot_id: snapshotId,
          annotator: toPluginSpec(annotator),
          max_failed_fraction: annotation.max_failed_fraction ?? 0.1,
          inference,
        },
        output: createOutputSpec("annotation_set", uri, counts, MAX_SHARD_COUNT, diagnostics),
      };
    };
    const placeholder = { ...resolveWork(PLACEHOLDER_DATASET), usesTokens: inference !== null };
    if (uri === undefined) return { ...placeholder, uses };
    return {
      ...placeholder,
      uses: [...uses, { kind: "write_prefixes", value: uri, at }],
      sourceDataset: { uri, at, format: "signal_dataset", resolveWork },
    };
  }

  return {
    runId: parseRunId(run.run_id ?? `${datasetPath.split("/").at(-1)}-${name}`, document),
    plugins: [annotator],
    requirements,
    dataprocOverrides: parseDataprocOverrides(annotation, diagnostics),
    resolve: resolveTask,
  };
}

function parseAnnotator(annotation: AnnotationBlock, tree: Mapping): PluginReference {
  const rawValue = annotation.template ?? DEFAULT_ANNOTATOR;
  const quantities = annotation.declared_evidence?.quantities;
  return {
    kind: "annotators",
    rawValue,
    at: ["annotation", "template"],
    settings: {
      ...(rawValue === DEFAULT_ANNOTATOR && { quantities: ALL_QUANTITIES }),
      ...getMapping(tree, ["annotation", "settings"]),
      ...(quantities && { quantities }),
    },
    getSettingPath: (path) => [
      "annotation",
      quantities && path[0] === "quantities" ? "declared_evidence" : "settings",
      ...path,
    ],
  };
}

function parseDataprocOverrides(
  { dataproc }: AnnotationBlock,
  diagnostics: Diagnostics,
): DataprocOptions | undefined {
  if (dataproc === undefined) return undefined;
  const { image_digest, ...values } = dataproc;
  if (image_digest !== undefined && values.image_uri !== undefined) {
    const at = "annotation.dataproc.image_digest";
    diagnostics.reject(at, "is an alias of `image_uri`, which is also set", "Keep one of them.");
  }
  return {
    values: image_digest === undefined ? values : { ...values, image_uri: image_digest },
    getKeyPath: (key) => [
      "annotation",
      "dataproc",
      key === "image_uri" && image_digest ? "image_digest" : key,
    ],
  };
}

function resolveInference(
  { inference }: AnnotationBlock,
  { executorSpec, dataproc }: ExecutionContext,
  diagnostics: Diagnostics,
): { inference: AnnotateSpec["inference"]; uses: ResourceUse[] } {
  if (inference === undefined) return { inference: null, uses: [] };
  const getPath = (key: string): string => `annotation.inference.${key}`;
  const { api_key_secret, project } = inference;
  const secret =
    api_key_secret === undefined
      ? undefined
      : parseSecretVersion(getPath("api_key_secret"), api_key_secret, diagnostics);
  const uses: ResourceUse[] = [];
  if (secret) uses.push({ kind: "secrets", value: secret, at: getPath("api_key_secret") });
  if (project) uses.push({ kind: "projects", value: project, at: getPath("project") });
  const fix = "Name a current Gemini model. There is no default, because models are retired.";
  return {
    uses,
    inference: {
      model: diagnostics.requireValue(getPath("model"), inference.model, fix) ?? "",
      concurrency: inference.concurrency ?? 8,
      timeout_s: inference.timeout ?? 60,
      api_key_secret: secret ?? null,
      project: project ?? ("project" in executorSpec ? executorSpec : dataproc).project ?? null,
      location: inference.location ?? "global",
    },
  };
}
