// The create-only log in which workers unify the column types of a run's shards.
import { pMapIterable } from "p-map";
import * as z from "zod";
import { getRunStagingUri } from "../domain/run/locations.ts";
import type { ServiceContext } from "../extension/context.ts";
import { REQUEST_CONCURRENCY } from "../ports/object-operations.ts";
import type { RunRef } from "../schema/run.ts";
import { tryParseJson } from "../util/json.ts";

/** Reached only if thousands of shards each have a different set of columns. */
const MAX_TOTAL_PROFILE_BYTES = 16 * 1024 * 1024;

const TableSchema = z.object({ version: z.literal(1), delta_schema: z.string().nullable() });
type TableSchema = z.infer<typeof TableSchema>;

export function getSchemaLogPrefix(run: RunRef): string {
  return `${getRunStagingUri(run)}/scratch/schemas/`;
}

export function getSchemaUri(run: RunRef, schemaVersion: number): string {
  return `${getSchemaLogPrefix(run)}${schemaVersion}.json`;
}

/** Undefined if the entry is missing or corrupt. */
export async function readTableSchema(
  run: RunRef,
  schemaVersion: number,
  { objects }: Pick<ServiceContext, "objects">,
): Promise<TableSchema | undefined> {
  const content = await objects.read(getSchemaUri(run, schemaVersion));
  return content && tryParseJson(TableSchema, content.bytes);
}

export function getProfileUri(run: RunRef, digest: string): string {
  return `${getRunStagingUri(run)}/scratch/profiles/${digest}.json`;
}

/** Returns each text by its digest. Undefined if one is missing, or if their total size is too large. */
export async function readShardProfiles(
  run: RunRef,
  digests: ReadonlySet<string | undefined>,
  { objects }: Pick<ServiceContext, "objects">,
): Promise<Record<string, string> | undefined> {
  const readProfile = async (digest: string | undefined) => ({
    digest,
    content: digest === undefined ? undefined : await objects.read(getProfileUri(run, digest)),
  });
  const profiles: Record<string, string> = {};
  let byteCount = 0;
  const options = { concurrency: REQUEST_CONCURRENCY };
  for await (const { digest, content } of pMapIterable(digests, readProfile, options)) {
    if (digest === undefined || content === undefined) return undefined;
    if ((byteCount += content.bytes.length) > MAX_TOTAL_PROFILE_BYTES) return undefined;
    profiles[digest] = new TextDecoder().decode(content.bytes);
  }
  return profiles;
}
