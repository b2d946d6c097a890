import { expect, test } from "vitest";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { collectGarbage } from "../../shared/services/maintain/gc.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { CONFIG_URI, createTableHarness } from "./table-harness.ts";

const LOG = "gs://datasets/a/_delta_log/";
const FOREIGN_COMMIT = [`${LOG}00000000000000000001.json`, '{"commitInfo":{}}\n'] as const;

async function publishTable() {
  const harness = createTableHarness("delta");
  await harness.submitTableConfig(2);
  await harness.finishBatch();
  return { ...harness, countCommits: () => harness.objects.listUris(LOG).length };
}

test("an upload commits the next version, and readers see the old one until then", async () => {
  const table = await publishTable();
  table.clock.time++;
  table.eventQueue.push({
    type: "config",
    id: "c",
    uri: CONFIG_URI,
    generation: table.writeConfig(3),
  });
  await table.drainEvents();
  expect(await table.readRows()).toEqual(["0:a", "1:a"]);
  expect(await table.finishBatch()).toEqual([2]);
  expect(await table.readRows()).toEqual(["0:a", "1:a", "2:a"]);
  expect(table.objects.listUris("gs://datasets/a/data/")).toHaveLength(3);
  expect(table.getRun().table?.versions).toMatchObject([
    { number: 0, reused_count: 0 },
    { number: 1, reused_count: 2 },
  ]);
});

test("no change commits nothing, and removing shards needs no batch", async () => {
  const table = await publishTable();
  await table.submitTableConfig(2);
  expect(table.countCommits()).toBe(1);
  await table.submitTableConfig(1);
  expect(await table.readRows()).toEqual(["0:a"]);
  expect(table.model.batches).toHaveLength(1);
});

test("changed code replaces every row, also when it is changed back", async () => {
  const table = await publishTable();
  for (const source of ["b", "a"]) {
    table.objects.put("gs://configs/rows.py", source);
    await table.submitTableConfig(2);
    await table.finishBatch();
    expect(await table.readRows()).toEqual([`0:${source}`, `1:${source}`]);
  }
});

test("a request that is older than an accepted one is ignored", async () => {
  const table = await publishTable();
  const sentAt = ++table.clock.time;
  await table.submitTableConfig(2);
  table.writeConfig(1);
  const { problems } = await table.sendRequest({ action: "run", config_uri: CONFIG_URI }, sentAt);
  expect([problems, table.countCommits()]).toEqual([[], 1]);
});

test("a request that was sent before a cancel does not start the next version", async () => {
  const table = await publishTable();
  await table.submitTableConfig(3);
  const sentAt = ++table.clock.time;
  await table.cancelRun();
  table.writeConfig(4);
  await table.sendRequest({ action: "run", config_uri: CONFIG_URI }, sentAt);
  expect([table.getRun().state, table.model.batches.length]).toEqual(["cancelled", 2]);
});

test("another run ID cannot version the table", async () => {
  const table = await publishTable();
  expect((await table.submitTableConfig(3, { run_id: "b" })).problems[0]?.cause).toContain(
    'the run "a"',
  );
});

test("the newest change that arrives during a version is committed after it", async () => {
  const table = await publishTable();
  for (const sampleCount of [3, 5, 4])
    expect((await table.submitTableConfig(sampleCount)).problems).toEqual([]);
  expect([await table.finishBatch(), await table.finishBatch()]).toEqual([[2], [3]]);
  expect(await table.readRows()).toEqual(["0:a", "1:a", "2:a", "3:a"]);
  expect(table.getRun()).not.toHaveProperty("queued_request");
  expect(table.runEvents.map(({ root }) => root)).toEqual(table.objects.listUris(LOG).toSorted());
});

test("a queued change is withdrawn by a later request for the running config", async () => {
  const table = await publishTable();
  for (const sampleCount of [3, 4, 3]) await table.submitTableConfig(sampleCount);
  await table.finishBatch();
  expect([table.getRun().state, table.countCommits()]).toEqual(["published", 2]);
});

test("a cancel also stops the change that was queued before it, and not a later one", async () => {
  const table = await publishTable();
  for (const sampleCount of [3, 4]) await table.submitTableConfig(sampleCount);
  await table.cancelRun();
  expect(table.getRun()).toMatchObject({
    state: "cancelled",
    queued_request: { rejection: "the run was cancelled" },
  });
  await table.sendRequest({ action: "resume", run_id: "a" });
  table.model.start(table.getLastBatch());
  await table.sendRequest({ action: "cancel", run_id: "a" });
  await table.submitTableConfig(5);
  table.model.end(table.getLastBatch());
  await table.runSweep();
  expect(await table.finishBatch()).toEqual([2, 3, 4]);
});

test("a queued change that has become invalid is reported in the run and as an event", async () => {
  const table = await publishTable();
  for (const sampleCount of [3, 4]) await table.submitTableConfig(sampleCount);
  table.objects.all.delete("gs://configs/rows.py");
  await table.finishBatch();
  const reason = expect.stringContaining("rows.py");
  expect(table.getRun()).toMatchObject({
    state: "published",
    queued_request: { rejection: reason },
  });
  expect(table.runEvents.at(-1)).toMatchObject({ state: "rejected", reason });
});

