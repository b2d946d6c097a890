import * as z from "zod";

/** A `gs://` URI or an absolute path, with no trailing slash. */
export const Uri = z.string().min(1);

export const Sha256 = z.string().regex(/^[0-9a-f]{64}$/);

export const Count = z.int().nonnegative();

/** UTC with milliseconds, so that text order is time order. */
export const Time = z.iso.datetime({ precision: 3 });

/**
 * Serialized JSON with sorted keys. Settings are stored as text because JavaScript numbers would
 * round integers above 2^53 and convert 3.0 to 3.
 */
export const JsonText = z.string();

/** The pattern excludes invalid Firestore document IDs. */
export const RunId = z
  .string()
  .min(1)
  .max(200)
  .regex(/^(?!\.\.?$|__.*__$)[^/\p{Cc}\p{Cs}]+$/u);

export const MAX_WORK_IDS = 1_000_000;

/** Padded, because Signal Dataset orders work IDs as text. */
export const WorkId = z.string().regex(/^\d{8}$/);

export function formatWorkId(index: number): string {
  return String(index).padStart(8, "0");
}

/** An attempt number is `batchNumber * ATTEMPTS_PER_BATCH + nonce`, with a random nonce. */
const ATTEMPTS_PER_BATCH = 1_000_000_000;

export function getAttemptBatchNumber(attempt: number): number {
  return Math.floor(attempt / ATTEMPTS_PER_BATCH);
}
