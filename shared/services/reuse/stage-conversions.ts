import pMap from "p-map";
import { getPlanOutputUri } from "../../domain/run/batch-plan.ts";
import { getCodeId } from "../../domain/run/identity.ts";
import { getReceiptUri } from "../../domain/run/locations.ts";
import type { CommittedAttempt, ShardProgress } from "../../domain/shards/progress.ts";
import { digestChecksums } from "../../domain/shards/receipts.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { listObjects, REQUEST_CONCURRENCY, writeIfAbsent } from "../../ports/object-operations.ts";
import type { Receipt } from "../../schema/receipt.ts";
import type { Run } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { encodeCompactJson } from "../../util/json.ts";

/**
 * After a table's schema has widened, copies each file that the version had kept in place to the
 * attempts directory, with a receipt. The next batch then converts it instead of computing it.
 */
export async function stageConversions(
  run: Run,
  layout: OutputLayout,
  { committed, superseded }: ShardProgress,
  { objects }: ServiceContext,
): Promise<void> {
  const outdated = superseded.filter(({ index, owner }) => owner && !committed.has(index));
  if (outdated.length === 0 || layout.dataDirectory === undefined) return;
  const base = `${layout.output.uri}/`;
  const listing = await listObjects(objects, [base + layout.dataDirectory.prefix]);
  const filesByOwner = new Map(
    listing.map((file) => [layout.getPathOwner(file.uri.slice(base.length)), file]),
  );

  const stageShard = async (kept: CommittedAttempt): Promise<void> => {
    const [work_id, attempt] = [formatWorkId(kept.index), kept.attempt + 1];
    const file = filesByOwner.get(kept.owner);
    const code = run.codes.find((candidate) => getCodeId(candidate) === kept.code);
    const path = file && layout.getCopyPath?.(file.uri.slice(base.length), work_id, attempt);
    if (!file || !code || !path) return;
    const copies = [{ path, size: file.size, crc32c: await file.crc32c() }];
    if (digestChecksums(copies) !== kept.checksums) return;
    const destination = `${getPlanOutputUri(layout)}/${path}`;
    if (!(await objects.copy?.(file.uri, file.generation, destination))) return;
    const receipt: Receipt = {
      version: run.spec.plan_version ?? 1,
      run_key: run.run_key,
      work_id,
      attempt,
      code: { hash: code.hash, image: code.image },
      status: "success",
      record_count: kept.records,
      objects: copies,
      table: { schema_version: kept.schema ?? 1, stats: {}, profile: kept.profile },
    };
    await writeIfAbsent(objects, getReceiptUri(run, work_id, attempt), encodeCompactJson(receipt));
  };
  await pMap(outdated, stageShard, { concurrency: REQUEST_CONCURRENCY });
}
