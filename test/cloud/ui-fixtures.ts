// Creates runs in each state that the status page displays. The real functions submit and reconcile
// them; only shard results and timestamps are simulated.
import { vi } from "vitest";
import { getCodeId } from "../../shared/domain/run/identity.ts";
import type { Receipt } from "../../shared/schema/receipt.ts";
import { formatWorkId } from "../../shared/schema/values.ts";
import { writeEntries } from "../../shared/store/blocks.ts";
import { updateRun } from "../../shared/store/runs.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { formatTime } from "../../shared/util/time.ts";
import { FAILURES, CREATE_ERRORS } from "../servers/dataproc-texts.ts";
import { readPlan } from "./fake-worker.ts";
import { createRunHelpers, getConfigUri } from "./runs.ts";
import type { Stack } from "./stack.ts";

const TRACEBACK = `Traceback (most recent call last):
  File "radar.py", line 48, in generate
    pulse = chirp(settings.bandwidth_hz, width_s)
  File "radar.py", line 21, in chirp
    slope = bandwidth_hz / width_s
ZeroDivisionError: float division by zero`;

/** `expect.poll` cannot be used in set-up. */
const waitUntil = <T>(condition: () => T | Promise<T>) =>
  vi.waitUntil(condition, { timeout: 300_000 });

export function createUiFixtures(stack: Stack) {
  const { context, dataproc } = stack;
  const { getRun, listBatches, uploadConfig } = createRunHelpers(stack);
  const waitForBatch = (runId: string, number = 1) =>
    waitUntil(() => listBatches(runId)[number - 1]);
  const waitForEnd = (runId: string) => waitUntil(() => getRun(runId)?.ended_at);

  async function startRun(runId: string, shardCount: number, labels: object = {}) {
    await uploadConfig(runId, {
      executor: { name: "dataproc_serverless", dataproc: { labels } },
      run: { num_samples: shardCount * 100, shard_size: 100 },
    });
    dataproc.model.start(await waitForBatch(runId));
  }

  async function finishShards(runId: string, indices: number[]) {
    // Wait for in-flight events: a function planning the next batch would detect that these shards
    // have no objects.
    await Promise.all(Object.values(stack.bridges).map((bridge) => bridge.waitUntilIdle()));
    const { codes, batches } = getRun(runId)!;
    const entry = { records: 100, sizes: "", checksums: "", code: getCodeId(codes[0]!) };
    const attempt = batches.length * 1e9;
    const entries = indices.map((index) => ({ index, attempt, entry }));
    await writeEntries(getRun(runId)!, entries, context);
  }

  async function failShard(runId: string, index: number, attemptCount: number, text = TRACEBACK) {
    const plan = await readPlan(
      await waitForBatch(runId, getRun(runId)!.batches.length),
      context.objects,
    );
    const message = text.split("\n").at(-1)!;
    for (const attempt of listIndices(attemptCount).map((n) => plan.batch * 1e9 + n + 1)) {
      const receipt: Receipt = {
        version: plan.version,
        run_key: plan.run_key,
        work_id: formatWorkId(index),
        attempt,
        code: { hash: plan.code.hash, image: plan.code.image },
        status: "failure",
        error: { kind: "exception", message, traceback: text, index: index * 100 + 7, output: "" },
      };
      const uri = `${plan.receipts_uri}/${receipt.work_id}/${attempt}.json`;
      const { acknowledged } = stack.bridges["on-receipt"];
      const before = acknowledged.length;
      await stack.putObject(uri, JSON.stringify(receipt));
      await waitUntil(() => acknowledged.length > before);
    }
  }

  /** Moves the timestamps of the run and its batches `minutes` into the past. */
  async function backdateRun(runId: string, minutes: number) {
    const subtractMinutes = (time: string) => formatTime(Date.parse(time) - minutes * 60_000);
    await updateRun(
      getRun(runId)!,
      (stored) => ({
        ...stored,
        created_at: subtractMinutes(stored.created_at),
        batches: stored.batches.map((batch) => ({
          ...batch,
          created_at: subtractMinutes(batch.created_at),
          metered_at: batch.metered_at && subtractMinutes(batch.metered_at),
          ended_at: batch.ended_at && subtractMinutes(batch.ended_at),
        })),
      }),
      context,
    );
  }

  /** A run of 100,000 shards, in its second batch after the first failed to start. */
  async function createLargeRun(runId: string) {
    await startRun(runId, 100_000, { team: "radio" });
    await backdateRun(runId, 10);
    dataproc.model.end(await waitForBatch(runId), FAILURES.driverNode);
    dataproc.model.start(await waitForBatch(runId, 2));
    const isDone = (index: number) => index < 62_000 + ((index * 7919) % 1009) * 14;
    const failing = [48_211, 57_940];
    const done = listIndices(76_000).filter((index) => isDone(index) && !failing.includes(index));
    await finishShards(runId, done);
    await failShard(runId, 48_211, 3);
    await failShard(runId, 57_940, 1);
    await backdateRun(runId, 64);
  }

  /** A run of 100 shards: 99 are done, and one has exhausted its attempts. */
  async function createFailedRun(runId: string) {
    await startRun(runId, 100, { team: "radar" });
    await finishShards(runId, listIndices(100).toSpliced(37, 1));
    await failShard(runId, 37, 3);
    await backdateRun(runId, 12);
    dataproc.model.end(await waitForBatch(runId));
    await waitForEnd(runId);
  }

  async function createWaitingRun(runId: string) {
    dataproc.model.createErrors.push(CREATE_ERRORS.quota);
    await uploadConfig(runId, { run: { num_samples: 500_000, shard_size: 1000 } });
    await waitUntil(() => getRun(runId)?.waiting);
  }

  async function createRejection(runId: string, unknownKey: string) {
    await uploadConfig(runId, { run: { [unknownKey]: 1 } });
    await waitUntil(() => stack.readText(getConfigUri(`${runId}.yaml.answer.txt`)));
  }

  return {
    waitForBatch,
    waitForEnd,
    createRejection,
    startRun,
    finishShards,
    failShard,
    backdateRun,
    createLargeRun,
    createFailedRun,
    createWaitingRun,
  };
}
