import * as z from "zod";
import { UserPrices } from "./prices.ts";
import { LockSummary } from "./requirements-lock.ts";
import { ProgramFile } from "./program-files.ts";
import { Project } from "./project.ts";
import { Count, JsonText, RunId, Sha256, Uri } from "./values.ts";

const Texts = z.array(z.string());
const TextMap = z.record(z.string(), z.string());

export const PluginSpec = z.object({
  /** An entry point's name, or `file.py:function` for one of the code's `module` files. */
  name: z.string(),
  settings: JsonText,
});
export type PluginSpec = z.infer<typeof PluginSpec>;

/** Decimal text, so that seeds past 2^53 keep their value. */
const Seed = z.string().regex(/^\d+$/);

const GenerateSpec = z.object({
  route: z.literal("generate"),
  seed: Seed,
  /** Selects a random stream of its own, and is passed to a generator that declares it. */
  split: z.string().optional(),
  generator: PluginSpec,
  projections: z.array(PluginSpec),
});

const AnnotateSpec = z.object({
  route: z.literal("annotate"),
  /** The annotation set's name. The dataset is the spec's `output`. */
  name: z.string(),
  snapshot_id: z.string(),
  annotator: PluginSpec,
  max_failed_fraction: z.number(),
  inference: z
    .object({
      model: z.string(),
      /** Concurrent requests across the whole run. */
      concurrency: z.int(),
      timeout_s: z.number(),
      api_key_secret: z.string().nullable(),
      /** The Vertex AI project, used when there is no API key. */
      project: z.string().nullable(),
      location: z.string(),
    })
    .nullable(),
});

const TransformSpec = z.object({
  route: z.literal("transform"),
  seed: Seed,
  function: PluginSpec,
  /** The keys of the `transform` block that determine the batches. Null selects the default. */
  reader: z.object({
    format: z.enum(["parquet", "jsonl", "csv", "binary"]).nullable(),
    columns: Texts.nullable(),
    batch_size: z.int().positive().nullable(),
    column_types: TextMap,
    encoding: z.string(),
    delimiter: z.string().nullable(),
    skip_rows: Count,
  }),
  shard_bytes: z.int().positive().nullable(),
  /** The entries of `transform.input`, as absolute locations. */
  sources: Texts,
  inputs: z.object({
    /** Names the staged document that lists each shard's files. */
    manifest_sha256: Sha256,
    /** Covers each shard's relative paths, contents and row ranges, and no location. */
    content_sha256: Sha256,
    file_count: Count,
    byte_count: Count,
  }),
});

export const Program = z.object({
  kind: z.enum(["pyspark", "main_class", "main_jar", "sql"]),
  /** The class's name, or the file's path or URI as the config has it. */
  main: z.string(),
  args: Texts,
  jars: Texts,
  files: Texts,
  py_files: Texts,
  archives: Texts,
});
export type Program = z.infer<typeof Program>;

const JobSpec = z.object({ route: z.literal("job"), seed: Seed, program: Program });

/** A group: each name has its own run. No plan contains this task. */
const SplitsSpec = z.object({ route: z.literal("splits"), names: Texts });
export type SplitsSpec = z.infer<typeof SplitsSpec>;

export const TaskSpec = z.discriminatedUnion("route", [
  SplitsSpec,
  GenerateSpec,
  TransformSpec,
  AnnotateSpec,
  JobSpec,
]);
export type TaskSpec = z.infer<typeof TaskSpec>;
export type GenerateSpec = z.infer<typeof GenerateSpec>;
export type AnnotateSpec = z.infer<typeof AnnotateSpec>;
export type TransformSpec = z.infer<typeof TransformSpec>;
export type JobSpec = z.infer<typeof JobSpec>;

export const DataprocSpec = z.object({
  name: z.enum(["dataproc_serverless", "dataproc_cluster"]),
  project: z.string(),
  region: z.string(),
  cluster: z.string().nullable(),
  service_account: z.string().nullable(),
  runtime_version: z.string(),
  subnet: z.string().nullable(),
  network_tags: Texts,
  kms_key: z.string().nullable(),
  metastore_service: z.string().nullable(),
  history_server: z.string().nullable(),
  staging_bucket: z.string().nullable(),
  ttl_s: z.int(),
  max_executors: z.int(),
  properties: TextMap,
  /** Property name to Secret Manager version. The values themselves are never stored. */
  secret_properties: TextMap,
  delete_batch: z.boolean(),
  network: z.string().optional(),
  cohort: z.string().optional(),
  autotuning_scenarios: z.array(z.string()).optional(),
  pypi_repository: z.string().optional(),
  end_user_credentials: z.boolean().optional(),
});
export type DataprocSpec = z.infer<typeof DataprocSpec>;

