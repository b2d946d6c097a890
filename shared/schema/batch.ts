import * as z from "zod";
import type { Code, ExecutorSpec, Program } from "./spec.ts";
import type { Usage } from "./usage.ts";

/** Identifies a batch independently of the run's current settings. */
export const BatchRef = z.object({
  id: z.string(),
  /** A name in the registry. */
  executor: z.string(),
  project: z.string().nullable(),
  region: z.string().nullable(),
  /** See `getOwnerId`. Absent for a local batch, and where the owner is unknown. */
  owner_id: z.string().optional(),
});
export type BatchRef = z.infer<typeof BatchRef>;

/** False for a batch whose owner is unknown. */
export function hasOtherOwner({ owner_id }: BatchRef, ownerId: string | undefined): boolean {
  return owner_id !== undefined && owner_id !== ownerId;
}

/** Marks the staged driver's import error in the executor's failure message. */
export const NO_WORKER_CODE = "ROOTLAST_NO_WORKER";

export const BatchFailure = z.object({
  kind: z.enum([
    // Nothing ran or was billed: no capacity, no quota, or a subnet that is not ready.
    "capacity",
    // The service failed before the program started. Retryable.
    "startup",
    // Not retryable until a user corrects the cause.
    "permanent",
    // The program failed or was killed, or the cause is unknown.
    "program",
    "memory",
    "ttl",
    // The command that owned a local batch exited.
    "interrupted",
  ]),
  message: z.string(),
  remedy: z.string().nullable(),
});
export type BatchFailure = z.infer<typeof BatchFailure>;

export const BatchState = z.enum([
  "pending",
  "running",
  "cancelling",
  "succeeded",
  "failed",
  "cancelled",
]);
export type BatchState = z.infer<typeof BatchState>;

export function isBatchTerminal(state: BatchState | "creating"): boolean {
  return state === "succeeded" || state === "failed" || state === "cancelled";
}

export interface BatchStatus {
  /** A batch that exceeded its TTL is `failed`. `cancelled` always results from a request. */
  readonly state: BatchState;
  readonly failure: BatchFailure | null;
  /** The total, which arrives shortly after the batch ends. Zero for a local batch. */
  readonly usage: Usage | null;
  readonly usagePerSecond: Usage | null;
  readonly consoleUrl: string | null;
  /** The prefix of the objects that contain the driver's output, in name order. */
  readonly outputUri: string | null;
}

/** An executor-independent description of a batch to create. */
export interface BatchSpec {
  readonly ref: BatchRef;
  readonly requestId: string;
  readonly runKey: string;
  readonly executor: ExecutorSpec;
  /** Not yet sanitized for the executor. */
  readonly labels: Readonly<Record<string, string>>;
  /** Its files have their staged URIs. */
  readonly code: Code;
  /** For rootlast's worker, the staged driver with the plan's URI and hash as arguments. */
  readonly program: Program;
  /** Null for a job that has no work IDs. */
  readonly plan: {
    readonly uri: string;
    readonly sha256: string;
    readonly workCount: number;
  } | null;
}
