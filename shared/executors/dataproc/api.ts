import type { BatchRef } from "../../schema/batch.ts";
import type { DataprocRequest } from "./request.ts";
import type { DataprocBatch, DataprocJob } from "./status.ts";

/** The Dataproc API methods in use. Each rejects with an error whose `code` is a gRPC status. */
export interface DataprocApi {
  /** Sends one request without retry, since only the caller can interpret a retry's error. */
  submit(ref: BatchRef, request: DataprocRequest, timeoutMs: number): Promise<void>;
  getBatch(ref: BatchRef): Promise<DataprocBatch>;
  getJob(ref: BatchRef): Promise<DataprocJob>;
  cancelOperation(ref: BatchRef, operation: string): Promise<void>;
  cancelJob(ref: BatchRef): Promise<void>;
  delete(ref: BatchRef): Promise<void>;
}
