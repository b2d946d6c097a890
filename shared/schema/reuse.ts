import * as z from "zod";
import { Count, Time, Uri } from "./values.ts";

export const ReuseSummary = z.object({
  /** The dataset that the shards come from. Null if no dataset has shard keys. */
  source: Uri.nullable(),
  reused_count: Count,
  /** Why the other shards are computed. Null if there are none. */
  reason: z.string().nullable(),
});
export type ReuseSummary = z.infer<typeof ReuseSummary>;

/** The state that a run keeps across the versions of its table. */
export const TableState = z.object({
  /** The time of the newest accepted request. An older request starts no version. */
  accepted_at: Time,
  uses_default_image: z.boolean(),
  /** The run key in the output's claim when this version was submitted. */
  replaced_run_key: z.string().optional(),
  /** Oldest first. `gc` deletes their staged and uncommitted files. */
  earlier_run_keys: z.array(z.string()),
  /** The most recent commits, oldest first. */
  versions: z.array(
    z.object({ number: Count, committed_at: Time, shard_count: Count, reused_count: Count }),
  ),
});
export type TableState = z.infer<typeof TableState>;
