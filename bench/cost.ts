// The control plane's cost, computed from the port operations that its services perform.
import assert from "node:assert/strict";
import type { InboundEvent } from "../shared/schema/messages.ts";
import type { StoredDocument } from "../shared/ports/document-store.ts";
import type { ServiceContext } from "../shared/extension/context.ts";
import { listIndices } from "../shared/util/collections.ts";
import { interceptPorts } from "../test/simulation/intercept.ts";
import { createMemoryDeployment } from "../test/simulation/memory-ports.ts";
import { type Benchmark, summarizeSamples, type Result } from "./harness.ts";
import { LATENCY_MS } from "./latency.ts";
import { buildDatasetConfig, deliverEvent, startRun } from "./runs.ts";

/** Unit prices in US dollars, at us-central1's list prices and with no free tier. */
const PRICES = {
  "Firestore reads": 0.03 / 1e5,
  "Firestore writes": 0.09 / 1e5,
  "Storage writes and listings": 0.005 / 1e3,
  "Storage reads": 0.0004 / 1e3,
  "Dataproc calls": 0,
  // $40 per TiB, charged on publish and on delivery, at about 1 kB per message.
  "Pub/Sub messages": (2 * 1000 * 40) / 2 ** 40,
  invocations: 0.4 / 1e6,
  "vCPU seconds": 0.000024,
  "GiB seconds": 0.0000025,
  "Scheduler jobs": 0.1,
};
type Counts = Partial<Record<keyof typeof PRICES, number>>;

const SWEEPS_PER_MONTH = 30 * 24 * 60;

export function createCountingContext(inner: ServiceContext) {
  const counts: Counts = {};
  const runsRead = new Set<string>();
  const addCount = (key: keyof Counts, count = 1) => (counts[key] = (counts[key] ?? 0) + count);
  let callCount = 0;
  const context = interceptPorts(inner, async (call) => {
    const result = await call.perform();
    const { name, args } = call;
    if (name === "objects.list" && !result) return result;
    callCount++;
    if (name === "documents.commit") addCount("Firestore writes", args[0].length);
    else if (name.startsWith("documents.")) {
      addCount("Firestore reads", Math.max(1, result.length));
      const paths: string[] = result.map((document?: StoredDocument) => document?.path ?? "");
      for (const path of paths) if (/^runs\/[^/]+$/.test(path)) runsRead.add(path);
    } else if (/^objects\.(write|list)/.test(name)) addCount("Storage writes and listings");
    else if (name.startsWith("objects.")) addCount("Storage reads");
    else if (name.startsWith("batches.")) addCount("Dataproc calls");
    else if (name === "bus.publishEvent") addCount("Pub/Sub messages");
    return result;
  });

  /** Bills as if the calls ran sequentially on an otherwise idle instance of the size in Terraform. */
  async function invokeFunction(
    type: InboundEvent["type"],
    work: () => Promise<unknown>,
  ): Promise<void> {
    const initialCallCount = callCount;
    await work();
    const seconds = Math.ceil(((callCount - initialCallCount) * LATENCY_MS) / 100) / 10;
    const [cpus, gib] = type === "receipt" ? [1, 1] : [2, 4];
    addCount("Pub/Sub messages");
    addCount("invocations");
    addCount("vCPU seconds", cpus * seconds);
    addCount("GiB seconds", gib * seconds);
  }
  return { context, counts, runsRead, invokeFunction };
}

function buildCostResult(name: string, counts: Counts, note: string): Result {
  const keys = Object.keys(counts) as (keyof Counts)[];
  const value = keys.reduce((total, key) => total + PRICES[key] * counts[key]!, 0);
  return { name, unit: "USD", rootlast: summarizeSamples([{ value, ...counts }]), note };
}

export const benchmarkCosts: Benchmark = async function* (bench) {
  const { context, model, clock, eventQueue, documents } = createMemoryDeployment();
  const idle = createCountingContext(context);
  for (const _ of listIndices(SWEEPS_PER_MONTH)) {
    await idle.invokeFunction("sweep", () => deliverEvent({ type: "sweep" }, idle.context));
  }
  yield buildCostResult("scale/cost-idle", { ...idle.counts, "Scheduler jobs": 1 }, "For 30 days.");

  const shardCount = bench.scaleCount(10_000);
  const busy = createCountingContext(context);
  const sendEvent = (event: Parameters<typeof deliverEvent>[0]) =>
    busy.invokeFunction(event.type, () => deliverEvent(event, busy.context));
  let run!: Awaited<ReturnType<typeof startRun>>;
  await busy.invokeFunction("request", async () => {
    run = await startRun(buildDatasetConfig("a", shardCount), busy.context, model, context.objects);
  });
  for (let index = 0, minute = 0; index < shardCount; index++) {
    await sendEvent({ type: "receipt", uri: await run.storeShardWithReceipt(index) });
    for (let event; (event = eventQueue.shift());) await sendEvent(event);
    for (; minute < (60 * (index + 1)) / shardCount; minute++) {
      clock.time += 60_000;
      await sendEvent({ type: "sweep" });
    }
  }
  model.end(run.batch);
  await sendEvent({ type: "batch", batchId: run.batch.id });
  assert.equal(documents.get("runs/a")?.fields.state, "published");
  const note = `${shardCount} shards in an hour, with no two receipts sharing a commit.`;
  yield buildCostResult("scale/cost-run", busy.counts, note);
};
