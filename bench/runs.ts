// Starts runs with placeholder shards, on in-memory or loopback ports.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import pMap from "p-map";
import type { ServiceContext } from "../shared/extension/context.ts";
import type { InboundEvent } from "../shared/schema/messages.ts";
import { handleEvent } from "../shared/services/handle-event.ts";
import { loadResponse } from "../shared/store/responses.ts";
import { createFakeWorker, readPlan } from "../test/cloud/fake-worker.ts";
import type { BatchModel } from "../test/servers/batch-model.ts";

/** The request concurrency that Terraform sets for one on-receipt instance. */
export const RECEIPT_CONCURRENCY = 500;

/** The options that Terraform sets for a function that publishes. */
export const NODE_OPTIONS = "--max-old-space-size=3072 --max-semi-space-size=16";

type WithoutId<Member> = Member extends unknown ? Omit<Member, "id"> : never;

export async function deliverEvent(
  event: WithoutId<InboundEvent>,
  context: ServiceContext,
  id: string = randomUUID(),
) {
  assert.equal(await handleEvent({ ...event, id }, context), "ack");
}

export function buildDatasetConfig(run_id: string, shardCount: number) {
  return {
    storage: { path: `gs://datasets/${run_id}` },
    run: { run_id, num_samples: shardCount, shard_size: 1 },
  };
}

/** Submits a config or its URI, and starts its batch without Spark. The fake worker uses `objects`. */
export async function startRun(
  sections: object | string,
  context: ServiceContext,
  model: BatchModel,
  objects = context.objects,
) {
  const source =
    typeof sections === "string"
      ? { config_uri: sections }
      : { config: { executor: { name: "dataproc_serverless" }, ...sections } };
  const id = randomUUID();
  const data = Buffer.from(JSON.stringify({ action: "run", ...source }));
  await deliverEvent({ type: "request", data, sentAt: context.clock.now() }, context, id);
  assert.deepEqual((await loadResponse(id, context))?.problems, []);
  const batch = model.batches.at(-1)!;
  model.start(batch);
  const plan = await readPlan(batch, objects);
  const worker = createFakeWorker(plan, objects);
  /** Stores the shard at `index` and its receipt, and returns the receipt's URI. */
  const storeShardWithReceipt = async (index: number) =>
    worker.storeReceipt(await worker.storeShard(index));
  return { batch, plan, storeShardWithReceipt, ...worker };
}

export async function recordReceipts(
  uris: readonly string[],
  context: ServiceContext,
): Promise<void> {
  const deliverReceipt = (uri: string) => deliverEvent({ type: "receipt", uri }, context);
  await pMap(uris, deliverReceipt, { concurrency: RECEIPT_CONCURRENCY });
}
