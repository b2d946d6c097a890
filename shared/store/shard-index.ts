// The shard keys that a dataset stores, and the inputs from which a run computes its own.
import type { Registry, ServiceContext } from "../extension/context.ts";
import type { Snapshot } from "../extension/output-format.ts";
import type { ShardInput } from "../extension/task.ts";
import { ShardIndex } from "../schema/shard-index.ts";
import type { RunSpec } from "../schema/spec.ts";
import { tryParseJson } from "../util/json.ts";
import { readFormatSnapshot } from "./datasets.ts";

export const SHARD_INDEX_PREFIX = "_rootlast/shards/";
const MAX_PAGE_BYTES = 256 * 1024 * 1024;

export function getShardIndexPath(attemptsHash: string, pageNumber: number): string {
  return `${SHARD_INDEX_PREFIX}${attemptsHash}-${pageNumber}.json`;
}

export interface IndexedDataset {
  readonly uri: string;
  readonly snapshot: Snapshot;
  /** Undefined if the dataset has no keys. A missing or corrupt page truncates `shards`. */
  readonly index: ShardIndex | undefined;
}

/** Undefined if no dataset is published at `uri`. */
export async function readIndexedDataset(
  uri: string,
  { objects, registry }: Pick<ServiceContext, "objects" | "registry">,
): Promise<IndexedDataset | undefined> {
  let snapshot: Snapshot | undefined;
  for (const format of Object.values(registry.formats)) {
    snapshot ??= await readFormatSnapshot(uri, format, objects);
  }
  if (snapshot === undefined) return undefined;
  const attemptsHash = snapshot.part?.provenance?.winners;
  const index =
    attemptsHash === undefined
      ? undefined
      : await readShardIndex(uri, attemptsHash, snapshot.shardCount, objects);
  return { uri, snapshot, index };
}

/** Reads pages until they have `maxShardCount` shards, or one is missing or corrupt. */
export async function readShardIndex(
  baseUri: string,
  name: string,
  maxShardCount: number,
  objects: ServiceContext["objects"],
): Promise<ShardIndex | undefined> {
  const pages: ShardIndex[] = [];
  for (let shardCount = 0; shardCount < maxShardCount;) {
    const pageUri = `${baseUri}/${getShardIndexPath(name, pages.length)}`;
    const content = await objects.read(pageUri, { maxBytes: MAX_PAGE_BYTES });
    const page = content && tryParseJson(ShardIndex, content.bytes);
    if (page === undefined) break;
    pages.push(page);
    shardCount += page.shards.length;
  }
  return pages[0] && { ...pages[0], shards: pages.flatMap(({ shards }) => shards) };
}

/** Returns each shard's input by index, or undefined if the task has no keys or its manifest is lost. */
export async function loadShardInputs(
  spec: RunSpec,
  readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>,
  registry: Registry,
): Promise<((index: number) => ShardInput) | undefined> {
  const task = registry.getTask(spec);
  if (task.getShardSettings === undefined) return undefined;
  if (task.readShardInputs === undefined) {
    const shards = task.listShards(spec.output);
    return (index) => {
      const shard = shards.get(index);
      if (!("firstIndex" in shard)) throw new Error("A listed shard requires readShardInputs.");
      return { identity: `${shard.firstIndex}+${shard.sampleCount}` };
    };
  }
  const inputs = await task.readShardInputs(spec.task, readInputDocument);
  if (inputs === undefined) return undefined;
  return (index) => {
    const input = inputs[index];
    if (input) return input;
    throw new RangeError(`The shard index is ${index}; expected less than ${inputs.length}.`);
  };
}
