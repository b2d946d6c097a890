import * as z from "zod";
import { DAY_S } from "../util/time.ts";
import {
  BooleanFlag,
  createBlockSchema,
  createDecimalSchema,
  createDurationSchema,
  createIntegerSchema,
  createPatternSchema,
  Text,
  TextList,
  TextMap,
} from "./config-values.ts";
import { MAX_PACKAGES } from "./limits.ts";
import { MAX_INCLUDE_PATTERNS } from "./project.ts";

export const ProjectId = createPatternSchema(
  /^(?:[a-z\d.-]+:)?[a-z\d][a-z\d-]*$/,
  "a project's ID",
  "my-project",
);

export const ImageUri = createPatternSchema(
  /^[a-z\d][\w.:-]*(?:\/[\w.:-]+)+(?:@sha256:[\da-f]{64})?$/,
  "an image, with a tag or with a digest of 64 hex digits",
  "us-central1-docker.pkg.dev/my-project/rootlast/worker@sha256:…",
);

function createResourceSchema(description: string, kinds: string): z.ZodType<string> {
  const parts = ["projects", ...kinds.split(" ")];
  const pattern = new RegExp(`^${parts.map((part) => `(?:${part})/[\\w.:-]+`).join("/")}$`);
  const example = parts.map((part) => `${part.split("|")[0]}/…`).join("/");
  return createPatternSchema(pattern, `the full name of ${description}`, example);
}

export const DataprocBlock = createBlockSchema({
  project: ProjectId.describe("The project that runs the batch."),
  region: createPatternSchema(/^[a-z]+(?:-[a-z]+\d*)?$/, "a region", "us-central1").describe(
    "Its region.",
  ),
  staging_uri: Text.describe("A gs:// prefix for plans, code and receipts."),
  service_account: createPatternSchema(
    /^[\w.-]+@[\w.-]+$/,
    "a service account's address",
    "worker@my-project.iam.gserviceaccount.com",
  ).describe("The account that the batch runs as."),
  image_uri: ImageUri.describe("The container image. Dataset runs need a digest."),
  extra_packages: TextList.max(MAX_PACKAGES).describe(
    "Plugin packages (.whl or .zip), relative to the config.",
  ),
  observation_contract_version: createIntegerSchema(1).describe("Must be 1 with `projections`."),
  runtime_version: createPatternSchema(
    /^\d+(?:\.\d+)?$/,
    "a major and a minor version",
    "2.3 or 3.0",
  )
    // JSON tools save 3.0 as 3.
    .transform((version) => (version.includes(".") ? version : `${version}.0`))
    .describe("The Serverless runtime. Default 2.3."),
  subnet: createPatternSchema(
    /^(?:(?:https:\/\/[\w.]+\/compute\/\w+\/)?(?:projects\/[\w.:-]+\/)?regions\/[\w-]+\/subnetworks\/)?[\w-]+$/,
    "a subnet",
    "my-subnet or projects/…/regions/…/subnetworks/…",
  ).describe("A subnet with Private Google Access."),
  network: createPatternSchema(
    /^(?:(?:https:\/\/[\w.]+\/compute\/\w+\/)?(?:projects\/[\w.:-]+\/)?global\/networks\/)?[\w-]+$/,
    "a network",
    "my-network or projects/…/global/networks/…",
  ).describe("In place of `subnet`: a network that has a subnet of the same name."),
  cohort: Text.describe("Names a series of batches that run the same workload."),
  autotuning_config: createBlockSchema({
    scenarios: z.array(z.enum(["SCALING", "BROADCAST_HASH_JOIN", "MEMORY"])),
  }).describe("What Dataproc tunes from the cohort's earlier batches."),
  repository_config: createBlockSchema({
    pypi_repository_config: createBlockSchema({
      pypi_repository: createPatternSchema(
        /^[^\s@]+$/,
        "a repository's address without credentials",
        "https://us-python.pkg.dev/my-project/my-repository/simple",
      ),
    }),
  }).describe("The Python package repository of the batch."),
  authentication_config: createBlockSchema({
    user_workload_authentication_type: z.enum(["SERVICE_ACCOUNT", "END_USER_CREDENTIALS"]),
  }).describe("The identity of the workload. Default SERVICE_ACCOUNT."),
  network_tags: z
    .array(
      createPatternSchema(/^[a-z](?:[a-z\d-]{0,61}[a-z\d])?$/, "a network tag", "spark-workers"),
    )
    .describe("Tags for firewall rules."),
  kms_key: createResourceSchema("a key", "locations keyRings cryptoKeys").describe(
    "Encrypts the disks.",
  ),
  metastore_service: createResourceSchema("a metastore", "locations services").describe(
    "A Dataproc Metastore service.",
  ),
  history_server: createResourceSchema("a history server", "regions clusters|phsServers").describe(
    "The cluster that is the Persistent History Server.",
  ),
  staging_bucket: createPatternSchema(
    /^(?:gs:\/\/)?[a-z\d][a-z\d._-]*\/?$/,
    "a bucket",
    "my-bucket",
  ).describe("Dataproc's own bucket, for the driver's output."),
  ttl: createDurationSchema(600, 14 * DAY_S).describe(
    "The maximum duration of one batch. Default 4h.",
  ),
  max_executors: createIntegerSchema(1, 2000).describe(
    "The maximum number of executors in a batch. Default 20.",
  ),
  labels: TextMap.describe("Labels for the run and its batches."),
  properties: TextMap.describe("Spark properties. Never a credential."),
  secret_properties: TextMap.describe("Properties whose values are Secret Manager versions."),
  delete_batch: BooleanFlag.describe(
    "Delete each batch once it has ended and its usage is recorded.",
  ),
  cluster: createPatternSchema(/^[a-z][a-z\d-]*$/, "a cluster's name", "my-cluster").describe(
    "The existing cluster, for `dataproc_cluster`.",
  ),
});
export type DataprocBlock = z.infer<typeof DataprocBlock>;

