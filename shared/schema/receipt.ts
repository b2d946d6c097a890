import * as z from "zod";
import { ContractVersion, isTableValidForVersion, TABLE_VERSION_ERROR } from "./plan.ts";
import { Count, Sha256, WorkId } from "./values.ts";

export const MAX_RECEIPT_BYTES = 256 * 1024;

export const StoredObject = z.strictObject({
  /** Relative to the plan's `output.uri`. */
  path: z.string().min(1).max(512),
  size: Count,
  crc32c: z.int().min(0).max(0xffff_ffff),
});
export type StoredObject = z.infer<typeof StoredObject>;

export const WorkError = z.strictObject({
  kind: z.enum(["exception", "timeout", "crash", "memory", "storage"]),
  message: z.string().max(2000),
  traceback: z.string().max(16_000),
  /** The index of the sample that was being generated. */
  index: Count.nullable().default(null),
  /** The input file and rows that were being processed. `message` includes this text. */
  location: z.string().max(2000).optional(),
  /** The tail of the attempt's output. Spark executors' output is in no other log. */
  output: z.string().max(8000).default(""),
});
export type WorkError = z.infer<typeof WorkError>;

export const Counters = z.strictObject({
  skipped_rows: Count.optional(),
  failed_rows: Count.optional(),
  /** Subsets of `failed_rows`. The other failed rows had an empty response. */
  blocked_rows: Count.optional(),
  cut_off_rows: Count.optional(),
  input_tokens: Count.optional(),
  output_tokens: Count.optional(),
});
export type Counters = z.infer<typeof Counters>;

export const ProfileDigest = z.string().regex(/^[0-9a-f]{12}$/);

const TableOutcome = z.strictObject({
  /** The objects have the schema of `<scratch_uri>/schemas/<schema_version>.json`. */
  schema_version: z.int().positive(),
  /** The Delta Lake `stats` text of each object, by path. Empty for other type systems. */
  stats: z.record(z.string(), z.string()),
  /** What the shard's own values require of the schema: `<scratch_uri>/profiles/<profile>.json`. */
  profile: ProfileDigest.optional(),
});

const attemptFields = {
  version: ContractVersion,
  run_key: z.string().max(64),
  work_id: WorkId,
  attempt: Count,
  code: z.strictObject({ hash: Sha256, image: z.string().max(512).nullable() }),
  counters: Counters.optional(),
};

/** The result of one attempt. Written after the objects that it lists, and read as untrusted input. */
export const Receipt = z.discriminatedUnion("status", [
  z
    .strictObject({
      ...attemptFields,
      status: z.literal("success"),
      record_count: Count,
      objects: z.array(StoredObject).max(1000),
      table: TableOutcome.optional(),
    })
    .refine(isTableValidForVersion, TABLE_VERSION_ERROR),
  z.strictObject({ ...attemptFields, status: z.literal("failure"), error: WorkError }),
]);
export type Receipt = z.infer<typeof Receipt>;

/** The driver's last write. Its `error` is non-retryable. */
export const EndMarker = z.strictObject({
  version: z.literal(1),
  error: WorkError.nullable(),
});
export type EndMarker = z.infer<typeof EndMarker>;
