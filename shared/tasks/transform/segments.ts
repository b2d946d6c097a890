// The form in which a dataset stores the grouping of its input files: `<digest>:<part>/<part_count>`.
import type { ShardInput } from "../../extension/task.ts";
import type { TransformSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import {
  getFileIdentity,
  getShardIdentity,
  type InputFile,
  type InputShard,
  readManifest,
} from "./manifest.ts";

const SEGMENT = /^([0-9a-f]{32}):(\d+)\/(\d+)$/;

/** Covers `shard_bytes`, so that changing it packs every file again. */
function digestFile(file: InputFile, { shard_bytes }: TransformSpec): string {
  return sha256(`${getFileIdentity(file)} ${shard_bytes}`).slice(0, 32);
}

export async function readShardInputs(
  spec: TransformSpec,
  readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>,
): Promise<ShardInput[] | undefined> {
  const shards = await readManifest(spec.inputs.manifest_sha256, { readInputDocument });
  return shards?.map((shard) => ({
    identity: getShardIdentity(shard),
    segments: shard.map((file) => `${digestFile(file, spec)}:${file.part}/${file.part_count}`),
  }));
}

/** Returns the earlier shards whose files are all in `files`, each with every one of its parts. */
export function restoreShards(
  earlierSegments: readonly (readonly string[])[],
  files: readonly InputFile[],
  spec: TransformSpec,
): InputShard[] {
  if (earlierSegments.length === 0) return [];
  const filesByDigest = new Map(files.map((file) => [digestFile(file, spec), file]));
  const shards = earlierSegments.flatMap((texts) => {
    const segments = texts.map((text) => {
      const [, digest = "", part, partCount] = SEGMENT.exec(text) ?? [];
      const file = filesByDigest.get(digest);
      return file && { ...file, part: Number(part), part_count: Number(partCount) };
    });
    return segments.length > 0 && segments.every((segment) => segment !== undefined)
      ? [segments]
      : [];
  });
  // A truncated index can omit parts of a file, whose rows would then be lost.
  const segmentsByPath = Map.groupBy(shards.flat(), ({ path }) => path);
  const completePaths = new Set<string>();
  for (const [path, segments] of segmentsByPath) {
    const isComplete = segments.every(
      ({ part, part_count }, index) => part === index && part_count === segments.length,
    );
    if (isComplete) completePaths.add(path);
  }
  return shards.filter((shard) => shard.every(({ path }) => completePaths.has(path)));
}
