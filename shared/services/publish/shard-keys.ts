import * as z from "zod";
import { getCodeId } from "../../domain/run/identity.ts";
import { getInputDocumentUri } from "../../domain/run/locations.ts";
import type { VerifiedAttempts } from "../../domain/run/publication.ts";
import { computeKeyDigests, computeShardKey } from "../../domain/shards/keys.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputFile } from "../../extension/output-format.ts";
import type { Run } from "../../schema/run.ts";
import type { ShardIndex } from "../../schema/shard-index.ts";
import { describeObservations, readObservations } from "../../store/observations.ts";
import { getShardIndexPath, loadShardInputs } from "../../store/shard-index.ts";
import { getSchemaUri, readShardProfiles } from "../../store/table-schemas.ts";
import { splitIntoChunks } from "../../util/collections.ts";
import { tryParseJson } from "../../util/json.ts";

const SHARDS_PER_PAGE = 10_000;
const SchemaEntry = z.object({ schema_version: z.int() });

/** Returns a generator of the pages of the dataset's shard index, given the hash that names them. */
export async function prepareShardIndex(
  run: Run,
  attempts: VerifiedAttempts,
  schemaVersion: number,
  context: ServiceContext,
): Promise<(attemptsHash: string) => Iterable<OutputFile>> {
  const { objects, registry } = context;
  const readDocument = async (hash: string): Promise<Uint8Array | undefined> =>
    (await objects.read(getInputDocumentUri(run, hash)))?.bytes;
  const getInput = await loadShardInputs(run.spec, readDocument, registry);
  if (getInput === undefined || (run.spec.plan_version ?? 1) === 1) return () => [];

  const headers = new Map<string, Pick<ShardIndex, "digests" | "data_files">>();
  for (const code of run.codes.filter((candidate) => attempts.codeIds.has(getCodeId(candidate)))) {
    const { data_files = {} } = describeObservations(await readObservations(run, [code], objects));
    const digests = computeKeyDigests(run.spec, code, data_files, registry);
    headers.set(getCodeId(code), { digests, data_files });
  }
  const table_schema = await readLastSchemaEntry(run, schemaVersion, context);
  const header = { version: 1, ...[...headers.values()].at(-1), table_schema };
  const profileDigests = new Set(
    table_schema && attempts.listAttempts().map(({ profile }) => profile),
  );
  const profiles = table_schema && (await readShardProfiles(run, profileDigests, context));

  return function* generatePages(attemptsHash) {
    const entries = attempts.values().map(({ index, code, records, objects: files, profile }) => {
      const digests = headers.get(code)?.digests;
      if (digests === undefined) throw new Error(`run.codes has no code with the ID ${code}.`);
      const { identity, segments } = getInput(index);
      return {
        key: computeShardKey(digests, identity),
        records,
        objects: files,
        segments,
        profile,
      };
    });
    let pageNumber = 0;
    for (const shards of splitIntoChunks(entries, SHARDS_PER_PAGE)) {
      const bytes = Buffer.from(
        JSON.stringify({ ...header, ...(pageNumber === 0 && { profiles }), shards }),
      );
      yield { path: getShardIndexPath(attemptsHash, pageNumber++), bytes };
    }
  };
}

/** Later entries of one schema version extend its profile, so only the last covers every shard. */
async function readLastSchemaEntry(
  run: Run,
  schemaVersion: number,
  { objects }: ServiceContext,
): Promise<string | undefined> {
  if (schemaVersion === 0) return undefined;
  let text: string | undefined;
  for (let entryNumber = schemaVersion; ; entryNumber++) {
    const bytes = (await objects.read(getSchemaUri(run, entryNumber)))?.bytes;
    if (!bytes || tryParseJson(SchemaEntry, bytes)?.schema_version !== schemaVersion) return text;
    text = new TextDecoder().decode(bytes);
  }
}
