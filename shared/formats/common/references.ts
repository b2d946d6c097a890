import * as z from "zod";
import type { CommittedShard, ObjectReference, OutputFile } from "../../extension/output-format.ts";
import { countShards, type OutputSpec } from "../../schema/spec.ts";
import { Count } from "../../schema/values.ts";

export function toReference({ path, bytes }: OutputFile): ObjectReference {
  return { path, stored_bytes: bytes.length };
}

export function getObjectReference(shard: CommittedShard, objectIndex: number): ObjectReference {
  const object = shard.objects[objectIndex];
  if (object === undefined) {
    throw new Error(`Work ID ${shard.index} has no object at index ${objectIndex}.`);
  }
  return { path: object.path, stored_bytes: object.size };
}

/** Pairs each shard with the number of records that precede it. */
export function assignOrdinals(
  shards: IteratorObject<CommittedShard, undefined>,
): IteratorObject<{ shard: CommittedShard; first_ordinal: number }, undefined> {
  let next = 0;
  return shards.map((shard) => ({ shard, first_ordinal: (next += shard.records) - shard.records }));
}

/** Splits `prefix` by the first hex digit if its objects fill more than one listing page. */
export function splitHashPrefix(prefix: string, output: OutputSpec): string[] {
  const digits = countShards(output) > 1000 ? "0123456789abcdef".split("") : [""];
  return digits.map((digit) => prefix + digit);
}

export const StoredReference = z.object({ path: z.string(), stored_bytes: Count });

export const RecordRange = z.object({ first_ordinal: Count, record_count: Count });
type RecordRange = z.infer<typeof RecordRange>;

/** Whether `parts` are contiguous and together equal `range`. */
export function coversRange(range: RecordRange, parts: readonly RecordRange[]): boolean {
  let next = range.first_ordinal;
  for (const part of parts) {
    if (part.first_ordinal !== next) return false;
    next += part.record_count;
  }
  return next === range.first_ordinal + range.record_count;
}
