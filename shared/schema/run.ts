import * as z from "zod";
import { BatchFailure, BatchRef, BatchState } from "./batch.ts";
import { Counters, WorkError } from "./receipt.ts";
import { ReuseSummary, TableState } from "./reuse.ts";
import { Code, RunSpec } from "./spec.ts";
import { Usage } from "./usage.ts";
import { Count, JsonText, RunId, Sha256, Time, Uri, WorkId } from "./values.ts";

export const RunState = z.enum([
  "queued",
  "running",
  "publishing",
  "cancelling",
  "published",
  "succeeded",
  "failed",
  "cancelled",
]);
export type RunState = z.infer<typeof RunState>;

export const Batch = BatchRef.extend({
  number: z.int().positive(),
  /** `creating` until the executor confirms that the batch exists. */
  state: z.enum(["creating", ...BatchState.options]),
  work_count: Count,
  /** The run's `work.done` when this batch was stored. */
  done_before: Count,
  created_at: Time,
  /** The deadline for creation: a batch that is absent afterwards will never exist. */
  create_by: Time,
  ended_at: Time.nullable(),
  failure: BatchFailure.nullable(),
  /** rootlast requested its cancellation, so its terminal state does not count as a failure. */
  stop_requested: z.boolean(),
  /** Null while unknown. Until `usage_final`, an estimate from the usage rates up to `metered_at`. */
  usage: Usage.nullable(),
  usage_final: z.boolean(),
  metered_at: Time.nullable(),
  delete_when_ended: z.boolean(),
  /** It is terminal, its usage was read or timed out, and any requested deletion is complete. */
  closed: z.boolean(),
  console_url: z.string().nullable(),
  output_uri: z.string().nullable(),
});
export type Batch = z.infer<typeof Batch>;

export const ShardFailure = z.object({
  ...WorkError.shape,
  work_id: WorkId,
  attempt: Count,
  tries: Count,
});
export type ShardFailure = z.infer<typeof ShardFailure>;

/** A config as submitted, stored so that it can be validated again. */
export const ConfigSource = z.object({
  text: z.string(),
  /** The base of relative paths. Null for an inline config. */
  uri: Uri.nullable(),
  overrides: JsonText.nullable(),
  /** For a follow-up, the overrides of the config at `uri`, which `text` already includes. */
  inherited_overrides: JsonText.optional(),
  /** Determines the value of `{date}`. */
  requested_at: Time,
});
export type ConfigSource = z.infer<typeof ConfigSource>;

export const FollowUp = z.object({ run_id: RunId, source: ConfigSource });
export type FollowUp = z.infer<typeof FollowUp>;

/** The document `runs/{run_id}`. */
export const Run = z.object({
  version: z.literal(1),
  run_id: RunId,
  run_key: z.string(),
  state: RunState,
  reason: z.string().nullable(),
  next_step: z.string().nullable(),
  /** `failed` counts work IDs that have exhausted their attempts. */
  work: z.object({ total: Count, done: Count, failed: Count }),
  /** Oldest first. The oldest entries of a long list are removed; see `earlier_usage`. */
  batches: z.array(Batch),
  /** The first few work IDs that have failed and not since succeeded. */
  failures: z.array(ShardFailure),
  /** The shards that succeeded after a failed attempt. `work_ids` is ranges, such as `0-5, 9`. */
  recovered: z.object({ count: Count, work_ids: z.string() }).default({ count: 0, work_ids: "" }),
  /** The root's URI, once it exists. */
  root: Uri.nullable(),
  labels: z.record(z.string(), z.string()),
  created_at: Time,
  updated_at: Time,
  ended_at: Time.nullable(),
  /** When `work.done` last changed or a batch last started. */
  progress_at: Time,
  /** An estimate; null while any batch's usage is unknown, or a used resource has no price. */
  cost_usd: z.number().nullable(),
  /** Of the batches that `batches` no longer lists; null when it is unknown. */
  earlier_usage: Usage.nullable(),
  counters: Counters,
  /** Warnings, and checks that submission deferred to the driver. */
  notes: z.array(z.string()),
  /** Set while the run backs off for capacity. */
  waiting: z.object({ cause: z.string(), next_try_at: Time, deadline: Time }).nullable(),
  /** Whether the run has requested or acquired one of the `max_live_batches` slots. */
  slot: z.enum(["wanted", "held"]).nullable(),
  parent_run_id: RunId.nullable(),
  /** For the run of a split, and for its follow-ups: the run whose config has `run.splits`. */
  group_id: RunId.optional(),
  /** Each is submitted once this run is published. `refusal` is the reason for a rejection. */
  follow_ups: z.array(FollowUp.extend({ submitted: z.boolean(), refusal: z.string().nullable() })),

  /** For a run that has a dataset to reuse shards from. No batch starts while it is `pending`. */
  reuse: z.union([z.literal("pending"), ReuseSummary]).optional(),
  /** For a run whose format has versions. */
  table: TableState.optional(),
  /** The newest change that arrived during this version. It is submitted when the version ends. */
  queued_request: z.object({ source: ConfigSource, rejection: z.string().nullable() }).optional(),

  source: ConfigSource,
  spec: RunSpec,
  /** Oldest first. New batches use the last; receipts from any of them count. */
  codes: z.array(Code).min(1),
  /** The last batch before a resume. Attempts, caps and deadlines count only later batches. */
  counts_after_batch: Count,
  /** The send time of the last applied cancel or resume request. */
  steered_at: Time.nullable(),
  receipts_listed_at: Time.nullable(),
  /** Set by the transition to `publishing`. The bytes are staged under this hash. */
  root_sha256: Sha256.nullable(),
  /** The root was deleted after publication, so the run's blocks are stale. */
  output_lost: z.boolean(),
  /** Terminal states that are not yet published to the events topic. */
  unannounced: z.array(z.object({ state: RunState, reason: z.string().nullable(), at: Time })),
  /** The run needs reconciliation, in any state. The sweep reads only these runs. */
  owes: z.boolean(),
});
export type Run = z.infer<typeof Run>;

/** Determines every storage location of a run, also before it has a document. */
export type RunRef = Pick<Run, "run_key" | "spec">;
