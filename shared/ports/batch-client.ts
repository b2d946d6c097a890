import type { BatchFailure, BatchRef, BatchSpec, BatchStatus } from "../schema/batch.ts";

export interface BatchClient {
  /**
   * Returns undefined once the batch exists, whichever caller created it. Returns a failure only if
   * the batch certainly was not and will not be created, and throws if that is unknown. Creates
   * nothing after `deadline` (epoch milliseconds).
   */
  create(spec: BatchSpec, deadline: number): Promise<BatchFailure | undefined>;
  get(ref: BatchRef): Promise<BatchStatus | undefined>;
  /** Requests cancellation without waiting for it. No-op if the batch is absent or has ended. */
  cancel(ref: BatchRef): Promise<void>;
  /** The batch must have ended. No-op if it is absent. */
  delete(ref: BatchRef): Promise<void>;
}
