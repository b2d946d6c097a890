// Records the reusable shards of a run as finished, before its first batch. Every write is idempotent,
// so instances may do this concurrently, and a repetition continues after a crash.
import pMap from "p-map";
import { createTableConfig, getPlanOutputUri } from "../../domain/run/batch-plan.ts";
import { getCodeId } from "../../domain/run/identity.ts";
import {
  getInputDocumentUri,
  getReceiptUri,
  getRunStagingUri,
} from "../../domain/run/locations.ts";
import { getCurrentCode } from "../../domain/run/states.ts";
import { compareByPath, digestChecksums, digestSizes } from "../../domain/shards/receipts.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { REQUEST_CONCURRENCY, writeIfAbsent } from "../../ports/object-operations.ts";
import type { AttemptEntry } from "../../schema/block.ts";
import type { Receipt, StoredObject } from "../../schema/receipt.ts";
import type { ReuseSummary } from "../../schema/reuse.ts";
import type { Run } from "../../schema/run.ts";
import type { IndexedShard } from "../../schema/shard-index.ts";
import { formatWorkId } from "../../schema/values.ts";
import { excludeAttempts, readShardProgress, writeEntries } from "../../store/blocks.ts";
import { readFormatSnapshot } from "../../store/datasets.ts";
import { updateRun } from "../../store/runs.ts";
import { type IndexedDataset, loadShardInputs } from "../../store/shard-index.ts";
import { splitIntoChunks } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeCompactJson } from "../../util/json.ts";
import { claimTable } from "./claim-table.ts";
import { listReuseSources, matchDataset, matchShards } from "./match-shards.ts";
import { hasAllProfiles, hasOtherProfiles, seedSchemaLog } from "./seed-schema.ts";
import { readStoppedVersion } from "./stopped-version.ts";

const SHARDS_PER_COMMIT = 1000;

interface Seeding {
  readonly run: Run;
  readonly layout: OutputLayout;
  readonly sourceUri: string;
  /** The files of the run's own table, which stay in place. */
  readonly keptPaths: ReadonlySet<string>;
  /** The attempt number of every reused shard. Its batch number is 0. */
  readonly attempt: number;
  readonly schemaVersion: number | undefined;
  /** This shard is copied but does not count as finished, so the first batch converts it. */
  readonly convertedShardIndex: number | undefined;
  /** The Delta Lake statistics of the source's files, by path. */
  readonly statistics: ReadonlyMap<string, string | undefined>;
}

