import type { VerifiedAttempt, VerifiedAttempts } from "../../domain/run/publication.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { CommitInputs, OutputLayout, Snapshot } from "../../extension/output-format.ts";
import { forEachConcurrently } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import { readClaim } from "../../store/claims.ts";
import { readFormatSnapshot } from "../../store/datasets.ts";
import { readReceipt } from "../../store/receipts.ts";
import { getSchemaUri, readTableSchema } from "../../store/table-schemas.ts";
import { PermanentError } from "../../util/errors.ts";

/** Bounds the log file. A file whose statistics exceed their share gets only its row count. */
const MAX_STATISTICS_LENGTH = 32 * 1024 * 1024;
/** The worker writes no shorter statistics. */
const MIN_STATISTICS_LENGTH = '{"numRecords":0,"minValues":{},"maxValues":{},"nullCount":{}}'
  .length;

function createNoRowsError(): PermanentError {
  return new PermanentError(
    "No shard has a row, so readers would find no columns.",
    "To publish an empty table, set storage.backend to delta and declare storage.schema.",
  );
}

/** Reads what a format needs for its commit, in addition to the shards. */
export async function readCommitInputs(
  run: Run,
  layout: OutputLayout,
  attempts: VerifiedAttempts,
  schemaVersion: number,
  context: ServiceContext,
): Promise<CommitInputs> {
  const now = context.clock.now();
  const format = context.registry.getFormat(layout.output.format);
  if (format.typeSystem !== "delta") {
    if (schemaVersion > 0 && attempts.recordCount === 0) throw createNoRowsError();
    return { now };
  }

  const deltaSchema = (await readTableSchema(run, schemaVersion, context))?.delta_schema;
  if (!deltaSchema) {
    const message = `${getSchemaUri(run, schemaVersion)} is missing, or has no delta_schema.`;
    throw new PermanentError(message, "Keep the staging area until runs end.");
  }
  if (JSON.parse(deltaSchema).fields?.length === 0) throw createNoRowsError();
  const isReplacing = (await readClaim(layout, context))?.claim?.replaces !== undefined;
  const previous = isReplacing
    ? await readFormatSnapshot(layout.output.uri, format, context.objects)
    : undefined;
  if (previous && !previous.table) {
    const message = `The log of ${layout.output.uri} is corrupt, so its next version is unknown.`;
    throw new PermanentError(message, "Restore the files that `rootlast verify` lists.");
  }
  const statistics = await readStatistics(run, layout, attempts, previous, context);
  // After the read, so that `previous` cannot include an unnoticed commit by another writer.
  await layout.checkAvailable?.(context.objects, isReplacing);
  return { now, deltaSchema, statistics, previous };
}

/** Statistics are optional in Delta Lake, so a deleted receipt does not prevent the commit. */
async function readStatistics(
  run: Run,
  layout: OutputLayout,
  attempts: VerifiedAttempts,
  previous: Snapshot | undefined,
  context: ServiceContext,
): Promise<Map<string, string>> {
  const previousPaths = new Set(previous?.part?.objects.map(({ path }) => path));
  const countAddedFiles = ({ objects }: VerifiedAttempt): number =>
    objects.filter(({ path }) => !previousPaths.has(path)).length;
  const addedCount = attempts.values().reduce((sum, attempt) => sum + countAddedFiles(attempt), 0);
  const maxLength = MAX_STATISTICS_LENGTH / addedCount;
  const statistics = new Map<string, string>();
  if (maxLength < MIN_STATISTICS_LENGTH) return statistics;

  const addStatistics = async (attempt: VerifiedAttempt): Promise<void> => {
    const receipt = await readReceipt(run, attempt, context);
    if (receipt?.status !== "success") return;
    for (const [path, text] of Object.entries(receipt.table?.stats ?? {})) {
      if (text.length > maxLength) continue;
      statistics.set(layout.dataDirectory?.getPublishedPath(path) ?? path, text);
    }
  };
  const added = attempts.values().filter((attempt) => countAddedFiles(attempt) > 0);
  await forEachConcurrently(added, addStatistics);
  return statistics;
}
