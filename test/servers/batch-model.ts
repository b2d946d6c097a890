import { Grpc } from "../../shared/adapters/google/calls.ts";
import type { DataprocApi } from "../../shared/executors/dataproc/api.ts";
import { createBatchClientForApi } from "../../shared/executors/dataproc/batch-client.ts";
import { type DataprocRequest, getJobProperties } from "../../shared/executors/dataproc/request.ts";
import type { DataprocBatch, DataprocJob } from "../../shared/executors/dataproc/status.ts";
import type { BatchClient } from "../../shared/ports/batch-client.ts";
import type { Clock } from "../../shared/ports/clock.ts";
import type { SecretStore } from "../../shared/ports/secret-store.ts";
import { type ServiceError, createServiceError, TTL_EXCEEDED } from "./dataproc-texts.ts";

export { FAILURES, CREATE_ERRORS } from "./dataproc-texts.ts";

type State = "PENDING" | "RUNNING" | "CANCELLING" | "CANCELLED" | "SUCCEEDED" | "FAILED";

/** A serverless batch or a cluster's job. */
export interface ModelBatch {
  readonly id: string;
  /** `<project>/<region>`. */
  readonly location: string;
  readonly operation: string;
  readonly request: DataprocRequest;
  readonly properties: Readonly<Record<string, string>>;
  /** Oldest first, ending with the current state. */
  readonly history: { state: State; message: string; at: number }[];
  state: State;
  outputUri: string | null;
  deleted: boolean;
}

export interface ModelOptions {
  /** How long after its end a batch's total usage appears. */
  usageDelayMs?: number;
  /** Called after a batch is created and after each change of its state. */
  onChange?: (batch: ModelBatch) => void;
}

/** The resources of a batch of the default size. */
const DCU_COUNT = 12;
const EXECUTOR_COUNT = 2;
const SHUFFLE_GB = 1200;

const JOB_STATES = {
  PENDING: "PENDING",
  RUNNING: "RUNNING",
  CANCELLING: "CANCEL_PENDING",
  CANCELLED: "CANCELLED",
  SUCCEEDED: "DONE",
  FAILED: "ERROR",
} as const;

export function isLive({ state }: ModelBatch): boolean {
  return state === "PENDING" || state === "RUNNING" || state === "CANCELLING";
}

/** An in-memory model of Dataproc's state. The only automatic transition is TTL expiry on `clock`. */
export class BatchModel {
  /** Every batch ever created, deleted ones too, oldest first. */
  readonly batches: ModelBatch[] = [];
  /** A queue of errors: each create request removes one and fails with it. */
  readonly createErrors: ServiceError[] = [];
  readonly #clock: Clock;
  readonly #options: ModelOptions;

  constructor(clock: Clock, options: ModelOptions = {}) {
    this.#clock = clock;
    this.#options = options;
  }

  /** The batches that have not ended, once those past their TTL have moved to CANCELLING. */
  listLiveBatches(): ModelBatch[] {
    const live = this.batches.filter(isLive);
    for (const batch of live) this.#enforceTtl(batch);
    return live;
  }

  find(id: string): ModelBatch | undefined {
    return this.batches.findLast((batch) => batch.id === id && !batch.deleted);
  }

  start(batch: ModelBatch): void {
    if (batch.state === "PENDING") this.#setState(batch, "RUNNING");
  }

  /** Ends a live batch: CANCELLED if it was CANCELLING, FAILED if `failure` is given, else SUCCEEDED. */
  end(batch: ModelBatch, failure?: string): void {
    if (batch.state === "CANCELLING") this.#setState(batch, "CANCELLED");
    else if (isLive(batch)) this.#setState(batch, failure ? "FAILED" : "SUCCEEDED", failure);
  }

  /** Simulates a cancellation in the console. The batch stays CANCELLING until `end`. */
  cancel(batch: ModelBatch, message = ""): void {
    if (isLive(batch) && batch.state !== "CANCELLING") this.#setState(batch, "CANCELLING", message);
  }

  // The API methods follow. Each throws an error with a gRPC status as its `code`.

  create(request: DataprocRequest): ModelBatch {
    const rejection = this.createErrors.shift();
    if (rejection) throw createServiceError(rejection);
    const isJob = "job" in request;
    const id = isJob ? (request.job.reference?.jobId ?? "") : request.batchId;
    const [project, region] = isJob
      ? [request.projectId, request.region]
      : request.parent.split("/").filter((_, index) => index % 2 === 1);
    const location = `${project}/${region}`;
    const regionBatches = this.batches.filter(
      (batch) => batch.location === location && !batch.deleted,
    );
    const { requestId } = request;
    const duplicate =
      requestId && regionBatches.find((batch) => batch.request.requestId === requestId);
    if (duplicate) return duplicate;
    if (regionBatches.some((batch) => batch.id === id)) {
      throw createServiceError({ code: Grpc.ALREADY_EXISTS, details: `Already exists: ${id}` });
    }
    const batch: ModelBatch = {
      id,
      location,
      operation: `projects/${project}/regions/${region}/operations/op-${this.batches.length}`,
      request,
      properties: isJob
        ? getJobProperties(request.job)
        : (request.batch.runtimeConfig?.properties ?? {}),
      history: [],
      state: "PENDING",
      outputUri: null,
      deleted: false,
    };
    this.batches.push(batch);
    this.#setState(batch, "PENDING");
    return batch;
  }

