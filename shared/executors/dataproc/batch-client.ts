import { Grpc, hasCode } from "../../adapters/google/calls.ts";
import type { BatchClient } from "../../ports/batch-client.ts";
import type { SecretStore } from "../../ports/secret-store.ts";
import {
  type BatchFailure,
  type BatchRef,
  type BatchSpec,
  type BatchStatus,
  hasOtherOwner,
  isBatchTerminal,
} from "../../schema/batch.ts";
import { PermanentError } from "../../util/errors.ts";
import type { DataprocApi } from "./api.ts";
import { findKnownFailure } from "./failures.ts";
import { type Properties, redactSecrets } from "./properties.ts";
import { buildDataprocRequest, getDataprocSpec, getJobProperties, OWNER_LABEL } from "./request.ts";
import {
  type DataprocBatch,
  type DataprocJob,
  getJobDeadline,
  toBatchStatus,
  toJobStatus,
} from "./status.ts";

export interface Timing {
  now(): number;
  pause(ms: number): Promise<void>;
}

/** A request that timed out can still take effect, so requests stop this long before the deadline. */
const DEADLINE_MARGIN_MS = 15_000;
const ATTEMPT_TIMEOUT_MS = 20_000;
/** Few and short: the next reconcile retries, and other runs are queued behind this one. */
const ATTEMPT_DELAYS_MS = [0, 250, 1000];

/** gRPC statuses with which Dataproc rejects a request without executing it. */
const REJECTION_CODES = [
  Grpc.INVALID_ARGUMENT,
  Grpc.NOT_FOUND,
  Grpc.PERMISSION_DENIED,
  Grpc.FAILED_PRECONDITION,
  Grpc.UNAUTHENTICATED,
];

/**
 * Implements the `Batches` port with Dataproc's API, for serverless batches and cluster jobs. A
 * batch whose owner label differs from `ref.owner_id` is treated as absent, and is never modified.
 */
export function createBatchClientForApi(
  api: DataprocApi,
  secrets: SecretStore,
  timing: Timing,
): BatchClient {
  async function createBatch(spec: BatchSpec, deadline: number): Promise<BatchFailure | undefined> {
    const { ref } = spec;
    const result = await submitWithRetry(spec, deadline);
    if (result === "created") return undefined;
    // An earlier request may have created the batch, before a quota or permission error began.
    const existing = await fetchResource(ref).catch((error: unknown) => {
      if (error instanceof PermanentError) return undefined;
      throw error;
    });
    if (existing) {
      const ownerId = existing.labels?.[OWNER_LABEL];
      return hasOtherOwner(ref, ownerId) ? createOwnerFailure(ref, ownerId) : undefined;
    }
    if (result === "already_exists") return undefined;
    if (result instanceof Error) throw result;
    return result;
  }

  /** Returns a failure if no attempt created the batch, and an error if one may have. */
  async function submitWithRetry(
    spec: BatchSpec,
    deadline: number,
  ): Promise<"created" | "already_exists" | BatchFailure | Error> {
    const secretValues = await readSecrets(spec, secrets);
    if (secretValues instanceof PermanentError) {
      return { kind: "permanent", message: secretValues.message, remedy: secretValues.remedy };
    }
    const request = buildDataprocRequest(spec, secretValues);
    const properties =
      "job" in request ? getJobProperties(request.job) : request.batch.runtimeConfig?.properties;
    let ambiguousError: string | undefined;
    for (const delayMs of ATTEMPT_DELAYS_MS) {
      if (delayMs > 0) await timing.pause(delayMs);
      const remainingMs = deadline - DEADLINE_MARGIN_MS - timing.now();
      if (remainingMs <= 0) break;
      try {
        await api.submit(spec.ref, request, Math.min(remainingMs, ATTEMPT_TIMEOUT_MS));
        return "created";
      } catch (error) {
        if (hasCode(error, Grpc.ALREADY_EXISTS)) return "already_exists";
        const message = redactSecrets(getErrorMessage(error), properties);
        const rejection = classifyRejection(error, message);
        if (rejection && ambiguousError === undefined) return rejection;
        ambiguousError = message;
      }
    }
    // The client's error is not attached as the cause, since it may contain a secret.
    const cause = ambiguousError ?? "the create deadline passed";
    return new Error(`Dataproc did not confirm batch ${spec.ref.id}: ${cause}`);
  }

  function fetchResource(ref: BatchRef): Promise<DataprocBatch | DataprocJob | undefined> {
    return ref.executor === "dataproc_cluster"
      ? ignoreNotFound(api.getJob(ref))
      : ignoreNotFound(api.getBatch(ref));
  }

  async function getStatus(ref: BatchRef): Promise<BatchStatus | undefined> {
    if (ref.executor !== "dataproc_cluster") {
      const batch = await ignoreNotFound(api.getBatch(ref));
      return isOwned(ref, batch) ? toBatchStatus(ref, batch) : undefined;
    }
    const job = await ignoreNotFound(api.getJob(ref));
    if (!isOwned(ref, job)) return undefined;
    // The Jobs API has no TTL, so this is the only timeout of a job that hangs.
    if (!isBatchTerminal(toJobStatus(ref, job).state) && timing.now() > getJobDeadline(job)) {
      await ignoreAlreadyEnded(api.cancelJob(ref));
    }
    return toJobStatus(ref, job);
  }

  async function cancelBatch(ref: BatchRef): Promise<void> {
    if (ref.executor === "dataproc_cluster") {
      if (isOwned(ref, await fetchResource(ref))) await ignoreAlreadyEnded(api.cancelJob(ref));
      return;
    }
    const batch = await ignoreNotFound(api.getBatch(ref));
    if (!isOwned(ref, batch) || isBatchTerminal(toBatchStatus(ref, batch).state)) return;
    if (!batch.operation) throw new Error(`Batch ${ref.id} has no operation to cancel yet`);
    await ignoreAlreadyEnded(api.cancelOperation(ref, batch.operation));
  }

  async function deleteBatch(ref: BatchRef): Promise<void> {
    if (isOwned(ref, await fetchResource(ref))) await ignoreNotFound(api.delete(ref));
  }

  return {
    create: createBatch,
    get: getStatus,
    cancel: cancelBatch,
    delete: deleteBatch,
  };
}

