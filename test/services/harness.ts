import type { StoredResponse } from "../../shared/schema/messages.ts";
import type { Run } from "../../shared/schema/run.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import type { ServiceContext } from "../../shared/extension/context.ts";
import { readPlan, createFakeWorker, listWorkIndices } from "../cloud/fake-worker.ts";
import {
  type MemoryDeploymentOptions,
  createMemoryDeployment,
} from "../simulation/memory-ports.ts";

export const MINUTE_MS = 60_000;

/** A config for `shardCount` shards of one sample, published at `gs://datasets/<runId>`. */
export function buildConfig(runId = "a", shardCount = 4, sections: Record<string, unknown> = {}) {
  return {
    executor: { name: "dataproc_serverless" },
    storage: { path: `gs://datasets/${runId}` },
    run: { run_id: runId, num_samples: shardCount, shard_size: 1 },
    ...sections,
  };
}

/**
 * Runs the real services on in-memory ports. The test advances the clock and the batches, and writing
 * a receipt enqueues no event.
 */
export function createHarness(options: MemoryDeploymentOptions = {}) {
  const memory = createMemoryDeployment(options);
  const { clock, documents, model, eventQueue } = memory;
  let requestCount = 0;

  async function drainEvents(context: ServiceContext = memory.context): Promise<void> {
    for (let event; (event = eventQueue.shift());) await handleEvent(event, context);
  }

  async function sendRequest(
    request: object,
    sentAt = ++clock.time,
    context = memory.context,
  ): Promise<StoredResponse> {
    const id = `request-${++requestCount}`;
    eventQueue.push({ type: "request", id, data: Buffer.from(JSON.stringify(request)), sentAt });
    await drainEvents(context);
    return documents.get(`answers/${id}`)?.fields as StoredResponse;
  }

  async function runSweep(delayMs = MINUTE_MS, context = memory.context): Promise<void> {
    clock.time += delayMs;
    eventQueue.push({ type: "sweep", id: "sweep" });
    await drainEvents(context);
  }

  const getLastBatch = () => model.batches.at(-1)!;
  const createWorker = async (batch = getLastBatch()) =>
    createFakeWorker(await readPlan(batch, memory.context.objects), memory.context.objects);

  return {
    ...memory,
    sendRequest,
    runSweep,
    drainEvents,
    getLastBatch,
    createWorker,
    submitConfig: (config: object) => sendRequest({ action: "run", config }),
    getRun: (runId = "a") => documents.get(`runs/${runId}`)?.fields as Run,
    listPlannedWork: async () =>
      listWorkIndices(await readPlan(getLastBatch(), memory.context.objects)),

    deleteRunDocuments(runId = "a"): void {
      const blocks = documents.query({ collection: `runs/${runId}/blocks` });
      const paths = [`runs/${runId}`, ...blocks.map(({ path }) => path)];
      documents.commit(paths.map((path) => ({ path, delete: true })));
    },

    /** Completes `workIndices` (default: all) in the last batch, ends it, and runs a sweep. */
    async finishBatch(workIndices?: number[], failure?: string): Promise<void> {
      model.start(getLastBatch());
      await (await createWorker()).finish(workIndices);
      model.end(getLastBatch(), failure);
      await runSweep();
    },

    /** Writes `attemptCount` failure receipts in the last batch, and delivers their events. */
    async failShard(
      index: number,
      attemptCount: number,
      errorOverrides: object = {},
    ): Promise<void> {
      const { storeShard, storeReceipt } = await createWorker();
      for (let nonce = 1; nonce <= attemptCount; nonce++) {
        const successReceipt = await storeShard(index, nonce);
        const { record_count: _, objects: __, ...commonFields } = successReceipt;
        const error = {
          kind: "exception",
          message: `ValueError: ${index}`,
          traceback: "line 3",
          index,
          ...errorOverrides,
        };
        const text = JSON.stringify({ ...commonFields, status: "failure", error });
        eventQueue.push({
          type: "receipt",
          id: "receipt",
          uri: await storeReceipt(successReceipt, text),
        });
      }
      await drainEvents();
    },
  };
}
