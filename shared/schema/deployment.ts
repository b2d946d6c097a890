import * as z from "zod";
import { Prices } from "./prices.ts";
import { Uri } from "./values.ts";

const Texts = z.array(z.string());

/** What a config may request from a deployment. Each list is an allow-list: empty allows nothing. */
export const Policy = z.object({
  projects: Texts,
  regions: Texts,
  service_accounts: Texts,
  subnets: Texts,
  clusters: Texts,
  image_repositories: Texts,
  /** Secret names, with no version. */
  secrets: Texts,
  read_prefixes: Texts,
  write_prefixes: Texts,
  allow_unqualified_images: z.boolean(),
  max_executors: z.int(),
  max_ttl_s: z.int(),
});
export type Policy = z.infer<typeof Policy>;

/** Terraform's output, which the functions and the CLI both read. */
export const Deployment = z.object({
  version: z.literal(1),
  project: z.string(),
  region: z.string(),
  /** Starts the name of every topic, subscription and function: `<prefix>-<name in topology>`. */
  prefix: z.string(),
  database: z.string(),
  config_bucket: z.string(),
  staging_uri: Uri,
  /** The records of qualified images, and of the default image. Workers cannot write here. */
  images_uri: Uri,
  image_repository: z.string(),
  build_service_account: z.string(),
  /** The next three are defaults for `executor.dataproc`. */
  service_account: z.string(),
  subnet: z.string(),
  staging_bucket: z.string(),
  max_live_batches: z.int().positive(),
  policy: Policy,
  prices: Prices,
});
export type Deployment = z.infer<typeof Deployment>;