type LabeledResource = Pick<DataprocBatch, "labels">;

function isOwned<T extends LabeledResource>(ref: BatchRef, resource: T | undefined): resource is T {
  return resource !== undefined && !hasOtherOwner(ref, resource.labels?.[OWNER_LABEL]);
}

function createOwnerFailure(ref: BatchRef, actualOwner = "not set"): BatchFailure {
  return {
    kind: "permanent",
    message: `Batch ID ${ref.id} is in use: its ${OWNER_LABEL} label is ${actualOwner}, expected ${ref.owner_id}.`,
    remedy: "A resume uses the next batch ID.",
  };
}

async function readSecrets(
  spec: BatchSpec,
  secrets: SecretStore,
): Promise<Properties | PermanentError> {
  const reads = Object.entries(getDataprocSpec(spec).secret_properties).map(
    async ([name, version]): Promise<[string, string]> => [name, await secrets.read(version)],
  );
  try {
    return Object.fromEntries(await Promise.all(reads));
  } catch (error) {
    if (error instanceof PermanentError) return error;
    throw error;
  }
}

/** Returns undefined if `error` does not determine whether the request took effect. */
function classifyRejection(error: unknown, message: string): BatchFailure | undefined {
  if (error instanceof PermanentError) return { kind: "permanent", message, remedy: error.remedy };
  const failure = findKnownFailure(message);
  if (failure?.kind === "capacity" || failure?.kind === "permanent") return failure;
  if (hasCode(error, Grpc.RESOURCE_EXHAUSTED)) {
    return { kind: "capacity", message, remedy: "Wait, or raise the project's Dataproc quota." };
  }
  if (!hasCode(error, ...REJECTION_CODES)) return undefined;
  const remedy = "Correct the setting, or grant the permission, that the error names.";
  return { kind: "permanent", message, remedy };
}

/** Maps NOT_FOUND to undefined, and any other permanent rejection to a `PermanentError`. */
async function ignoreNotFound<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, Grpc.NOT_FOUND)) return undefined;
    const rejection = classifyRejection(error, getErrorMessage(error));
    if (rejection?.kind !== "permanent") throw error;
    throw new PermanentError(rejection.message, rejection.remedy ?? "", { cause: error });
  }
}

/** A cancel request fails with FAILED_PRECONDITION if the batch reached a terminal state first. */
function ignoreAlreadyEnded(cancellation: Promise<void>): Promise<void> {
  return ignoreNotFound(
    cancellation.catch((error: unknown) => {
      if (!hasCode(error, Grpc.FAILED_PRECONDITION)) throw error;
    }),
  );
}

function getErrorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return "details" in error && typeof error.details === "string" ? error.details : error.message;
}
