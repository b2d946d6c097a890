import * as z from "zod";
import { Problem } from "./problem.ts";
import { RunState } from "./run.ts";
import { RunId, Time } from "./values.ts";

const Mapping = z.record(z.string(), z.unknown());

const configFields = {
  /** A mapping, or YAML text. */
  config: z.union([Mapping, z.string()]).optional(),
  config_uri: z.string().min(1).optional(),
  overrides: Mapping.optional(),
};

/** The ID of the response document, which makes a repeated message idempotent. */
export const RequestId = z.string().regex(/^[A-Za-z0-9][\w-]{0,127}$/);
const request_id = RequestId.optional();

/** A message on the requests topic. */
export const RunRequest = z.discriminatedUnion("action", [
  z.strictObject({ action: z.literal("run"), request_id, ...configFields }),
  z.strictObject({ action: z.literal("cancel"), request_id, run_id: RunId }),
  z.strictObject({
    action: z.literal("resume"),
    request_id,
    run_id: RunId,
    new_code: z.boolean().optional(),
    ...configFields,
  }),
]);
export type RunRequest = z.infer<typeof RunRequest>;

/** The document `answers/{id}`. One with problems is also stored as `rejections/{id}`. */
export const StoredResponse = z.object({
  version: z.literal(1),
  id: z.string(),
  /** The config's URI, or `request`. */
  source: z.string(),
  run_id: z.string().nullable(),
  problems: z.array(Problem),
  created_at: Time,
});
export type StoredResponse = z.infer<typeof StoredResponse>;

/** A message on the events topic. */
export const RunEvent = z.object({
  version: z.literal(1),
  run_id: z.string().nullable(),
  state: z.enum([...RunState.options, "rejected"]),
  reason: z.string().nullable(),
  root: z.string().nullable(),
  at: Time,
});
export type RunEvent = z.infer<typeof RunEvent>;

/** The input of `handleEvent`. `id` identifies the delivery. Any event may be late, repeated or lost. */
export type InboundEvent = { readonly id: string } & (
  | { readonly type: "config"; readonly uri: string; readonly generation: string }
  /** `sentAt` is in epoch milliseconds. */
  | { readonly type: "request"; readonly data: Uint8Array; readonly sentAt: number }
  /** Any object under `receipts/`, a driver's end marker included. */
  | { readonly type: "receipt"; readonly uri: string }
  | { readonly type: "batch"; readonly batchId: string }
  /** Advances one run, and publishes it if its work is complete. */
  | { readonly type: "reconcile"; readonly runId: string }
  | { readonly type: "sweep" }
);
