import { Grpc, hasCode, toCredentialsError, withRetries } from "../../adapters/google/calls.ts";
import { getGrpcOptions, type GrpcOptions } from "../../adapters/google/credentials.ts";
import type { BatchRef } from "../../schema/batch.ts";
import { memoizeAsync } from "../../util/concurrency.ts";
import type { DataprocApi } from "./api.ts";
import { type BatchRequest, getBatchLocation } from "./request.ts";

const TIMEOUT_MS = 20_000;

/** Implements `DataprocApi` with Google's client, using the regional endpoint of each batch. */
export function createDataprocApi(): DataprocApi {
  const getBatchClient = cacheByRegion(async (options) => {
    // The package's index would load seven clients.
    const { BatchControllerClient } =
      await import("@google-cloud/dataproc/build/src/v1/batch_controller_client.js");
    return new BatchControllerClient(options);
  });
  const getJobClient = cacheByRegion(async (options) => {
    const { JobControllerClient } =
      await import("@google-cloud/dataproc/build/src/v1/job_controller_client.js");
    return new JobControllerClient(options);
  });

  return {
    async submit(ref, request, timeoutMs) {
      // Computed before the client is imported, since the import counts against `timeoutMs`.
      const deadline = Date.now() + timeoutMs;
      const getCallOptions = () => buildCallOptions(Math.max(1, deadline - Date.now()));
      if ("job" in request) await (await getJobClient(ref)).submitJob(request, getCallOptions());
      else await (await getBatchClient(ref)).createBatch(convertToProto(request), getCallOptions());
    },
    getBatch: (ref) =>
      callWithRetry(async () =>
        (await getBatchClient(ref)).getBatch(getBatchName(ref), buildCallOptions()),
      ),
    getJob: (ref) =>
      callWithRetry(async () =>
        (await getJobClient(ref)).getJob(getJobName(ref), buildCallOptions()),
      ),
    async cancelOperation(ref, name) {
      const request = { name, toJSON: () => ({ name }) };
      await callWithRetry(async () => [
        await (await getBatchClient(ref)).cancelOperation(request, buildCallOptions()),
      ]);
    },
    async cancelJob(ref) {
      await callWithRetry(async () =>
        (await getJobClient(ref)).cancelJob(getJobName(ref), buildCallOptions()),
      );
    },
    async delete(ref) {
      await callWithRetry(async () =>
        ref.executor === "dataproc_cluster"
          ? (await getJobClient(ref)).deleteJob(getJobName(ref), buildCallOptions())
          : (await getBatchClient(ref)).deleteBatch(getBatchName(ref), buildCallOptions()),
      );
    },
  };
}

function cacheByRegion<Client>(
  createClient: (options: GrpcOptions) => Promise<Client>,
): (ref: BatchRef) => Promise<Client> {
  const clients = new Map<string, () => Promise<Client>>();
  return (ref) => {
    const { region } = getBatchLocation(ref);
    const client =
      clients.get(region) ?? memoizeAsync(async () => createClient(await getClientOptions(region)));
    clients.set(region, client);
    return client();
  };
}

async function getClientOptions(region: string): Promise<GrpcOptions> {
  const apiEndpoint = `${region}-dataproc.googleapis.com`;
  return { apiEndpoint, ...(await getGrpcOptions("DATAPROC_EMULATOR_HOST")) };
}

/** Disables the client's retries. The client mutates its options, so each call needs a new object. */
function buildCallOptions(timeout = TIMEOUT_MS): { timeout: number; retry: null } {
  return { timeout, retry: null };
}

async function callWithRetry<T>(call: () => Promise<[T, ...unknown[]]>): Promise<T> {
  const [response] = await withRetries(call, {
    convertError: toCredentialsError,
    isRetryable: (error) => hasCode(error, Grpc.UNAVAILABLE, Grpc.INTERNAL, Grpc.ABORTED),
  });
  return response;
}

function getBatchName(ref: BatchRef): { name: string } {
  const { project, region } = getBatchLocation(ref);
  return { name: `projects/${project}/locations/${region}/batches/${ref.id}` };
}

function getJobName(ref: BatchRef): { projectId: string; region: string; jobId: string } {
  const { project, region } = getBatchLocation(ref);
  return { projectId: project, region, jobId: ref.id };
}

/** REST serializes a duration as a string; the client expects a `Duration` message. */
function convertToProto(request: BatchRequest) {
  const { environmentConfig } = request.batch;
  const ttl = { seconds: Number.parseInt(environmentConfig.executionConfig.ttl, 10) };
  const executionConfig = { ...environmentConfig.executionConfig, ttl };
  const batch = { ...request.batch, environmentConfig: { ...environmentConfig, executionConfig } };
  return { ...request, batch };
}
