// Starts the schema log of a run that reuses shards. The first entry has the columns that the reused
// files were written with, and only the profiles of those shards, so the schema can also narrow.
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import * as z from "zod";
import type { ServiceContext } from "../../extension/context.ts";
import { REQUEST_CONCURRENCY, writeIfAbsent } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import type { IndexedShard, ShardIndex } from "../../schema/shard-index.ts";
import { getProfileUri, getSchemaUri } from "../../store/table-schemas.ts";
import { encodeCompactJson, tryParseJson } from "../../util/json.ts";

/** The worker's sample index for a listed shard has the shard index above this many bits. */
const LISTED_SHARD_INDEX_SHIFT = 144n;

const WrittenColumns = z.object({
  columns: z.array(z.unknown()),
  delta_schema: z.string().nullable(),
});

/** The source's shard for each shard index of the run, in ascending order. */
type ReusedShards = ReadonlyMap<number, IndexedShard>;

export function hasAllProfiles({ profiles = {}, shards }: ShardIndex): boolean {
  return shards.every(({ profile }) => profile !== undefined && Object.hasOwn(profiles, profile));
}

/** False if `shards` have the profiles of the whole source, in the same order. */
export function hasOtherProfiles(index: ShardIndex, shards: ReusedShards): boolean {
  const listDigests = (list: Iterable<IndexedShard>) => [
    ...new Set(Array.from(list, ({ profile }) => profile)),
  ];
  return !isDeepStrictEqual(listDigests(index.shards), listDigests(shards.values()));
}

/** Returns false if the log starts with another entry. */
export async function seedSchemaLog(
  run: Run,
  index: ShardIndex,
  shards: ReusedShards,
  context: ServiceContext,
): Promise<boolean> {
  const { objects } = context;
  if (index.table_schema === undefined) return false;
  const bytes = hasAllProfiles(index)
    ? await stageProfiles(run, index, shards, context)
    : // Edits the text, because a profile can contain integers that a JavaScript number would round.
      Buffer.from(index.table_schema.replace(/(?<="schema_version": ?)\d+/, "1"));
  await writeIfAbsent(objects, getSchemaUri(run, 1), bytes);
  const stored = await objects.read(getSchemaUri(run, 1));
  return stored !== undefined && Buffer.compare(bytes, stored.bytes) === 0;
}

/** Writes each distinct profile of `shards`, and returns the log entry that has them. */
async function stageProfiles(
  run: Run,
  { table_schema = "", profiles = {} }: ShardIndex,
  shards: ReusedShards,
  { objects, registry }: ServiceContext,
): Promise<Uint8Array> {
  const firstShardIndices = new Map<string, number>();
  for (const [shardIndex, { profile = "" }] of shards) {
    firstShardIndices.getOrInsert(profile, shardIndex);
  }
  const shardList = registry.getTask(run.spec).listShards(run.spec.output);
  const stageProfile = async ([digest, shard_index]: [string, number]) => {
    const profile = profiles[digest] ?? "";
    await writeIfAbsent(objects, getProfileUri(run, digest), Buffer.from(profile));
    const shard = shardList.get(shard_index);
    const firstIndex =
      "firstIndex" in shard ? shard.firstIndex : BigInt(shard_index) << LISTED_SHARD_INDEX_SHIFT;
    return { shard_index, first_index: String(firstIndex), profile };
  };
  return encodeCompactJson({
    version: 1,
    ...tryParseJson(WrittenColumns, Buffer.from(table_schema)),
    schema_version: 1,
    reused_shards: await pMap(firstShardIndices, stageProfile, {
      concurrency: REQUEST_CONCURRENCY,
    }),
  });
}
