// A version that stopped before its commit passes its finished shards to the one that supersedes it.
import { getRunStagingUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import { readShardProgress } from "../../store/blocks.ts";
import { type IndexedDataset, readShardIndex } from "../../store/shard-index.ts";
import { recordMissedReceipts } from "../execute/missed-receipts.ts";
import { checkCommittedAttempts } from "../publish/check-attempts.ts";
import { prepareShardIndex } from "../publish/shard-keys.ts";

const INDEX_NAME = "stopped";

/** Writes the shard index of `stopped` into the staging area of `next`. */
export async function stageStoppedVersion(
  stopped: Run,
  next: Run,
  context: ServiceContext,
): Promise<void> {
  const { objects, registry } = context;
  const layout = registry.getLayout(stopped);
  if (layout === undefined) return;
  await recordMissedReceipts(stopped, context);
  const progress = await readShardProgress(stopped, context);
  const options = { checksums: true };
  const { valid } = await checkCommittedAttempts(stopped, layout, progress, options, objects);
  const generatePages = await prepareShardIndex(stopped, valid, progress.schemaVersion, context);
  for (const { path, bytes } of generatePages(INDEX_NAME)) {
    await writeIfAbsent(objects, `${getRunStagingUri(next)}/${path}`, bytes);
  }
}

/** Its objects have their published paths, but most are still in the attempts directory. */
export async function readStoppedVersion(
  run: Run,
  { objects }: ServiceContext,
): Promise<IndexedDataset | undefined> {
  const index = await readShardIndex(getRunStagingUri(run), INDEX_NAME, Infinity, objects);
  if (index === undefined || run.spec.output === null) return undefined;
  const files = index.shards
    .flatMap((shard) => shard.objects)
    .map(({ path, size }) => ({ path, stored_bytes: size }));
  const part = { claimPrefix: "", provenance: undefined, objects: files };
  const snapshot = { recordCount: 0, shardCount: index.shards.length, part };
  return { uri: run.spec.output.uri, snapshot, index };
}
