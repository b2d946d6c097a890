import type { protos } from "@google-cloud/dataproc";
import {
  type BatchRef,
  type BatchState,
  type BatchStatus,
  isBatchTerminal,
} from "../../schema/batch.ts";
import { assignPremiumUsage, type PremiumResources, type Usage } from "../../schema/usage.ts";
import { findPremiumResources } from "./cost.ts";
import { classifyFailure, createTtlFailure } from "./failures.ts";
import { redactSecrets } from "./properties.ts";
import { getBatchLocation, getJobProperties, TTL_LABEL } from "./request.ts";

export type DataprocBatch = protos.google.cloud.dataproc.v1.IBatch;
export type DataprocJob = protos.google.cloud.dataproc.v1.IJob;
type UsageMetrics = protos.google.cloud.dataproc.v1.IUsageMetrics;
type UsageSnapshot = protos.google.cloud.dataproc.v1.IUsageSnapshot;
type Timestamp = protos.google.protobuf.ITimestamp;

/** An unlisted state maps to `pending`, so that no second batch starts concurrently. */
const BATCH_STATES: Readonly<Record<string, BatchState>> = {
  RUNNING: "running",
  CANCELLING: "cancelling",
  CANCELLED: "cancelled",
  SUCCEEDED: "succeeded",
  FAILED: "failed",
};

const JOB_STATES: Readonly<Record<string, BatchState>> = {
  RUNNING: "running",
  ATTEMPT_FAILURE: "running",
  CANCEL_PENDING: "cancelling",
  CANCEL_STARTED: "cancelling",
  CANCELLED: "cancelled",
  DONE: "succeeded",
  ERROR: "failed",
};

export function toBatchStatus(ref: BatchRef, batch: DataprocBatch): BatchStatus {
  const history = batch.stateHistory ?? [];
  const reportedState = BATCH_STATES[String(batch.state)] ?? "pending";
  // Only the state messages distinguish TTL expiry from a user's cancellation.
  const ttlMessage = [batch, ...history].find(({ stateMessage }) =>
    stateMessage?.includes("ttl exceeded"),
  )?.stateMessage;
  const { approximateUsage: total, currentUsage: live, outputUri } = batch.runtimeInfo ?? {};
  const message = redactSecrets(batch.stateMessage ?? "", batch.runtimeConfig?.properties);
  const started = history.some(({ state }) => state === "RUNNING");
  const outcome = resolveState(reportedState, ttlMessage, message, started);
  const premium = findPremiumResources(batch.runtimeConfig?.properties ?? {});
  const ended = isBatchTerminal(outcome.state);
  return {
    ...outcome,
    usage: ended && total ? convertTotalUsage(total, premium) : null,
    usagePerSecond: !ended && live ? convertCurrentUsage(live, premium) : null,
    consoleUrl: getConsoleUrl(ref),
    outputUri: outputUri || null,
  };
}

function convertTotalUsage(metrics: UsageMetrics, premium: PremiumResources): Usage {
  const usage = {
    dcu_seconds: Number(metrics.milliDcuSeconds ?? 0) / 1000,
    shuffle_gb_seconds: Number(metrics.shuffleStorageGbSeconds ?? 0),
    accelerator_seconds: Number(metrics.milliAcceleratorSeconds ?? 0) / 1000,
  };
  return assignPremiumUsage(usage, premium);
}

function convertCurrentUsage(snapshot: UsageSnapshot, premium: PremiumResources): Usage {
  const premiumDcu = Number(snapshot.milliDcuPremium ?? 0) / 1000;
  const premiumGb = Number(snapshot.shuffleStorageGbPremium ?? 0);
  const usage = {
    dcu_seconds: Number(snapshot.milliDcu ?? 0) / 1000 + premiumDcu,
    shuffle_gb_seconds: Number(snapshot.shuffleStorageGb ?? 0) + premiumGb,
    accelerator_seconds: Number(snapshot.milliAccelerator ?? 0) / 1000,
  };
  return assignPremiumUsage(usage, premium);
}

export function toJobStatus(ref: BatchRef, job: DataprocJob): BatchStatus {
  const history = [...(job.statusHistory ?? []), job.status ?? {}];
  const reportedState = JOB_STATES[String(job.status?.state)] ?? "pending";
  const cancelledAt = history.find(({ state }) => String(state).startsWith("CANCEL"));
  const ttlMessage =
    toEpochMs(cancelledAt?.stateStartTime) >= getJobDeadline(job)
      ? `The job was stopped at its TTL of ${job.labels?.[TTL_LABEL]} seconds.`
      : null;
  const message = redactSecrets(job.status?.details ?? "", getJobProperties(job));
  const started = history.some(({ state }) => state === "RUNNING");
  return {
    ...resolveState(reportedState, ttlMessage, message, started),
    // A cluster is billed by the hour, and reports no usage per job.
    usage: null,
    usagePerSecond: null,
    consoleUrl: getConsoleUrl(ref),
    outputUri: job.driverOutputResourceUri || null,
  };
}

/** When a job's TTL expires, in epoch milliseconds. NaN, which compares false, without a TTL label. */
export function getJobDeadline(job: DataprocJob): number {
  const first = job.statusHistory?.[0] ?? job.status;
  return toEpochMs(first?.stateStartTime) + Number(job.labels?.[TTL_LABEL]) * 1000;
}

export function getConsoleUrl(ref: BatchRef): string {
  const { project, region } = getBatchLocation(ref);
  const base = "https://console.cloud.google.com/dataproc";
  return ref.executor === "dataproc_cluster"
    ? `${base}/jobs/${ref.id}?${new URLSearchParams({ region, project }).toString()}`
    : `${base}/batches/${region}/${ref.id}/monitoring?${new URLSearchParams({ project }).toString()}`;
}

function resolveState(
  state: BatchState,
  ttlMessage: string | null | undefined,
  message: string,
  started: boolean,
): Pick<BatchStatus, "state" | "failure"> {
  if (ttlMessage && state === "cancelled")
    return { state: "failed", failure: createTtlFailure(ttlMessage) };
  // TTL expiry is not a user's cancellation, so it is not reported as `cancelling` either.
  if (ttlMessage && state === "cancelling") return { state: "running", failure: null };
  return { state, failure: state === "failed" ? classifyFailure(message, started) : null };
}

function toEpochMs(time: Timestamp | null | undefined): number {
  return Number(time?.seconds) * 1000 + (time?.nanos ?? 0) / 1e6;
}