export async function seedReusedShards(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<void> {
  if (run.spec.revision !== undefined && !(await claimTable(run, layout, context))) return;
  const reuse = await seedMatches(run, layout, context);
  const markSeeded = (current: Run): Run =>
    current.reuse === "pending" && current.created_at === run.created_at
      ? { ...current, reuse }
      : current;
  await updateRun(run, markSeeded, context);
}

async function seedMatches(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<ReuseSummary | undefined> {
  const { objects, registry } = context;
  const { spec } = run;
  const readDocument = async (hash: string): Promise<Uint8Array | undefined> =>
    (await objects.read(getInputDocumentUri(run, hash)))?.bytes;
  const getInput = await loadShardInputs(spec, readDocument, registry);
  const sourceUris = listReuseSources(spec);
  if (getInput === undefined || sourceUris.length === 0) return undefined;
  const request = { spec, code: getCurrentCode(run), getInput };
  const published = await matchShards(sourceUris, request, context);
  const stopped = await readStoppedVersion(run, context);
  const unpublished = stopped && (await matchDataset(stopped, request, context));
  // Without profiles, its schema may come from a shard that was replaced because it was wrong.
  const isStoppedUsable =
    unpublished !== undefined &&
    stopped?.index !== undefined &&
    (hasAllProfiles(stopped.index) || unpublished.shards.size === stopped.snapshot.shardCount) &&
    unpublished.shards.size > published.shards.size;
  const { dataset, shards, reason } = isStoppedUsable ? unpublished : published;
  const source = dataset?.uri ?? null;
  if (!dataset?.index || shards.size === 0) return { source, reused_count: 0, reason };

  const hasTable = createTableConfig(spec, registry) !== undefined;
  if (hasTable && !(await seedSchemaLog(run, dataset.index, shards, context))) {
    return { source, reused_count: 0, reason: "the run has already inferred another schema" };
  }
  await seedObservations(run, dataset, context);
  const { part } = dataset.snapshot;
  const attemptHash = sha256(`${run.run_key} ${run.created_at} ${part?.provenance?.winners}`);
  const tableSnapshot =
    dataset.uri !== layout.output.uri
      ? undefined
      : isStoppedUsable
        ? await readFormatSnapshot(dataset.uri, registry.getFormat(layout.output.format), objects)
        : dataset.snapshot;
  // Only a worker can derive a schema from profiles. If it has no shard to compute, it converts one.
  const needsConversion =
    shards.size === run.work.total &&
    hasAllProfiles(dataset.index) &&
    (isStoppedUsable || hasOtherProfiles(dataset.index, shards));
  const seeding: Seeding = {
    convertedShardIndex: needsConversion ? 0 : undefined,
    keptPaths: new Set(tableSnapshot?.part?.objects.map(({ path }) => path)),
    run,
    layout,
    sourceUri: dataset.uri,
    attempt: parseInt(attemptHash.slice(0, 7), 16),
    schemaVersion: hasTable ? 1 : undefined,
    statistics: new Map(part?.objects.map(({ path, statistics }) => [path, statistics])),
  };

  if (needsConversion)
    await excludeAttempts(run, [{ index: 0, attempt: seeding.attempt }], context);
  const { committed } = await readShardProgress(run, context);
  const pending = [...shards].filter(([index]) => !committed.has(index));
  let corruptCount = 0;
  for (const chunk of splitIntoChunks(pending, SHARDS_PER_COMMIT)) {
    const seedEntry = async ([index, shard]: [number, IndexedShard]) => {
      const entry = await seedShard(index, shard, seeding, context);
      return entry ? [{ index, attempt: seeding.attempt, entry }] : [];
    };
    const entries = (await pMap(chunk, seedEntry, { concurrency: REQUEST_CONCURRENCY })).flat();
    corruptCount += chunk.length - entries.length;
    await writeEntries(run, entries, context);
  }
  const reasons = [
    ...(shards.size < run.work.total ? [reason] : []),
    ...(corruptCount > 0 ? [`the source has ${corruptCount} missing or corrupt shard(s)`] : []),
  ];
  return { source, reused_count: shards.size - corruptCount, reason: reasons.join("; ") || null };
}

/** Copies what the workers observed of the reused shards, under the names that they use. */
async function seedObservations(
  run: Run,
  { index, snapshot }: IndexedDataset,
  { objects }: ServiceContext,
): Promise<void> {
  const prefix = `${getRunStagingUri(run)}/scratch/observations/${getCurrentCode(run).hash}`;
  const writeObservation = (name: string, fields: object): Promise<void> =>
    writeIfAbsent(objects, `${prefix}/${name}.json`, encodeCompactJson({ version: 1, ...fields }));
  await pMap(
    Object.entries(index?.data_files ?? {}),
    ([path, hash]) => writeObservation(`file-${sha256(path).slice(0, 32)}`, { path, sha256: hash }),
    { concurrency: REQUEST_CONCURRENCY },
  );
  // The same code has passed the check, which would otherwise repeat the calls of a reused shard.
  const provenance = snapshot.part?.provenance;
  if (provenance)
    await writeObservation("repeatability", { repeatable: provenance.repeatable ?? true });
}

/** Undefined if an object of `shard` is missing or corrupt. Publication verifies the copies. */
async function seedShard(
  index: number,
  shard: IndexedShard,
  seeding: Seeding,
  context: ServiceContext,
): Promise<AttemptEntry | undefined> {
  const { run, layout, sourceUri, attempt, schemaVersion, statistics } = seeding;
  const { objects } = context;
  const work_id = formatWorkId(index);
  const isInPlace =
    index !== seeding.convertedShardIndex &&
    shard.objects.every(({ path }) => seeding.keptPaths.has(path));
  const files: StoredObject[] = [];
  const stats: Record<string, string> = {};
  for (const object of shard.objects) {
    const receiptPath = layout.dataDirectory?.getReceiptPath(object.path);
    let info = await objects.stat(`${sourceUri}/${object.path}`);
    // A stopped version has not moved its files to their published paths.
    if (!isInPlace && sourceUri === layout.output.uri) {
      info ??= await objects.stat(`${getPlanOutputUri(layout)}/${receiptPath}`);
    }
    if (info?.size !== object.size || (await info.crc32c()) !== object.crc32c) return undefined;
    const path = isInPlace ? receiptPath : layout.getCopyPath?.(object.path, work_id, attempt);
    if (path === undefined) return undefined;
    const destination = `${getPlanOutputUri(layout)}/${path}`;
    if (!isInPlace && !(await objects.copy?.(info.uri, info.generation, destination))) {
      return undefined;
    }
    files.push({ ...object, path });
    const text = statistics.get(object.path);
    if (text !== undefined) stats[path] = text;
  }
  files.sort(compareByPath);

  const { hash, image } = getCurrentCode(run);
  const entry = {
    records: shard.records,
    sizes: digestSizes(files),
    checksums: digestChecksums(files),
    code: getCodeId({ hash, image }),
    schema: schemaVersion,
    profile: shard.profile,
  };
  if (isInPlace) {
    const [first] = shard.objects;
    return { ...entry, owner: first && layout.getPathOwner(first.path) };
  }
  // With a receipt, a worker can convert the copy to a wider schema, and `gc` can identify it.
  const receipt: Receipt = {
    version: run.spec.plan_version ?? 1,
    run_key: run.run_key,
    work_id,
    attempt,
    code: { hash, image },
    status: "success",
    record_count: shard.records,
    objects: files,
    ...(schemaVersion && {
      table: { schema_version: schemaVersion, stats, profile: shard.profile },
    }),
  };
  await writeIfAbsent(objects, getReceiptUri(run, work_id, attempt), encodeCompactJson(receipt));
  return entry;
}
