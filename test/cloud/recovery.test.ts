// Recovery from failures in the middle of a batch, with real PySpark.
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeEach, expect, it } from "vitest";
import { parseReceiptUri, getReceiptsUri } from "../../shared/domain/run/locations.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { FAILURES } from "../servers/dataproc-texts.ts";
import { getConfigUri, readDatasetContents, getDatasetUri, createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";
import { readPlan, listWorkIndices } from "./fake-worker.ts";

const stack = await startStack();
const { dataproc, context } = stack;
const {
  getRun,
  listBatches,
  waitForBatch,
  uploadConfig,
  waitForTerminalState,
  listObjectUris,
  printLogsOnFailure,
} = createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);
await stack.putObject(
  getConfigUri("fault_generator.py"),
  await readFile(join(import.meta.dirname, "fault_generator.py")),
);

const sortNumbers = (numbers: number[]) => numbers.toSorted((a, b) => a - b);

/** Starts a run of fault_generator.py with one sample in each shard. */
async function startRunWithFaults(runId: string, num_samples: number, faults: object) {
  const directory = join(stack.directory, runId);
  await mkdir(directory);
  await writeFile(join(directory, "block"), "");
  await uploadConfig(runId, {
    run: { num_samples, shard_size: 1 },
    generator: "./fault_generator.py:generate",
    faults: { directory, ...faults },
  });
  return {
    /** Stops blocking new samples. Those already blocked stay blocked until `release`. */
    stopBlocking: () => rm(join(directory, "block")),
    release: () => writeFile(join(directory, "release"), ""),
    async readLoggedIndices(name: "started" | "blocked") {
      const text = await readFile(join(directory, name), "utf8").catch(() => "");
      return text.split("\n").filter(Boolean).map(Number);
    },
  };
}

/** Returns the work index of each stored receipt, sorted. */
async function listReceiptIndices(runId: string): Promise<number[]> {
  const names = (await listObjectUris(`${getReceiptsUri(getRun(runId)!)}/`)).map(parseReceiptUri);
  return sortNumbers(names.flatMap((name) => (name && "index" in name ? [name.index] : [])));
}

it("submits a batch for exactly the missing shards after the driver is killed", async () => {
  const generator = await startRunWithFaults("killed", 12, { block_at: [3, 8] });
  // Spark has two task slots, so no more shards finish once both are blocked.
  await expect.poll(() => generator.readLoggedIndices("blocked")).toHaveLength(2);
  const startedBefore = await generator.readLoggedIndices("started");
  await expect.poll(() => listReceiptIndices("killed")).toHaveLength(startedBefore.length - 2);
  const finished = await listReceiptIndices("killed");
  const missing = listIndices(12).filter((index) => !finished.includes(index));
  expect(finished.length).toBeGreaterThan(0);

  await generator.stopBlocking();
  await dataproc.killDriver((await waitForBatch("killed")).id);

  expect(await waitForTerminalState("killed")).toMatchObject({
    state: "published",
    batches: [{ state: "failed", work_count: 12 }, { work_count: missing.length }],
  });
  expect(listWorkIndices(await readPlan(await waitForBatch("killed", 2), context.objects))).toEqual(
    missing,
  );
  expect(
    sortNumbers((await generator.readLoggedIndices("started")).slice(startedBefore.length)),
  ).toEqual(missing);
  const { ids } = await readDatasetContents(stack.python, getDatasetUri("killed"));
  expect(ids).toEqual(listIndices(12).map((index) => `sample-${index}`));
});

it("finishes every other shard when one kills its Python process", async () => {
  const generator = await startRunWithFaults("crashing", 8, { crash_at: 2 });

  expect(await waitForTerminalState("crashing")).toMatchObject({
    state: "failed",
    work: { total: 8, done: 7, failed: 1 },
    failures: [{ work_id: "00000002", tries: 3 }],
    next_step: expect.any(String),
    root: null,
  });
  expect(sortNumbers(await generator.readLoggedIndices("started"))).toEqual(
    sortNumbers([...listIndices(8), 2, 2]),
  );
  expect(listBatches("crashing")).toHaveLength(1);
  expect(await context.objects.stat(`${getDatasetUri("crashing")}/root.json`)).toBeUndefined();
});

it("leaves the root unchanged when a worker finishes after publication", async () => {
  const generator = await startRunWithFaults("late", 2, { block_at: [1] });
  await expect.poll(() => generator.readLoggedIndices("blocked")).toEqual([1]);
  await expect.poll(() => listReceiptIndices("late")).toEqual([0]);

  // Dataproc reports the batch as failed while its worker is still running.
  await generator.stopBlocking();
  dataproc.model.end(await waitForBatch("late"), FAILURES.noCause);
  const { state, root } = await waitForTerminalState("late");
  expect(state).toBe("published");
  const [rootBefore, contentsBefore] = [
    await context.objects.read(root!),
    await readDatasetContents(stack.python, getDatasetUri("late")),
  ];

  await generator.release();
  await expect.poll(() => listReceiptIndices("late")).toEqual([0, 1, 1]);
  const listDeliveries = () =>
    stack.bridges["on-receipt"].acknowledged.filter(({ message }) =>
      message.attributes?.objectId?.includes(`${getRun("late")!.run_key}/00000001/`),
    );
  await expect.poll(listDeliveries).toHaveLength(2);
  await stack.runSweep();

  expect(await context.objects.read(root!)).toEqual(rootBefore);
  expect(await readDatasetContents(stack.python, getDatasetUri("late"))).toEqual(contentsBefore);
  expect(getRun("late")).toMatchObject({ state: "published", work: { done: 2 } });
  expect(listBatches("late")).toHaveLength(2);
});
