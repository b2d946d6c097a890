import { crc32c } from "node:zlib";
import { Plan } from "../../shared/schema/plan.ts";
import type { Receipt } from "../../shared/schema/receipt.ts";
import { formatWorkId } from "../../shared/schema/values.ts";
import type { ObjectStore } from "../../shared/ports/object-store.ts";
import { sha256 } from "../../shared/util/hash.ts";
import type { ModelBatch } from "../servers/batch-model.ts";

type SuccessReceipt = Extract<Receipt, { status: "success" }>;

export async function readPlan(batch: ModelBatch, objects: ObjectStore): Promise<Plan> {
  const content = await objects.read(batch.properties["spark.rootlast.plan"]!);
  return Plan.parse(JSON.parse(new TextDecoder().decode(content?.bytes)));
}

export function listWorkIndices(plan: Plan): number[] {
  return plan.work.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, offset) => first + offset),
  );
}

/**
 * Executes a Signal Dataset plan without Spark. The shard objects hold placeholder bytes and cannot
 * be opened.
 */
export function createFakeWorker(plan: Plan, objects: ObjectStore) {
  const { uri, num_samples, shard_size } = plan.output;

  /** Writes a shard's objects, and returns the matching receipt without storing it. */
  async function storeShard(index: number, nonce = 0): Promise<SuccessReceipt> {
    const [work_id, attempt] = [formatWorkId(index), plan.batch * 1e9 + nonce];
    const hash = sha256(`${work_id}:${attempt}`);
    const writes = ["data", "metadata"].map(async (kind) => {
      const path = `objects/${kind}/${hash.slice(0, 2)}/${hash}.arrayrecord`;
      const bytes = Buffer.from(path);
      await objects.write(`${uri}/${path}`, bytes, null);
      return { path, size: bytes.length, crc32c: crc32c(bytes) };
    });
    return {
      version: plan.version,
      run_key: plan.run_key,
      work_id,
      attempt,
      code: { hash: plan.code.hash, image: plan.code.image },
      status: "success",
      record_count: Math.min(shard_size, num_samples - index * shard_size),
      objects: await Promise.all(writes),
    };
  }

  /** Writes `text` at the receipt's URI, and returns that URI. */
  async function storeReceipt(
    receipt: SuccessReceipt,
    text = JSON.stringify(receipt),
  ): Promise<string> {
    const receiptUri = `${plan.receipts_uri}/${receipt.work_id}/${receipt.attempt}.json`;
    await objects.write(receiptUri, Buffer.from(text), null);
    return receiptUri;
  }

  async function finish(work = listWorkIndices(plan)): Promise<void> {
    for (const index of work) await storeReceipt(await storeShard(index));
  }

  return { storeShard, storeReceipt, finish };
}
