// The files of the Delta Lake transaction log: one for each table version, with one action per line.
import { unescape } from "node:querystring";
import * as z from "zod";
import { Provenance } from "../../schema/output.ts";
import { Count } from "../../schema/values.ts";
import { parseJson, type ParseResult, tryParseJson } from "../../util/json.ts";

export const LOG_PREFIX = "_delta_log/";
export const LAST_CHECKPOINT_PATH = `${LOG_PREFIX}_last_checkpoint`;

const EncodedPath = z.string().transform((path) => unescape(path));

/** In a checkpoint, the other actions of a row are null, and `size` is a BigInt. */
export const Action = z.object({
  commitInfo: z
    .object({
      readVersion: Count.optional(),
      rootlast: Provenance.optional(),
      rootlastShardCount: Count.optional(),
    })
    .optional(),
  protocol: z.object({ writerFeatures: z.array(z.string()).nullish() }).nullish(),
  metaData: z.object({ id: z.string() }).nullish(),
  add: z
    .object({
      path: EncodedPath,
      size: z.union([Count, z.bigint().transform(Number)]),
      stats: z.string().nullish(),
    })
    .nullish(),
  remove: z.object({ path: EncodedPath }).nullish(),
});
export type Action = z.infer<typeof Action>;

export function getVersionStem(version: number): string {
  return LOG_PREFIX + String(version).padStart(20, "0");
}

export function getCommitPath(version: number): string {
  return `${getVersionStem(version)}.json`;
}

export function parseActions(commit: Uint8Array): ParseResult<Action[]> {
  const actions: Action[] = [];
  for (const line of new TextDecoder().decode(commit).split("\n").filter(Boolean)) {
    const parsed = parseJson(Action, Buffer.from(line));
    if ("error" in parsed) return parsed;
    actions.push(parsed.value);
  }
  return { value: actions };
}

/** Parses only the first line, where rootlast writes it. */
export function parseCommitInfo(commit: Uint8Array): Action["commitInfo"] {
  return tryParseJson(Action, commit.subarray(0, commit.indexOf(0x0a)))?.commitInfo;
}
