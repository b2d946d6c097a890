import type {
  ConfigDocument,
  Diagnostics,
  ExecutionContext,
  ResolvedTask,
  ResourceUse,
} from "../extension/config.ts";
import type { ShardList } from "../extension/task.ts";
import type { RunBlock } from "../schema/config-blocks.ts";
import { countShards, type OutputSpec } from "../schema/spec.ts";
import { MAX_WORK_IDS } from "../schema/values.ts";
import type { PlainObject } from "../util/json.ts";
import type { KeyPath } from "../util/tree.ts";
import {
  hasScheme,
  isGcsUri,
  mapBucketUri,
  parseGcsPrefix,
  resolveConfigPath,
} from "../util/uri.ts";
import { expandDatePlaceholder } from "./date-placeholders.ts";
import { hasUnknownPlaceholder, PLACEHOLDER_RULE } from "./run-block.ts";
import type { StorageBlock } from "./schema.ts";

/** Resolves a dataset's path to the URI under which the environment's object store has it. */
export function resolveDatasetUri(
  at: KeyPath,
  rawValue: string,
  document: ConfigDocument,
  { environment, executor }: ExecutionContext,
): string | undefined {
  const { diagnostics } = document;
  const text = expandDatePlaceholder(at, rawValue, document);
  if (diagnostics.hasError(at)) return undefined;
  if (hasUnknownPlaceholder(rawValue)) {
    return diagnostics.reject(at, "contains an unknown placeholder", PLACEHOLDER_RULE);
  }
  // A typo such as `gs//bucket` must not become a directory.
  if (hasScheme(text) || /^gs(?::|\/\/)/.test(text)) {
    const uri = diagnostics.unwrap(at, parseGcsPrefix(text));
    return uri && executor.isLocal ? mapBucketUri(uri, environment.bucketDirectory) : uri;
  }
  const path = diagnostics.unwrap(at, resolveConfigPath(text, document.uri));
  if (path === undefined || (executor.isLocal && !isGcsUri(path))) return path;
  const fix = "Write it like gs://my-bucket/training-set, or run with --local.";
  return diagnostics.reject(at, "must be a gs:// URI for a run on Dataproc", fix);
}

export function createOutputSpec(
  format: string,
  uri: string | undefined,
  counts: Pick<OutputSpec, "num_samples" | "shard_size">,
  maxShardCount: number,
  diagnostics: Diagnostics,
): OutputSpec | null {
  const shardCount = countShards(counts);
  if (shardCount > maxShardCount && !diagnostics.hasError("run.shard_size")) {
    diagnostics.reject(
      "run.shard_size",
      `gives ${shardCount.toLocaleString("en-US")} shards, and the limit is ${maxShardCount.toLocaleString("en-US")}`,
      `Raise it to ${Math.ceil(counts.num_samples / maxShardCount)} or more.`,
    );
  }
  return uri === undefined ? null : { format, uri, ...counts };
}

/** The dataset that the `storage` and `run` blocks define. */
export function resolveNewDataset(
  { storage, run }: { storage?: StorageBlock | undefined; run?: RunBlock | undefined },
  defaults: { readonly format: string; readonly shardSize: number },
  document: ConfigDocument,
  context: ExecutionContext,
): Pick<ResolvedTask, "output" | "newDataset" | "reuseFrom" | "uses"> {
  const { diagnostics } = document;
  const at = "storage.path";
  const path = diagnostics.requireValue(at, storage?.path, "Set it to a gs:// URI or a directory.");
  const uri = path === undefined ? undefined : resolveDatasetUri(at, path, document, context);
  const fix = "Set it to the number of samples to generate.";
  const counts = {
    num_samples: diagnostics.requireValue("run.num_samples", run?.num_samples, fix) ?? 1,
    shard_size: run?.shard_size ?? defaults.shardSize,
  };
  const format = storage?.backend ?? defaults.format;
  const columns = Object.entries(storage?.schema ?? {}).map(([name, type]) => ({ name, type }));
  const untyped = createOutputSpec(format, uri, counts, MAX_WORK_IDS, diagnostics);
  const output = untyped && columns.length > 0 ? { ...untyped, columns } : untyped;
  if (uri === undefined) return { output, uses: [] };
  const uses: ResourceUse[] = [{ kind: "write_prefixes", value: uri, at }];
  const reuseFrom = resolveReuseSource(run?.reuse_from, uri, document, context);
  if (reuseFrom) uses.push({ kind: "read_prefixes", value: reuseFrom, at: REUSE_KEY });
  return { output, newDataset: { uri, at }, reuseFrom, uses };
}

const REUSE_KEY = "run.reuse_from";

function resolveReuseSource(
  rawValue: string | undefined,
  outputUri: string,
  document: ConfigDocument,
  context: ExecutionContext,
): string | undefined {
  if (rawValue === undefined) return undefined;
  const uri = resolveDatasetUri(REUSE_KEY, rawValue, document, context);
  if (uri !== outputUri) return uri;
  return document.diagnostics.reject(
    REUSE_KEY,
    `is ${uri}, which is also storage.path`,
    "Choose a new storage.path. To update a dataset in place, use `storage.backend: delta` without this key.",
  );
}

/** The part of `Task.getIdentity` that comes from the `storage` and `run` blocks. */
export function getOutputIdentity(output: OutputSpec | null, seed: string): PlainObject {
  if (output === null) return { run: { seed } };
  const { format, uri, num_samples, shard_size, columns } = output;
  const schema = columns && Object.fromEntries(columns.map(({ name, type }) => [name, type]));
  return {
    storage: { backend: format, path: uri, ...(schema && { schema }) },
    run: { num_samples, shard_size, seed },
  };
}

/** `Task.listShards` for a task whose shards are consecutive ranges of `shard_size` samples. */
export function listIndexRanges(output: OutputSpec | null): ShardList {
  const { num_samples = 0, shard_size = 1 } = output ?? {};
  return {
    count: countShards(output),
    get(index) {
      const firstIndex = index * shard_size;
      return { firstIndex, sampleCount: Math.min(shard_size, num_samples - firstIndex) };
    },
  };
}