const LocalSparkSpec = z.object({
  name: z.literal("local_spark"),
  parallelism: z.int().nullable(),
  runtime_version: z.string(),
  properties: TextMap,
});
export type LocalSparkSpec = z.infer<typeof LocalSparkSpec>;

export const ExecutorSpec = z.discriminatedUnion("name", [
  z.object({ name: z.literal("local"), parallelism: z.int().nullable() }),
  LocalSparkSpec,
  DataprocSpec,
]);
export type ExecutorSpec = z.infer<typeof ExecutorSpec>;

/**
 * What a run publishes. Work ID n contains `shard_size` samples, from index n × `shard_size`.
 * For listed shards, `num_samples` is their count and `shard_size` is 1.
 */
export const OutputSpec = z.object({
  /** A name in the registry. */
  format: z.string(),
  uri: Uri,
  num_samples: Count,
  shard_size: z.int().positive(),
  /** From `storage.schema`. A list, because the document store does not keep the order of keys. */
  columns: z.array(z.object({ name: z.string(), type: z.string() })).optional(),
});
export type OutputSpec = z.infer<typeof OutputSpec>;

export function countShards(output: Pick<OutputSpec, "num_samples" | "shard_size"> | null): number {
  return output === null ? 0 : Math.ceil(output.num_samples / output.shard_size);
}

/** Fixed when a run is created, and not part of its identity. An absent version is 1. */
export const RunVersions = z.object({
  /** Of its plans and receipts. A `job` always has 1. */
  plan_version: z.literal([1, 2]).optional(),
  /** In 2, attempts of a row format are written outside `data/`, and moved there if committed. */
  layout_version: z.literal([1, 2]).optional(),
});

/** Part of the run key of each version of a table after the first. */
export const Revision = z.string().regex(/^[0-9a-f]{16}$/);

/** A validated config, with defaults applied and absolute URIs. */
export const RunSpec = z.object({
  ...RunVersions.shape,
  run_id: RunId,
  task: TaskSpec,
  /** Null for a job that publishes nothing. */
  output: OutputSpec.nullable(),
  /** Set once a local output has been moved: the `output.uri` that the run key was computed from. */
  identity_uri: Uri.optional(),
  revision: Revision.optional(),
  /** A published dataset whose matching shards are copied. Not part of the run's identity. */
  reuse_from: Uri.optional(),
  staging_uri: Uri,
  executor: ExecutorSpec,
  labels: TextMap,
  retry: z.object({
    shard_tries: z.int(),
    shard_timeout_s: z.number(),
    max_batches: z.int(),
    capacity_deadline_s: z.number(),
    max_cost_usd: z.number().nullable(),
    prices: UserPrices.optional(),
  }),
});
export type RunSpec = z.infer<typeof RunSpec>;

export const CodeFile = z.object({
  /** A `project` file is a local module that the code imports, or a file in `run.include`. */
  role: z.enum(["module", "project", "package", "requirements"]),
  /** The name that it is staged under. For a `project` file, its path relative to the config. */
  name: z.string(),
  /** A module's path relative to the config, if that is not `name`. */
  path: z.string().optional(),
  sha256: Sha256,
  uri: Uri,
});
export type CodeFile = z.infer<typeof CodeFile>;

/** Everything besides the settings that a sample depends on. */
export const Code = z.object({
  /** Covers `files` (role, name and hash, in order) and `sources`. */
  hash: Sha256,
  image: z.string().nullable(),
  /** Each `uri` is the user's source file. In a plan it is the staged copy. */
  files: z.array(CodeFile),
  /** Source hashes of installed plugins, by `<kind>/<name>`. Empty where an image pins them. */
  sources: z.record(z.string(), Sha256),
  /** Describes the lock among `files`. `hash` covers its inputs instead of those files. */
  lock: LockSummary.optional(),
  worker_version: z.string().nullable(),
  /** Set for a qualified image. A worker rejects a plan that was validated for another build. */
  worker_build: z.string().nullable(),
  project: Project.optional(),
  /** Set if `hash` also covers a change to an unstaged data file: the hash without that change. */
  source_hash: Sha256.optional(),
  /** Only for a job, and not in its plan. A job that was stored without it reads its files unpinned. */
  program_files: z.array(ProgramFile).optional(),
});
export type Code = z.infer<typeof Code>;
