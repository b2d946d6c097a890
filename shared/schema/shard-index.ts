import * as z from "zod";
import { ProfileDigest, StoredObject } from "./receipt.ts";
import { Count, Sha256 } from "./values.ts";

/** The parts of a shard key, other than the shard's input. */
export const KeyDigests = z.object({
  settings: Sha256,
  /** Covers the staged code, and the unstaged data files that it read. */
  code: Sha256,
  /** Covers the lock and the image. */
  dependencies: Sha256,
  /** Covers the backend and `storage.schema`. */
  encoding: Sha256,
});
export type KeyDigests = z.infer<typeof KeyDigests>;

export const IndexedShard = z.object({
  key: Sha256,
  records: Count,
  /** With their published paths, in sorted order. */
  objects: z.array(StoredObject),
  /** For a listed input, a digest and the part number of each of its files. */
  segments: z.array(z.string()).optional(),
  /** For a row format, a key of `profiles`. */
  profile: ProfileDigest.optional(),
});
export type IndexedShard = z.infer<typeof IndexedShard>;

/** `_rootlast/shards/<winners>-<page>.json`. `shards` and `profiles` differ between a dataset's pages. */
export const ShardIndex = z.object({
  version: z.literal(1),
  /** Of the newest code that produced a shard, as is `data_files`. */
  digests: KeyDigests,
  data_files: z.record(z.string(), Sha256),
  /** For a row format, the entry of the schema log that covers every shard, as JSON. */
  table_schema: z.string().optional(),
  /** Only in the first page: what the shards' values require of the schema, as JSON, by digest. */
  profiles: z.record(z.string(), z.string()).optional(),
  /** In the order of their work IDs. */
  shards: z.array(IndexedShard),
});
export type ShardIndex = z.infer<typeof ShardIndex>;
