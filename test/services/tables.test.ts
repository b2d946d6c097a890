import { crc32c } from "node:zlib";
import { expect, test } from "vitest";
import { formatWorkId } from "../../shared/schema/values.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { readPlan } from "../cloud/fake-worker.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { WORKER_DESCRIPTION } from "../simulation/memory-ports.ts";
import { buildConfig, createHarness } from "./harness.ts";

const OUTPUT = "gs://datasets/a";

async function startTableRun(shardCount: number, sections = {}) {
  const harness = createHarness();
  const { objects, eventQueue, model } = harness;
  const storage = { backend: "files", path: OUTPUT };
  const config = buildConfig("a", shardCount, {
    storage,
    generator: "./rows.py:generate",
    ...sections,
  });
  objects.put("gs://configs/rows.py", "pass");
  objects.put("gs://configs/a.json", JSON.stringify(config));
  const sendRunRequest = () =>
    harness.sendRequest({ action: "run", config_uri: "gs://configs/a.json" });
  await sendRunRequest();
  const readLastPlan = () => readPlan(harness.getLastBatch(), objects.port);

  /** Writes an attempt and its receipt, and enqueues the receipt's event. */
  async function writeShards(indices: number[], schema_version = 1, nonce = schema_version) {
    const { version, run_key, batch, code, output, scratch_uri, receipts_uri } =
      await readLastPlan();
    objects.put(
      `${scratch_uri}/schemas/${schema_version}.json`,
      '{"version":1,"delta_schema":null}',
    );
    for (const work_id of indices.map(formatWorkId)) {
      const attempt = batch * 1e9 + nonce;
      const path = `data/${work_id}/${attempt}/part.parquet`;
      objects.put(`${output.uri}/${path}`, path);
      const uri = `${receipts_uri}/${work_id}/${attempt}.json`;
      const outcome = {
        status: "success",
        record_count: 1,
        objects: [{ path, size: path.length, crc32c: crc32c(Buffer.from(path)) }],
        table: { schema_version, stats: {} },
      };
      const receiptCode = { hash: code.hash, image: code.image };
      objects.put(
        uri,
        JSON.stringify({ version, run_key, work_id, attempt, code: receiptCode, ...outcome }),
      );
      eventQueue.push({ type: "receipt", id: "receipt", uri });
    }
  }

  async function endBatch() {
    model.start(harness.getLastBatch());
    model.end(harness.getLastBatch());
    await harness.runSweep();
  }

  const listDataNames = () =>
    objects.listUris(`${OUTPUT}/data/`).map((uri) => uri.split("/").at(-1));
  return { ...harness, sendRunRequest, readLastPlan, writeShards, endBatch, listDataNames };
}

test("a new run is rejected before billing if its image implements only version 1", async () => {
  const harness = createHarness({ description: { ...WORKER_DESCRIPTION, contract_versions: [1] } });
  expect((await harness.submitConfig(buildConfig())).problems).toMatchObject([
    {
      cause: expect.stringContaining("needs contract version 2"),
      fix: expect.stringContaining("Rebuild"),
    },
  ]);
  expect(harness.model.batches).toEqual([]);
});

test.each(["document", "claim", "staged plan"])(
  "a run keeps version 1 from its %s",
  async (source) => {
    const run = await startTableRun(2);
    const { objects, documents } = run;
    const plan = await run.readLastPlan();
    expect(plan).toMatchObject({ version: 2, output: { uri: `${OUTPUT}/_rootlast/attempts` } });

    // Rewrites the stored state as version 0.1.0 has it.
    const removeVersions = (value: unknown) =>
      JSON.stringify(value, (key, field) =>
        /^(plan|layout)_version$/.test(key) ? undefined : field,
      );
    const claimUri = `${OUTPUT}/_rootlast/claim.json`;
    const planUri = run.getLastBatch().properties["spark.rootlast.plan"]!;
    documents.commit([{ path: "runs/a", set: JSON.parse(removeVersions(run.getRun())) }]);
    objects.put(claimUri, removeVersions(objects.json(claimUri)));
    const output = { ...plan.output, uri: OUTPUT };
    if (source === "staged plan") {
      objects.put(planUri, JSON.stringify({ ...plan, version: 1, output, table: undefined }));
    }
    if (source !== "claim") objects.all.delete(claimUri);
    if (source !== "document") run.deleteRunDocuments();

    expect((await run.sendRunRequest()).problems).toEqual([]);
    await run.endBatch();
    const nextPlan = await run.readLastPlan();
    expect(nextPlan).toMatchObject({ version: 1, batch: 2, output });
    expect(nextPlan.table).toBeUndefined();
  },
);

test("batches that widen the schema count as progress, and the last conversion publishes", async () => {
  const run = await startTableRun(4, { retry: { shard_tries: 1 } });
  for (const [schemaVersion, indices] of [
    [1, [0, 1, 2]],
    [2, [3]],
    [3, [0]],
  ] as const) {
    await run.writeShards([...indices], schemaVersion);
    await run.endBatch();
  }
  expect(run.getRun()).toMatchObject({ state: "running", work: { done: 1 } });
  expect(await run.listPlannedWork()).toEqual([1, 2, 3]);

  await run.writeShards([1, 2, 3], 3);
  await run.drainEvents();
  expect(run.getRun().state).toBe("published");
  expect(run.listDataNames()).toHaveLength(4);
  expect(run.objects.listUris(`${OUTPUT}/_rootlast/attempts/`)).toEqual([]);
});

test("an attempt that was moved stays committed after a higher one succeeds", async () => {
  const run = await startTableRun(2);
  await run.writeShards([0, 1]);
  await run.drainEvents(
    interceptPorts(run.context, async ({ name, args, perform }) => {
      if (name !== "objects.move" || args[0].includes("/00000000/")) return perform();
      throw new PermanentError("403 denied", "Grant access.");
    }),
  );
  expect(run.getRun().state).toBe("failed");
  await run.writeShards([0, 1], 1, 9);
  await run.sendRequest({ action: "resume", run_id: "a" });
  expect(run.getRun().state).toBe("published");
  expect(run.listDataNames()).toEqual([
    "00000000-1000000001-part.parquet",
    "00000001-1000000009-part.parquet",
  ]);
});

test("a foreign file that appears in data/ during the run is named, and is not deleted", async () => {
  const run = await startTableRun(1);
  run.objects.put(`${OUTPUT}/data/other.parquet`, "rows");
  await run.writeShards([0]);
  await run.drainEvents();
  expect(run.getRun()).toMatchObject({
    state: "failed",
    reason: expect.stringContaining("other.parquet"),
  });
  expect(run.listDataNames()).toEqual(["other.parquet"]);
});
