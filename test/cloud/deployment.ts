import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { ObjectStore } from "../../shared/ports/object-store.ts";
import type { Deployment } from "../../shared/schema/deployment.ts";
import {
  getQualifiedImageUri,
  Inspection,
  type QualifiedImage,
} from "../../shared/schema/worker.ts";
import { formatTime } from "../../shared/util/time.ts";

export const BUCKETS = {
  configs: "configs",
  staging: "staging",
  datasets: "datasets",
  images: "images",
  dataproc: "dataproc",
};

const project = "demo-rootlast";
const region = "us-central1";
const image_repository = `${region}-docker.pkg.dev/${project}/rootlast`;
const service_account = `rootlast-worker@${project}.iam.gserviceaccount.com`;
const subnet = `projects/${project}/regions/${region}/subnetworks/rootlast`;
const DIGEST = "0123456789abcdef".repeat(4);

export const IMAGE = `${image_repository}/worker@sha256:${DIGEST}`;

/** The equivalent of Terraform's `deployment` output. */
export const DEPLOYMENT: Deployment = {
  version: 1,
  project,
  region,
  prefix: "rootlast",
  database: "rootlast",
  config_bucket: BUCKETS.configs,
  staging_uri: `gs://${BUCKETS.staging}/rootlast`,
  images_uri: `gs://${BUCKETS.images}`,
  image_repository,
  build_service_account: `rootlast-build@${project}.iam.gserviceaccount.com`,
  service_account,
  subnet,
  staging_bucket: BUCKETS.dataproc,
  max_live_batches: 10,
  policy: {
    projects: [project],
    regions: [region],
    service_accounts: [service_account],
    subnets: [subnet],
    clusters: [],
    image_repositories: [image_repository],
    secrets: [],
    read_prefixes: [`gs://${BUCKETS.configs}`, `gs://${BUCKETS.datasets}`],
    write_prefixes: [`gs://${BUCKETS.datasets}`],
    allow_unqualified_images: false,
    max_executors: 100,
    max_ttl_s: 86_400,
  },
  prices: { dcu_hour_usd: 0.06, shuffle_gb_month_usd: 0.04 },
};

/**
 * Stores the description of the worker in `python` as the record of `IMAGE` and of the default
 * image.
 */
export async function qualifyImage(
  python: string,
  deployment: Deployment,
  objects: ObjectStore,
): Promise<void> {
  const inspection = promisify(execFile)(python, ["-m", "rootlast_worker", "inspect"]);
  inspection.child.stdin?.end(JSON.stringify({ files: [], plugins: [] }));
  const { description } = Inspection.parse(JSON.parse((await inspection).stdout));
  const record: QualifiedImage = {
    version: 1,
    image: IMAGE,
    qualified_at: formatTime(Date.now()),
    description,
  };
  for (const name of [IMAGE, undefined]) {
    await objects.write(
      getQualifiedImageUri(deployment.images_uri, name),
      Buffer.from(JSON.stringify(record)),
      null,
    );
  }
}
