// version-1.json holds a deployment's documents and objects in format version 1: a published run,
// a run that failed after one shard, and a rejection. version-1.sql is an empty local database.
// Neither is ever regenerated: a later format adds its own fixtures, and a migration for these.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { expect, test } from "vitest";
import fixture from "./fixtures/version-1.json" with { type: "json" };
import { createSqliteStore } from "../../shared/adapters/local/sqlite-store.ts";
import { Plan } from "../../shared/schema/plan.ts";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { listRejections } from "../../shared/store/responses.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";
import { buildConfig, createHarness, MINUTE_MS } from "../services/harness.ts";

function restoreDeployment() {
  const harness = createHarness();
  harness.documents.commit(Object.entries(fixture.documents).map(([path, set]) => ({ path, set })));
  for (const [uri, text] of Object.entries(fixture.objects)) harness.objects.put(uri, text);
  harness.clock.time = Date.parse(fixture.documents["system/sweep"].ran_at);
  return harness;
}

test("version 1 runs, rejections, plans and datasets open", async () => {
  const harness = restoreDeployment();
  expect(await readStatus("whole", harness.context)).toMatchObject({ state: "published" });
  expect(await readStatus("half", harness.context)).toMatchObject({
    state: "failed",
    work: { total: 2, done: 1, failed: 1 },
    failures: [{ work_id: "00000001", traceback: "line 3" }],
  });
  expect(await listRejections(10, harness.context)).toMatchObject([{ run_id: "refused" }]);
  const plans = harness.objects.listUris("gs://staging/").filter((uri) => uri.includes("/plans/"));
  expect(plans.map((uri) => Plan.parse(harness.objects.json(uri)).run_id)).toEqual([
    "half",
    "whole",
  ]);
  expect(await verifyDataset("gs://datasets/whole", harness.context)).toMatchObject({
    ok: true,
    records: 2,
  });
});

test("a config attaches to the published run, and the failed run resumes", async () => {
  const harness = restoreDeployment();
  expect((await harness.submitConfig(buildConfig("whole", 2))).problems).toEqual([]);
  expect(harness.model.batches).toEqual([]);
  await harness.sendRequest({ action: "resume", run_id: "half" });
  expect(await harness.listPlannedWork()).toEqual([1]);
  await harness.finishBatch();
  expect([harness.getRun("half").state, harness.getRun("half-captions").state]).toEqual([
    "published",
    "running",
  ]);
});

test("the claim and receipts are adopted when the run documents are deleted", async () => {
  const harness = restoreDeployment();
  harness.deleteRunDocuments("half");
  await harness.submitConfig(buildConfig("half", 2, { scene: { samples: 64 } }));
  // Dataproc has no record of the old batch, so the run waits for its `create_by` deadline.
  await harness.runSweep(2 * MINUTE_MS);
  expect(harness.getRun("half")).toMatchObject({ state: "failed", work: { done: 1, failed: 1 } });
  await harness.sendRequest({ action: "resume", run_id: "half" });
  expect(await harness.listPlannedWork()).toEqual([1]);
});

test("the documents can be read and updated in a version 1 SQLite database", async () => {
  const file = join(createTemporaryDirectory(), "local.sqlite");
  const database = new DatabaseSync(file);
  database.exec(readFileSync(join(import.meta.dirname, "fixtures/version-1.sql"), "utf8"));
  const insert = database.prepare("INSERT INTO documents VALUES (?, ?, 'first', ?)");
  for (const [path, fields] of Object.entries(fixture.documents)) {
    insert.run(path, path.replace(/\/[^/]+$/, ""), JSON.stringify(fields));
  }
  database.close();

  const documents = createSqliteStore(file);
  const runs = await documents.query({ collection: "runs" });
  expect(runs.map(({ fields }) => fields)).toEqual([
    fixture.documents["runs/half"],
    fixture.documents["runs/whole"],
  ]);
  expect(await documents.commit([{ path: "runs/half", set: {}, ifRevision: "first" }])).toBe(true);
});
