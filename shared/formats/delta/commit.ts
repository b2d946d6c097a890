// Builds the log file of one table version.
import type {
  CommitInputs,
  CommittedShards,
  PreparedCommit,
} from "../../extension/output-format.ts";
import type { Provenance } from "../../schema/output.ts";
import { encodeTexts, splitLines } from "../../util/byte-buffer.ts";
import { sha256 } from "../../util/hash.ts";

const NAIVE_TIMESTAMP_FEATURE = "timestampNtz";

function encodePath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}

function createTableId({ run_key, winners }: Provenance): string {
  const pattern = /^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*$/;
  return sha256(`${run_key} ${winners}`).replace(pattern, "$1-$2-8$3-8$4-$5");
}

function hasNaiveTimestamp(deltaSchema: string): boolean {
  let isFound = false;
  JSON.parse(deltaSchema, (key, value: unknown) => {
    isFound ||= key !== "name" && value === "timestamp_ntz";
    return value;
  });
  return isFound;
}

/** A table never loses a feature, because its earlier versions may need it. */
function createProtocol(deltaSchema: string, previousFeatures: readonly string[]): object {
  return hasNaiveTimestamp(deltaSchema) || previousFeatures.includes(NAIVE_TIMESTAMP_FEATURE)
    ? {
        minReaderVersion: 3,
        minWriterVersion: 7,
        readerFeatures: [NAIVE_TIMESTAMP_FEATURE],
        writerFeatures: [NAIVE_TIMESTAMP_FEATURE],
      }
    : { minReaderVersion: 1, minWriterVersion: 2 };
}

/**
 * The new version has exactly the files of `shards`: those that `previous` has are kept, and its
 * others are removed. Every commit repeats the protocol, which BigQuery reads from the last one.
 */
export function prepareCommit(
  shards: CommittedShards,
  provenance: Provenance,
  { now, previous, deltaSchema, statistics }: CommitInputs,
): PreparedCommit {
  if (deltaSchema === undefined) throw new Error("A Delta commit requires deltaSchema.");
  const previousPaths = new Set(previous?.part?.objects.map(({ path }) => path));
  const removedPaths = new Set(previousPaths);
  const totals = { fileCount: 0, rowCount: 0, byteCount: 0 };
  for (const { path, size, records = 0 } of listFiles(shards)) {
    removedPaths.delete(path);
    if (previousPaths.has(path)) continue;
    totals.fileCount++;
    totals.rowCount += records;
    totals.byteCount += size;
  }

  const commitInfo = {
    timestamp: now,
    operation: "WRITE",
    operationParameters: { mode: previous ? "Overwrite" : "ErrorIfExists", partitionBy: "[]" },
    operationMetrics: {
      numFiles: String(totals.fileCount),
      numOutputRows: String(totals.rowCount),
      numOutputBytes: String(totals.byteCount),
    },
    readVersion: previous?.table?.version,
    engineInfo: "rootlast",
    rootlast: provenance,
    rootlastShardCount: shards.length,
  };
  const metaData = {
    id: previous?.table?.id ?? createTableId(provenance),
    format: { provider: "parquet", options: {} },
    schemaString: deltaSchema,
    partitionColumns: [],
    configuration: {},
  };
  const protocol = createProtocol(deltaSchema, previous?.table?.features ?? []);
  function* generateActions(): Generator<object> {
    yield* [{ commitInfo }, { protocol }, { metaData }];
    for (const path of removedPaths) {
      yield { remove: { path: encodePath(path), deletionTimestamp: now, dataChange: true } };
    }
    for (const { path, size, records } of listFiles(shards)) {
      if (previousPaths.has(path)) continue;
      const stats = statistics?.get(path) || JSON.stringify({ numRecords: records });
      yield {
        add: {
          path: encodePath(path),
          partitionValues: {},
          size,
          modificationTime: now,
          dataChange: true,
          stats,
        },
      };
    }
  }
  return [{ root: encodeTexts(generateActions().map((action) => `${JSON.stringify(action)}\n`)) }];
}

/** `records` is undefined for the files of a shard that has several. */
function listFiles(shards: CommittedShards) {
  return shards.values().flatMap(({ objects, records }) =>
    objects.map(({ path, size }) => ({
      path,
      size,
      records: objects.length === 1 ? records : undefined,
    })),
  );
}

/** `root` must be a result of `prepareCommit`. */
export function* listAddedPaths(root: Uint8Array): Generator<string, undefined> {
  for (const line of splitLines(root)) {
    const action: { add?: { path: string } } = JSON.parse(line);
    if (action.add) yield decodeURIComponent(action.add.path);
  }
}
