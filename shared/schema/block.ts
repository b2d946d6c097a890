import * as z from "zod";
import { Counters } from "./receipt.ts";

/** At about 100 bytes per attempt, 40 attempts per work ID fit in a 1 MiB document. */
export const WORK_IDS_PER_BLOCK = 250;

/** The summary of a validated receipt. */
export const AttemptEntry = z.union([
  z.object({
    records: z.int(),
    /** Digests of the objects' paths with their sizes, and of their checksums. */
    sizes: z.string(),
    checksums: z.string(),
    /** Identifies the code hash and the image. */
    code: z.string(),
    /** The receipt's `table.schema_version`. */
    schema: z.int().optional(),
    /** The receipt's `table.profile`. */
    profile: z.string().optional(),
    /** For files that an earlier version of the table published: the owner key in their paths. */
    owner: z.string().optional(),
    counters: Counters.optional(),
  }),
  /** `error` is the error signature, which is equal for failures with the same cause. */
  z.object({ error: z.string(), counters: Counters.optional() }),
  z.object({ invalid: z.literal(true) }),
]);
export type AttemptEntry = z.infer<typeof AttemptEntry>;

/**
 * The document `runs/{run_id}/blocks/{run_key}-{n}`. Both maps are keyed `<work_id>_<attempt>` and
 * written only by merges, so a repeated receipt is idempotent and cannot undo an invalidation.
 */
export const Block = z.object({
  version: z.literal(1),
  /** Each `AttemptEntry` as JSON text, which Firestore serializes much faster than a nested map. */
  attempts: z.record(z.string(), z.string()).default({}),
  /** The invalidated attempts. */
  struck: z.record(z.string(), z.literal(true)).default({}),
});
export type Block = z.infer<typeof Block>;