  getBatch(location: string, id: string): DataprocBatch {
    const batch = this.#getExisting(location, id);
    if (!("batch" in batch.request)) throw createNotFoundError(id);
    const { environmentConfig: _, runtimeConfig, ...requestFields } = batch.request.batch;
    const states = batch.history.map(({ state, message, at }) => ({
      state,
      stateMessage: message,
      stateStartTime: toTimestamp(at),
    }));
    const current = states.pop();
    const properties = Object.entries(batch.properties).map(([name, value]) => [
      name.includes(":") ? name : `spark:${name}`,
      value,
    ]);
    return {
      ...requestFields,
      name: `${batch.request.parent}/batches/${id}`,
      operation: batch.operation,
      runtimeConfig: { ...runtimeConfig, properties: Object.fromEntries(properties) },
      state: batch.state,
      stateMessage: current?.stateMessage,
      stateTime: current?.stateStartTime,
      stateHistory: states,
      runtimeInfo: { outputUri: batch.outputUri, ...this.#getUsage(batch) },
    };
  }

  getJob(location: string, id: string): DataprocJob {
    const batch = this.#getExisting(location, id);
    if (!("job" in batch.request)) throw createNotFoundError(id);
    const states = batch.history.map(({ state, message, at }) => ({
      state: JOB_STATES[state],
      details: message,
      stateStartTime: toTimestamp(at),
    }));
    return {
      ...batch.request.job,
      status: states.at(-1),
      statusHistory: states.slice(0, -1),
      done: !isLive(batch),
      driverOutputResourceUri: batch.outputUri,
    };
  }

  cancelOperation(name: string): void {
    const batch = this.batches.find(({ operation }) => operation === name);
    if (!batch) throw createNotFoundError(name);
    this.cancelJob(batch.location, batch.id);
  }

  cancelJob(location: string, id: string): void {
    const batch = this.#getExisting(location, id);
    if (!isLive(batch)) throw createStateError("cancel", batch);
    this.cancel(batch);
  }

  delete(location: string, id: string): void {
    const batch = this.#getExisting(location, id);
    if (isLive(batch)) throw createStateError("delete", batch);
    batch.deleted = true;
  }

  #getExisting(location: string, id: string): ModelBatch {
    const batch = this.batches.findLast(
      (candidate) => candidate.id === id && candidate.location === location,
    );
    if (!batch || batch.deleted) throw createNotFoundError(id);
    this.#enforceTtl(batch);
    return batch;
  }

  #enforceTtl(batch: ModelBatch): void {
    if ("job" in batch.request) return;
    const ttlMs =
      Number.parseFloat(batch.request.batch.environmentConfig.executionConfig.ttl) * 1e3;
    if (this.#clock.now() >= (batch.history[0]?.at ?? 0) + ttlMs) this.cancel(batch, TTL_EXCEEDED);
  }

  #getUsage(batch: ModelBatch): DataprocBatch["runtimeInfo"] {
    const startedAt = batch.history.find(({ state }) => state === "RUNNING")?.at;
    const hasAccelerator = "spark.dataproc.executor.resource.accelerator.type" in batch.properties;
    const milliAccelerator = hasAccelerator ? EXECUTOR_COUNT * 1000 : 0;
    if (isLive(batch)) {
      const currentUsage = {
        milliDcu: DCU_COUNT * 1000,
        shuffleStorageGb: SHUFFLE_GB,
        milliAccelerator,
      };
      return startedAt === undefined ? {} : { currentUsage };
    }
    const endedAt = batch.history.at(-1)?.at ?? 0;
    if (this.#clock.now() < endedAt + (this.#options.usageDelayMs ?? 30_000)) return {};
    // Billing is by the second, for a minute at least.
    const seconds =
      startedAt === undefined ? 0 : Math.max(60, Math.ceil((endedAt - startedAt) / 1000));
    return {
      approximateUsage: {
        milliDcuSeconds: DCU_COUNT * 1000 * seconds,
        shuffleStorageGbSeconds: SHUFFLE_GB * seconds,
        milliAcceleratorSeconds: milliAccelerator * seconds,
      },
    };
  }

  #setState(batch: ModelBatch, state: State, message = ""): void {
    batch.state = state;
    batch.history.push({ state, message, at: this.#clock.now() });
    this.#options.onChange?.(batch);
  }
}

const NO_SECRETS: SecretStore = { read: (name) => Promise.reject(new Error(`No secret ${name}`)) };

/** The production adapter calling the model instead of Google's client. */
export function createModelBatchClient(
  model: BatchModel,
  clock: Clock,
  secrets = NO_SECRETS,
): BatchClient {
  const api: DataprocApi = {
    submit: async (_, request) => void model.create(request),
    getBatch: async (ref) => model.getBatch(`${ref.project}/${ref.region}`, ref.id),
    getJob: async (ref) => model.getJob(`${ref.project}/${ref.region}`, ref.id),
    cancelOperation: async (_, name) => model.cancelOperation(name),
    cancelJob: async (ref) => model.cancelJob(`${ref.project}/${ref.region}`, ref.id),
    delete: async (ref) => model.delete(`${ref.project}/${ref.region}`, ref.id),
  };
  return createBatchClientForApi(api, secrets, { now: () => clock.now(), pause: async () => {} });
}

function toTimestamp(epochMs: number): { seconds: number; nanos: number } {
  return { seconds: Math.floor(epochMs / 1000), nanos: Math.floor(epochMs % 1000) * 1e6 };
}

function createNotFoundError(name: string): Error {
  return createServiceError({ code: Grpc.NOT_FOUND, details: `Not found: ${name}` });
}

function createStateError(verb: string, { id, state }: ModelBatch): Error {
  const details = `Cannot ${verb} '${id}' in state '${state}'`;
  return createServiceError({ code: Grpc.FAILED_PRECONDITION, details });
}
