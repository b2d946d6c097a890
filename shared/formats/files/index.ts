import * as z from "zod";
import type {
  CommittedShards,
  OutputFormat,
  PreparedCommit,
} from "../../extension/output-format.ts";
import type { Provenance } from "../../schema/output.ts";
import { StoredObject } from "../../schema/receipt.ts";
import { Count, formatWorkId } from "../../schema/values.ts";
import { splitLines } from "../../util/byte-buffer.ts";
import { createInPlaceLayout, createMovingLayout } from "../common/data-directory.ts";
import { encodeJsonWithArray } from "../common/json-array.ts";
import {
  createJsonRoot,
  parseProvenance,
  readRootDocument,
  ROOT_PATH,
} from "../common/json-root.ts";
import { getTableOpener } from "./opener.ts";

const FORMAT = "rootlast.files";
const PATH_LINE_PREFIX = '      "path": ';

const FilesRoot = z.object({
  version: z.literal(1),
  record_count: Count,
  shard_count: Count,
  files: z.array(z.object(StoredObject.shape)),
});

function prepareCommit(shards: CommittedShards, provenance: Provenance): PreparedCommit {
  const fields = {
    format: FORMAT,
    version: 1,
    record_count: shards.recordCount,
    shard_count: shards.length,
    metadata: { rootlast: provenance },
  };
  const files = shards.values().flatMap(({ index, objects }) =>
    objects.map(({ crc32c, path, size }) => ({
      crc32c,
      path,
      size,
      work_id: formatWorkId(index),
    })),
  );
  return [{ root: encodeJsonWithArray(fields, "files", files, "  ") }];
}

/** Reads the lines that `prepareCommit` wrote, because a parsed root can take a gigabyte. */
function* listAddedPaths(root: Uint8Array): Generator<string, undefined> {
  for (const line of splitLines(root)) {
    // The first key after `files`.
    if (line.startsWith('  "format"')) return;
    if (line.startsWith(PATH_LINE_PREFIX))
      yield JSON.parse(line.slice(PATH_LINE_PREFIX.length, -1));
  }
}

/** Arbitrary files in `data/`, which the root lists. */
export const filesFormat: OutputFormat = {
  displayName: "`files` dataset",
  recordType: "row",
  typeSystem: "parquet",
  acceptsSparkJobs: true,

  getLayout: ({ spec }, output) => ({
    ...(spec.layout_version === 2
      ? createMovingLayout(output, { isExclusive: true, listAddedPaths })
      : createInPlaceLayout(output)),
    prepareCommit,
    ...createJsonRoot(output.uri, ROOT_PATH),
  }),

  getTableOpener,

  async readSnapshot(reader) {
    const root = await readRootDocument(reader, FORMAT, FilesRoot);
    if (root === undefined) return undefined;
    const { files, record_count, shard_count } = root.value;
    const objects = files.map(({ path, size }) => ({ path, stored_bytes: size }));
    const part = { claimPrefix: "", provenance: parseProvenance(root.bytes), objects };
    return { recordCount: record_count, shardCount: shard_count, part };
  },
};
