import { Grpc } from "../../shared/adapters/google/calls.ts";

/** Dataproc's state messages for failed batches. */
export const FAILURES = {
  quota: "Insufficient 'CPUS' quota. Requested 12.0, available 4.0.",
  stockout:
    "The zone 'projects/p/zones/us-central1-a' does not have enough resources available to fulfill the request.",
  subnetNotReady: "The resource 'projects/p/regions/us-central1/subnetworks/default' is not ready",
  notAcquired: "Task was not acquired",
  driverNode: "Driver compute node failed to initialize for batch in 600 seconds",
  resourceManager: "TagKeys.GetNamespacedTagKey PERMISSION_DENIED",
  imagePull:
    "Failed to pull image: Permission 'artifactregistry.repositories.downloadArtifacts' denied",
  noCluster: "Not found: Cluster projects/p/regions/us-central1/clusters/etl",
  clusterDown: "Unable to submit job, cluster 'etl' is in state ERROR and cannot accept jobs.",
  noCause: "Google Cloud Dataproc Agent reports job failure.",
  program: formatProgramFailure("ValueError: bad input"),
  noWorker: formatProgramFailure("RuntimeError: [ROOTLAST_NO_WORKER] any message"),
  memory: formatProgramFailure("java.lang.OutOfMemoryError: Java heap space"),
};

export const TTL_EXCEEDED = "Cancelling batch as ttl exceeded";

export function formatProgramFailure(lastError: string): string {
  return `Job failed with message [${lastError}]. Additional details can be found in the driver's output.`;
}

/** The message of Spark's standalone mode, which Dataproc Serverless uses. */
export function formatExecutorLoss(code: number): string {
  return formatProgramFailure(
    `ExecutorLostFailure (executor 1 exited caused by one of the running tasks) Reason: Command exited with code ${code}`,
  );
}

export interface ServiceError {
  readonly code: number;
  readonly details: string;
}

/** Dataproc's errors for create requests that it does not execute. */
export const CREATE_ERRORS = {
  quota: { code: Grpc.INVALID_ARGUMENT, details: FAILURES.quota },
  stockout: { code: Grpc.UNAVAILABLE, details: FAILURES.stockout },
  subnetNotReady: { code: Grpc.INVALID_ARGUMENT, details: FAILURES.subnetNotReady },
  rateLimit: {
    code: Grpc.RESOURCE_EXHAUSTED,
    details:
      "Quota exceeded for quota metric 'Batch operation requests' of dataproc.googleapis.com",
  },
  apiDisabled: {
    code: Grpc.PERMISSION_DENIED,
    details: "Cloud Dataproc API has not been used in project 1 before or it is disabled.",
  },
  actAs: {
    code: Grpc.INVALID_ARGUMENT,
    details: "User not authorized to act as service account 'worker@p.iam.gserviceaccount.com'.",
  },
  privateAccess: {
    code: Grpc.INVALID_ARGUMENT,
    details: "Subnetwork 'default' does not support Private Google Access which is required.",
  },
  /** Nothing is created, but a client cannot know that. */
  unavailable: { code: Grpc.UNAVAILABLE, details: "The service is currently unavailable." },
} satisfies Record<string, ServiceError>;

export function createServiceError({ code, details }: ServiceError): Error & ServiceError {
  return Object.assign(new Error(details), { code, details });
}
