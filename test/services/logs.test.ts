import { expect, test } from "vitest";
import { formatLogs } from "../../cli/commands/logs.ts";
import { describeStatus } from "../../cli/views/status.ts";
import { readLogs } from "../../shared/services/query/logs.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { buildConfig, createHarness } from "./harness.ts";

const MIB = 1024 * 1024;

test("a shard that failed and then succeeded is in status and logs, also once published", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  await harness.failShard(1, 2);
  expect((await readStatus("a", harness.context))?.recovered.count).toBe(0);
  for (const [work, state] of [
    [[0, 1], "running"],
    [[2, 3], "published"],
  ] as const) {
    await harness.finishBatch([...work]);
    const status = (await readStatus("a", harness.context))!;
    expect(status).toMatchObject({ state, failures: [], recovered: { count: 1, work_ids: "1" } });
    expect(describeStatus(status)).toMatch(/Retried +1 \(1 shard succeeded after failing/);
    const logs = (await readLogs(harness.getRun(), harness.context))!;
    expect(logs).toMatchObject({
      failing: 0,
      recovered: 1,
      recovered_failures: [{ work_id: "00000001", tries: 2, message: "ValueError: 1" }],
    });
    expect(formatLogs(logs)).toContain(
      "Work ID 00000001: failed 2 times, then succeeded\nAt sample 1: ValueError: 1",
    );
  }
});

test("failures from before a resume are shown once the shard succeeds", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a", 2));
  await harness.failShard(1, 3);
  await harness.finishBatch([0]);
  expect(harness.getRun().state).toBe("failed");
  await harness.sendRequest({ action: "resume", run_id: "a" });
  await harness.finishBatch();
  expect(harness.getRun()).toMatchObject({ state: "published", recovered: { work_ids: "1" } });
  expect((await readLogs(harness.getRun(), harness.context))?.recovered_failures).toMatchObject([
    { tries: 3 },
  ]);
});

test("logs transfers only the last MiB of a batch's output, across its parts", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  harness.getLastBatch().outputUri = "gs://staging/driveroutput";
  await harness.runSweep();
  harness.objects.put("gs://staging/driveroutput.0", "a".repeat(MIB));
  harness.objects.put("gs://staging/driveroutput.1", "b".repeat(3 * MIB));
  harness.objects.put("gs://staging/driveroutput.2", "end");
  let transferredBytes = 0;
  const read: typeof harness.context.objects.read = async (uri, options) => {
    const content = await harness.context.objects.read(uri, options);
    transferredBytes += content?.bytes.length ?? 0;
    return content;
  };
  const logs = (await readLogs(harness.getRun(), {
    ...harness.context,
    objects: { ...harness.context.objects, read },
  }))!;
  expect(transferredBytes).toBe(MIB);
  expect(logs.batches[0]!.output === `${"b".repeat(MIB - 3)}end`).toBe(true);
  expect(formatLogs(logs).slice(0, 200)).toContain("earlier output dropped");
});
