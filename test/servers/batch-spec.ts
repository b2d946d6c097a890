import { randomUUID } from "node:crypto";
import type { BatchSpec } from "../../shared/schema/batch.ts";
import type { DataprocSpec, Program } from "../../shared/schema/spec.ts";

interface SpecOverrides {
  executor?: Partial<DataprocSpec>;
  program?: Partial<Program>;
  labels?: Record<string, string>;
  workCount?: number;
}

/** A Dataproc batch with a new ID. */
export function createBatchSpec(overrides: SpecOverrides = {}): BatchSpec {
  const executor: DataprocSpec = {
    name: "dataproc_serverless",
    project: "my-project",
    region: "us-central1",
    cluster: overrides.executor?.name === "dataproc_cluster" ? "my-cluster" : null,
    service_account: "worker@my-project.iam.gserviceaccount.com",
    runtime_version: "2.3",
    subnet: null,
    network_tags: [],
    kms_key: null,
    metastore_service: null,
    history_server: null,
    staging_bucket: null,
    ttl_s: 14_400,
    max_executors: 20,
    properties: {},
    secret_properties: {},
    delete_batch: false,
    ...overrides.executor,
  };
  const { name, project, region } = executor;
  const { workCount } = overrides;
  const hash = "0".repeat(64);
  return {
    ref: { id: `batch-${randomUUID()}`, executor: name, project, region },
    requestId: randomUUID(),
    runKey: "set-0123456789",
    executor,
    labels: overrides.labels ?? {},
    code: { hash, image: null, files: [], sources: {}, worker_version: null, worker_build: null },
    program: {
      kind: "pyspark",
      main: "gs://code/main.py",
      args: [],
      jars: [],
      files: [],
      py_files: [],
      archives: [],
      ...overrides.program,
    },
    plan: workCount ? { uri: "gs://staging/plan.json", sha256: hash, workCount } : null,
  };
}