test("a group with splits is not published until its queued change is", async () => {
  const table = createTableHarness("delta");
  for (const train of [1, 2])
    await table.submitTableConfig(1, { num_samples: undefined, splits: { train } });
  await table.finishBatch();
  expect(table.getRun().ended_at).toBeNull();
  expect(await table.finishBatch()).toEqual([1]);
  expect(table.getRun()).toMatchObject({ state: "published", work: { done: 2 } });
});

test("a stopped version is restarted by resume or superseded by a change, and by nothing else", async () => {
  const table = await publishTable();
  await table.submitTableConfig(3);
  await table.cancelRun();
  await table.submitTableConfig(3);
  expect(table.getRun().state).toBe("cancelled");
  await table.sendRequest({ action: "resume", run_id: "a" });
  expect(await table.listPlannedWork()).toEqual([2]);
  await table.cancelRun();
  await table.submitTableConfig(4);
  expect(await table.finishBatch()).toEqual([2, 3]);
  expect(table.countCommits()).toBe(2);
});

test("a version keeps the finished shards of the stopped version that it supersedes", async () => {
  const table = await publishTable();
  await table.submitTableConfig(4);
  await table.finishBatch([2]);
  await table.cancelRun();
  await table.submitTableConfig(5);
  expect(await table.finishBatch()).toEqual([3, 4]);
  expect(await table.readRows()).toEqual(["0:a", "1:a", "2:a", "3:a", "4:a"]);
  await collectGarbage(table.getRun(), { delete: true }, table.context);
  expect(table.objects.listUris("gs://datasets/a/_rootlast/attempts/")).toEqual([]);
  expect(table.objects.listUris("gs://datasets/a/data/")).toHaveLength(5);
  expect(table.documents.query({ collection: "runs/a/blocks" })).toHaveLength(1);
});

test("a new default image recomputes nothing", async () => {
  const table = await publishTable();
  const { objects, deployment } = table;
  const uri = getQualifiedImageUri(deployment.images_uri);
  const record = objects.json(uri) as { image: string };
  objects.put(uri, JSON.stringify({ ...record, image: record.image.replace(/.{8}$/, "12345678") }));
  await table.submitTableConfig(2);
  await table.submitTableConfig(3);
  expect(await table.finishBatch()).toEqual([2]);
  expect(table.getRun().codes).toMatchObject([{ image: record.image }]);
});

test("a commit by another writer fails the running version, and rejects the next", async () => {
  const table = await publishTable();
  await table.submitTableConfig(3);
  table.objects.put(...FOREIGN_COMMIT);
  await table.finishBatch();
  const message = expect.stringContaining(`Another writer committed ${FOREIGN_COMMIT[0]}`);
  expect(table.getRun()).toMatchObject({ state: "failed", reason: message });
  expect((await table.submitTableConfig(4)).problems).toMatchObject([{ cause: message }]);
  expect(table.countCommits()).toBe(2);
});

test("an unchanged config is rejected after another writer's commit", async () => {
  const table = await publishTable();
  table.objects.put(...FOREIGN_COMMIT);
  expect((await table.submitTableConfig(2)).problems[0]?.cause).toContain("Another writer");
});

test("a new split is added in place, and a removed one is rejected", async () => {
  const table = createTableHarness("delta");
  const submitSplits = (splits) => table.submitTableConfig(1, { num_samples: undefined, splits });
  await submitSplits({ train: 2 });
  await table.finishBatch();
  expect((await submitSplits({ train: 2, test: 1 })).problems).toEqual([]);
  expect(await table.finishBatch()).toEqual([0]);
  expect(table.getRun()).toMatchObject({ state: "published", work: { done: 3 } });
  expect([await table.readRows("a/test"), table.model.batches.length]).toEqual([["0:a"], 2]);
  expect((await submitSplits({ train: 2 })).problems).toMatchObject([{ path: "run.splits" }]);
});

test("a table is versioned after its documents are lost, also during a version", async () => {
  const table = await publishTable();
  table.deleteRunDocuments();
  await table.submitTableConfig(3);
  table.deleteRunDocuments();
  await table.submitTableConfig(3);
  expect(await table.finishBatch()).toEqual([2]);
  expect(await table.readRows()).toEqual(["0:a", "1:a", "2:a"]);
});

test("gc deletes nothing if a version starts while it lists", async () => {
  const table = await publishTable();
  let hasStarted = false;
  const context = interceptPorts(table.context, async ({ name, args, perform }) => {
    if (name === "objects.list" && args[0].includes("/attempts/") && !hasStarted) {
      hasStarted = true;
      await table.submitTableConfig(3);
    }
    return perform();
  });
  expect(await collectGarbage(table.getRun(), { delete: true }, context)).toMatchObject({
    problems: [{ cause: expect.stringContaining("another version") }],
  });
});
