import { posix } from "node:path";
import {
  computeKeyDigests,
  computeShardKey,
  describeDigestChanges,
  describeEnvironmentChanges,
} from "../../domain/shards/keys.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { ShardInput } from "../../extension/task.ts";
import type { IndexedShard, ShardIndex } from "../../schema/shard-index.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { type IndexedDataset, readIndexedDataset } from "../../store/shard-index.ts";
import { listIndices } from "../../util/collections.ts";
import { isRelativePath } from "../../util/uri.ts";

type MatchContext = Pick<ServiceContext, "objects" | "registry" | "inspector">;

interface MatchRequest {
  readonly spec: RunSpec;
  readonly code: Code;
  readonly getInput: (index: number) => ShardInput;
}

export interface ShardMatches {
  readonly dataset?: IndexedDataset;
  /** The source's shard for each matching shard index of the run. */
  readonly shards: ReadonlyMap<number, IndexedShard>;
  /** Why the other shards do not match. */
  readonly reason: string;
}

/** The datasets to search: the earlier version of the run's own table, then `run.reuse_from`. */
export function listReuseSources({ revision, output, reuse_from }: RunSpec): string[] {
  return [revision && output?.uri, reuse_from].filter((uri) => uri !== undefined);
}

/** Only reads. Selects the one source with the most matches, since a table has one schema. */
export async function matchShards(
  sourceUris: readonly string[],
  request: MatchRequest,
  context: MatchContext,
): Promise<ShardMatches> {
  const matchSource = async (uri: string): Promise<ShardMatches> => {
    const dataset = await readIndexedDataset(uri, context);
    if (dataset) return matchDataset(dataset, request, context);
    return { shards: new Map(), reason: `no dataset is published at ${uri}` };
  };
  const results = await Promise.all(sourceUris.map(matchSource));
  return results.reduce((best, next) => (next.shards.size > best.shards.size ? next : best));
}

export async function matchDataset(
  dataset: IndexedDataset,
  { spec, code, getInput }: MatchRequest,
  context: MatchContext,
): Promise<ShardMatches> {
  const shards = new Map<number, IndexedShard>();
  const { uri, index, snapshot } = dataset;
  if (index === undefined) return { shards, reason: `${uri} has no shard keys` };
  const changedPath = await findChangedDataFile(index, code, context);
  if (changedPath !== undefined) {
    return { dataset, shards, reason: `the data file ${changedPath} changed` };
  }

  const digests = computeKeyDigests(spec, code, index.data_files, context.registry);
  const publishedPaths = new Set(snapshot.part?.objects.map(({ path }) => path));
  const shardsByKey = new Map(index.shards.map((shard) => [shard.key, shard]));
  const { count } = context.registry.getTask(spec).listShards(spec.output);
  for (const shardIndex of listIndices(count)) {
    const shard = shardsByKey.get(computeShardKey(digests, getInput(shardIndex).identity));
    if (shard?.objects.every(({ path }) => publishedPaths.has(path) && isRelativePath(path))) {
      shards.set(shardIndex, shard);
    }
  }
  const provenance = snapshot.part?.provenance;
  const details = provenance ? describeEnvironmentChanges(provenance, code) : [];
  const reason =
    (describeDigestChanges(index.digests, digests) ??
      `no published shard has the same samples or input files${provenance?.codes ? " and code" : ""}`) +
    (details.length > 0 ? ` (${details.join("; ")})` : "");
  return { dataset, shards, reason };
}

/** A file that cannot be compared, as in a deployment, counts as changed. */
async function findChangedDataFile(
  { data_files }: ShardIndex,
  { project }: Code,
  { inspector }: MatchContext,
): Promise<string | undefined> {
  for (const [path, expected] of Object.entries(data_files)) {
    const directory = project?.directory;
    const actual = directory && (await inspector?.hashPath(posix.resolve(directory, path)));
    if (actual !== expected) return path;
  }
  return undefined;
}
