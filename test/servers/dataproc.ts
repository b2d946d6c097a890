import { createRequire } from "node:module";
import { Grpc } from "../../shared/adapters/google/calls.ts";
import type { BatchRequest, JobRequest } from "../../shared/executors/dataproc/request.ts";
import { BatchModel, isLive, type ModelBatch } from "./batch-model.ts";
import { runDriver, type SparkOptions } from "./dataproc-driver.ts";
import { checkBatch, checkJob } from "./dataproc-rules.ts";
import { createServiceError } from "./dataproc-texts.ts";
import { serveGrpc, createUnaryHandler } from "./grpc.ts";

export interface DataprocOptions {
  /** Without it, no batch runs. */
  spark?: SparkOptions;
  /** Receives the audit log's entries: a LogEntry when a batch is created, and one when it ends. */
  onAudit?: (logEntry: object) => void;
  usageDelayMs?: number;
}

export interface DataprocServer {
  /** For DATAPROC_EMULATOR_HOST. */
  readonly host: string;
  readonly model: BatchModel;
  /** While false, new batches stay PENDING for the test to drive through `model`. */
  runSpark: boolean;
  /** While false, a cancelled batch that runs no Spark stays CANCELLING until `model.end`. */
  confirmCancels: boolean;
  /** The next `count` creates take effect, but respond with UNAVAILABLE. */
  dropCreateResponses(count: number): void;
  /** Resolves once the batch has ended. */
  killDriver(id: string): Promise<void>;
  close(): Promise<void>;
}

interface JobName {
  projectId: string;
  region: string;
  jobId: string;
}

/** Dataproc's batches, jobs and operations, served from the real client's protos. */
export async function startDataproc(options: DataprocOptions = {}): Promise<DataprocServer> {
  const drivers = new Map<string, { kill: AbortController; ended: Promise<void> }>();
  let responsesToDrop = 0;

  const model = new BatchModel(Date, { usageDelayMs: options.usageDelayMs ?? 0, onChange });
  // The model enforces TTLs only when it is queried.
  const ttlTimer = setInterval(() => model.listLiveBatches(), 1000).unref();

  function onChange(batch: ModelBatch) {
    if (batch.state === "PENDING" || !isLive(batch)) options.onAudit?.(buildAuditEntry(batch));
    if (batch.state === "PENDING" && server.runSpark && options.spark)
      startDriver(batch, options.spark);
    if (batch.state !== "CANCELLING") return;
    const driver = drivers.get(batch.id);
    if (driver) driver.kill.abort();
    else if (server.confirmCancels) setImmediate(() => model.end(batch));
  }

  function startDriver(batch: ModelBatch, spark: SparkOptions) {
    const kill = new AbortController();
    model.start(batch);
    const ended = runDriver(batch, spark, kill.signal).then((failure) => {
      drivers.delete(batch.id);
      model.end(batch, failure);
    });
    drivers.set(batch.id, { kill, ended });
  }

  function createBatch(request: BatchRequest | JobRequest) {
    const batch = model.create(request);
    if (responsesToDrop === 0) return batch;
    responsesToDrop -= 1;
    throw createServiceError({ code: Grpc.UNAVAILABLE, details: "Connection reset" });
  }

  const protos = createRequire(import.meta.url)("@google-cloud/dataproc/build/protos/protos.json");
  const grpc = await serveGrpc(protos, {
    "google.cloud.dataproc.v1.BatchController": {
      createBatch: createUnaryHandler((protoRequest: BatchRequest) => {
        const request = convertToRest(protoRequest);
        checkBatch(request);
        return { name: createBatch(request).operation };
      }),
      getBatch: createUnaryHandler(({ name }: { name: string }) =>
        model.getBatch(...parseBatchName(name)),
      ),
      deleteBatch: withEmptyResponse(({ name }: { name: string }) =>
        model.delete(...parseBatchName(name)),
      ),
    },
    "google.cloud.dataproc.v1.JobController": {
      submitJob: createUnaryHandler((request: JobRequest) => {
        checkJob(request);
        const { location, id } = createBatch(request);
        return model.getJob(location, id);
      }),
      getJob: createUnaryHandler((name: JobName) => model.getJob(...getJobKey(name))),
      cancelJob: createUnaryHandler((name: JobName) => {
        model.cancelJob(...getJobKey(name));
        return model.getJob(...getJobKey(name));
      }),
      deleteJob: withEmptyResponse((name: JobName) => model.delete(...getJobKey(name))),
    },
    "google.longrunning.Operations": {
      cancelOperation: withEmptyResponse(({ name }: { name: string }) =>
        model.cancelOperation(name),
      ),
    },
  });

  const server: DataprocServer = {
    host: grpc.host,
    model,
    runSpark: options.spark !== undefined,
    confirmCancels: true,
    dropCreateResponses(count) {
      responsesToDrop = count;
    },
    async killDriver(id) {
      const driver = drivers.get(id);
      if (!driver) throw new Error(`Batch ${id} has no live driver`);
      driver.kill.abort();
      await driver.ended;
    },
    async close() {
      clearInterval(ttlTimer);
      await grpc.close();
      await Promise.all([...drivers.keys()].map((id) => server.killDriver(id)));
    },
  };
  return server;
}

function withEmptyResponse<Request>(handler: (request: Request) => void) {
  return createUnaryHandler((request: Request) => {
    handler(request);
    return {};
  });
}

function parseBatchName(name: string): [location: string, id: string] {
  const [, project, , region, , id = ""] = name.split("/");
  return [`${project}/${region}`, id];
}

function getJobKey({ projectId, region, jobId }: JobName): [location: string, id: string] {
  return [`${projectId}/${region}`, jobId];
}

/** Drops the names that the decoder gives to oneofs, and serializes the TTL as a string. */
function convertToRest(protoRequest: object): BatchRequest {
  const oneofs = ["batchConfig", "driver", "network"];
  return JSON.parse(
    JSON.stringify(protoRequest, (key, value) => {
      if (key === "ttl" && typeof value === "object") return `${value.seconds}s`;
      return oneofs.includes(key) ? undefined : value;
    }),
  );
}

/**
 * The shape is that of any audited long-running call; Dataproc's has not been observed. The last
 * entry has no request and no terminal state.
 */
function buildAuditEntry(batch: ModelBatch) {
  const [project, region] = batch.location.split("/");
  const isFirst = isLive(batch);
  const [method, resourceName, request] =
    "job" in batch.request
      ? [
          "JobController.SubmitJob",
          `projects/${project}/regions/${region}/jobs/${batch.id}`,
          { job: { reference: batch.request.job.reference } },
        ]
      : [
          "BatchController.CreateBatch",
          `projects/${project}/locations/${region}/batches/${batch.id}`,
          { parent: batch.request.parent, batchId: batch.id },
        ];
  return {
    logName: `projects/${project}/logs/cloudaudit.googleapis.com%2Factivity`,
    timestamp: new Date().toISOString(),
    operation: { id: batch.operation, ...(isFirst ? { first: true } : { last: true }) },
    protoPayload: {
      "@type": "type.googleapis.com/google.cloud.audit.AuditLog",
      serviceName: "dataproc.googleapis.com",
      methodName: `google.cloud.dataproc.v1.${method}`,
      resourceName,
      ...(isFirst && { request }),
    },
  };
}
