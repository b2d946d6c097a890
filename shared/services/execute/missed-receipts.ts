import pMap from "p-map";
import { getReceiptsUri, parseReceiptUri } from "../../domain/run/locations.ts";
import { formatAttemptKey } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { forEachPage, REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import type { Run } from "../../schema/run.ts";
import { readBlocks } from "../../store/blocks.ts";
import { fetchReceipt } from "../../store/receipts.ts";
import { findRunByKey } from "../../store/runs.ts";
import { StringTable } from "../../util/string-table.ts";
import { recordReceipts } from "./record-receipts.ts";

/** Records the receipts that storage has and the blocks do not, whose events are lost or late. */
export async function recordMissedReceipts(run: Run, context: ServiceContext): Promise<void> {
  const recordedKeys = new StringTable();
  for await (const { attempts } of readBlocks(run, context)) {
    for (const key of Object.keys(attempts)) recordedKeys.append(key);
  }
  await forEachPage(context.objects, [`${getReceiptsUri(run)}/`], async (page) => {
    const missed = page.flatMap(({ uri }) => {
      const name = parseReceiptUri(uri);
      if (name === undefined || !("attempt" in name)) return [];
      return recordedKeys.findId(formatAttemptKey(name)) === undefined ? [{ uri, name }] : [];
    });
    const fetched = await pMap(missed, ({ uri, name }) => fetchReceipt(uri, name, context), {
      concurrency: REQUEST_CONCURRENCY,
    });
    const receipts = fetched.filter((receipt) => receipt !== undefined);
    // The run is read after the receipts, so it includes any new code that they reference.
    const current = receipts.length > 0 && (await findRunByKey(run.run_key, context));
    if (current) await recordReceipts(current, receipts, context);
  });
}
