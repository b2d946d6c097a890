// The staged list of each shard's input: an index document, which references pages of shards.
import * as z from "zod";
import type { InputDocument, PreviousRun } from "../../extension/inputs.ts";
import { Count, Sha256 } from "../../schema/values.ts";
import { sha256 } from "../../util/hash.ts";
import { tryParseJson } from "../../util/json.ts";
import { FILE_FORMATS } from "./schema.ts";

/** A page ends with the shard that reaches this count, so a worker reads little for one shard. */
const SEGMENTS_PER_PAGE = 1000;

const InputFile = z.object({
  /** Relative to its entry of `transform.input`, and unique within the run. */
  path: z.string(),
  format: z.enum([...FILE_FORMATS, "signal_dataset"]),
  size: Count,
  crc32c: Count,
  uri: z.string(),
  generation: z.string(),
});
export type InputFile = z.infer<typeof InputFile>;
export type InputFormat = InputFile["format"];

/** One of `part_count` consecutive row ranges of a file. The worker computes their bounds. */
const InputSegment = InputFile.extend({ part: Count, part_count: z.int().positive() });
export type InputSegment = z.infer<typeof InputSegment>;

/** Whole files, or one part of one file. */
export type InputShard = readonly InputSegment[];

const ManifestPage = z.object({ shards: z.array(z.array(InputSegment)) });
const ManifestIndex = z.object({
  version: z.literal(1),
  pages: z.array(z.object({ first_shard: Count, sha256: Sha256 })),
});

/** Equal for two files exactly if they give the same batches, wherever they are stored. */
export function getFileIdentity({ path, format, size, crc32c }: InputFile): string {
  return JSON.stringify([path, format, size, crc32c]);
}

/** Depends only on the shard's relative paths, contents and row ranges. */
export function getShardIdentity(shard: InputShard): string {
  return sha256(
    shard
      .map((segment) => `${getFileIdentity(segment)}${segment.part}/${segment.part_count}`)
      .join("\n"),
  );
}

function encodeDocument(value: object): InputDocument {
  const bytes = Buffer.from(JSON.stringify(value));
  return { sha256: sha256(bytes), bytes };
}

export function encodeManifest(shards: readonly InputShard[]): {
  index: InputDocument;
  pages: InputDocument[];
} {
  const pages: (InputDocument & { firstShard: number })[] = [];
  let [firstShard, segmentCount] = [0, 0];
  for (const [shardIndex, shard] of shards.entries()) {
    segmentCount += shard.length;
    if (segmentCount < SEGMENTS_PER_PAGE && shardIndex < shards.length - 1) continue;
    const page = encodeDocument({ shards: shards.slice(firstShard, shardIndex + 1) });
    pages.push({ ...page, firstShard });
    [firstShard, segmentCount] = [shardIndex + 1, 0];
  }
  const references = pages.map((page) => ({ first_shard: page.firstShard, sha256: page.sha256 }));
  return { index: encodeDocument({ version: 1, pages: references }), pages };
}

/** Undefined if a document is missing or corrupt. */
export async function readManifest(
  manifestSha256: string,
  run: Pick<PreviousRun, "readInputDocument">,
): Promise<InputShard[] | undefined> {
  const readDocument = async <T>(hash: string, schema: z.ZodType<T>): Promise<T | undefined> => {
    const bytes = await run.readInputDocument(hash);
    return bytes && sha256(bytes) === hash ? tryParseJson(schema, bytes) : undefined;
  };
  const index = await readDocument(manifestSha256, ManifestIndex);
  if (index === undefined) return undefined;
  const shards: InputShard[] = [];
  for (const reference of index.pages) {
    const page = await readDocument(reference.sha256, ManifestPage);
    if (page === undefined) return undefined;
    shards.push(...page.shards);
  }
  return shards;
}