/** `createCommonSchema` restricts `name` to the registry's executors. */
export const ExecutorBlock = createBlockSchema({
  name: Text,
  parallelism: createIntegerSchema(1, 1024).describe(
    "Worker processes of a local run. Default all cores.",
  ),
  dataproc: DataprocBlock.describe("A deployment supplies the keys that are omitted."),
});

/** The blocks that every task accepts. */
export const CommonBlocks = z
  .object({
    executor: ExecutorBlock,
    retry: createBlockSchema({
      shard_tries: createIntegerSchema(1, 10).describe(
        "Attempts for each shard. Default 3, and 1 for a job.",
      ),
      shard_timeout: createDurationSchema(0.1, 14 * DAY_S).describe(
        "The timeout for generating a shard, and again for storing it. Default 1h.",
      ),
      max_batches: createIntegerSchema(1, 100).describe(
        "The maximum number of batches in a run. Default 10.",
      ),
      capacity_deadline: createDurationSchema(0, 7 * DAY_S).describe(
        "How long to wait for capacity or quota. Default 6h.",
      ),
      max_cost_usd: createDecimalSchema(0.0001, 1e9).describe(
        "Stop the run once it has cost this much.",
      ),
      prices: createBlockSchema({
        premium_dcu_hour_usd: createDecimalSchema(0, 1e6).describe(
          "One DCU-hour of the premium compute tier.",
        ),
        premium_shuffle_gb_month_usd: createDecimalSchema(0, 1e6).describe(
          "One GB-month of the premium disk tier.",
        ),
        accelerator_hour_usd: createDecimalSchema(0, 1e6).describe("One hour of one accelerator."),
        million_input_tokens_usd: createDecimalSchema(0, 1e6).describe(
          "A million input tokens of the model.",
        ),
        million_output_tokens_usd: createDecimalSchema(0, 1e6).describe(
          "A million output tokens of the model.",
        ),
      }).describe("US dollar prices that `max_cost_usd` and cost estimates need. No defaults."),
    }),
  })
  .partial();
export type CommonBlocks = z.infer<typeof CommonBlocks>;

export const RequirementsPath = Text.describe(
  "A pip requirements file or a pyproject.toml, relative to the config.",
);

export const RunBlock = createBlockSchema({
  run_id: Text.describe("Names the run. `{date}` becomes the request's UTC date."),
  num_samples: createIntegerSchema(1).describe("The number of samples to generate."),
  shard_size: createIntegerSchema(1).describe("Samples in each shard."),
  seed: Text.describe("An integer, which may contain `{date}`. Default 0."),
  reuse_from: Text.describe("A published dataset. Its unchanged shards are copied, not computed."),
  include: TextList.max(MAX_INCLUDE_PATTERNS).describe(
    "Files, directories and globs to stage with the code, relative to the config.",
  ),
});
export type RunBlock = z.infer<typeof RunBlock>;
