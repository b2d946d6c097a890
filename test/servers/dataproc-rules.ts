import { Grpc } from "../../shared/adapters/google/calls.ts";
import type { BatchRequest, JobRequest } from "../../shared/executors/dataproc/request.ts";
import { createServiceError } from "./dataproc-texts.ts";

const RUNTIMES = ["1.2", "2.2", "2.3", "3.0"];

function assertArgument(condition: unknown, details: string): void {
  if (!condition) throw createServiceError({ code: Grpc.INVALID_ARGUMENT, details });
}

/** Throws INVALID_ARGUMENT, as Dataproc does, for a batch that violates a documented constraint. */
export function checkBatch({ parent, batchId, requestId, batch }: BatchRequest): void {
  // Airflow's hook sends `regions` instead of `locations`.
  assertArgument(
    /^projects\/[^/]+\/(locations|regions)\/[^/]+$/.test(parent),
    `Invalid parent '${parent}'`,
  );
  assertArgument(
    /^[a-z0-9][a-z0-9-]{2,61}[a-z0-9]$/.test(batchId),
    `Invalid batch ID '${batchId}'`,
  );
  checkRequestId(requestId);
  checkLabels(batch.labels ?? {});
  checkProgram(batch.pysparkBatch, batch.sparkBatch, batch.sparkSqlBatch);

  const { version, properties } = batch.runtimeConfig ?? {};
  assertArgument(!version || RUNTIMES.includes(version), `Unknown runtime version '${version}'`);
  checkSizing(properties ?? {});

  const { executionConfig, peripheralsConfig } = batch.environmentConfig;
  const ttl = Number.parseFloat(executionConfig.ttl);
  assertArgument(ttl >= 600 && ttl <= 14 * 86_400, "TTL must be between 10 minutes and 14 days");
  assertArgument(
    !executionConfig.stagingBucket?.includes("/"),
    "The staging bucket must be a bare name",
  );
  if (version === "3.0") {
    assertArgument(!executionConfig.stagingBucket, "Runtime 3.0 does not support a staging bucket");
    assertArgument(
      !peripheralsConfig?.sparkHistoryServerConfig,
      "Runtime 3.0 has no history server",
    );
  }
}

export function checkJob({ projectId, region, requestId, job }: JobRequest): void {
  assertArgument(projectId && region, "A project and a region are required");
  assertArgument(/^[\w-]{1,100}$/.test(job.reference?.jobId ?? ""), "Invalid job ID");
  assertArgument(job.placement?.clusterName, "A cluster name is required");
  checkRequestId(requestId);
  checkLabels(job.labels ?? {});
  checkProgram(job.pysparkJob, job.sparkJob, job.sparkSqlJob);
}

function checkRequestId(requestId = ""): void {
  assertArgument(/^[\w-]{0,40}$/.test(requestId), `Invalid request ID '${requestId}'`);
}

function checkLabels(labels: Record<string, string>): void {
  assertArgument(Object.keys(labels).length <= 32, "No more than 32 labels are allowed");
  for (const [key, value] of Object.entries(labels)) {
    assertArgument(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/.test(key), `Invalid label key '${key}'`);
    assertArgument(
      /^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?$/.test(value),
      `Invalid label value '${value}'`,
    );
  }
}

type Batch = BatchRequest["batch"];

function checkProgram(
  python: Batch["pysparkBatch"],
  jvm: Batch["sparkBatch"],
  sql: Batch["sparkSqlBatch"],
): void {
  const main = python?.mainPythonFileUri ?? jvm?.mainClass ?? jvm?.mainJarFileUri;
  assertArgument(main ?? sql?.queryFileUri, "A program is required");
  assertArgument(!python || main?.endsWith(".py"), "The main Python file must be a .py file");
  for (const uri of python?.pythonFileUris ?? []) {
    assertArgument(/\.(py|egg|zip)$/.test(uri), `Unsupported Python file '${uri}'`);
  }
  for (const uri of (python ?? jvm)?.archiveUris ?? []) {
    assertArgument(/\.(jar|tar|tar\.gz|tgz|zip)(#.+)?$/.test(uri), `Unsupported archive '${uri}'`);
  }
}

function checkSizing(properties: Record<string, string>): void {
  for (const name of ["spark.driver.cores", "spark.executor.cores"]) {
    assertArgument(
      ["4", "8", "16"].includes(properties[name] ?? "4"),
      `${name} must be 4, 8 or 16`,
    );
  }
  const maxExecutors = Number(properties["spark.dynamicAllocation.maxExecutors"] ?? 1000);
  assertArgument(
    maxExecutors >= 2 && maxExecutors <= 2000,
    "The number of executors must be between 2 and 2000",
  );
  for (const name of [
    "spark.executor.instances",
    "spark.dynamicAllocation.initialExecutors",
    "spark.dynamicAllocation.minExecutors",
  ]) {
    const count = Number(properties[name] ?? 2);
    assertArgument(
      count >= 2 && count <= maxExecutors,
      `${name} must be between 2 and ${maxExecutors}`,
    );
  }
}
