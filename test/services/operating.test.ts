import { describe, expect, test } from "vitest";
import { dataprocServerlessExecutor } from "../../shared/executors/dataproc/index.ts";
import {
  computeRunKey,
  createBatchRef,
  parseBatchRunKey,
} from "../../shared/domain/run/identity.ts";
import { collectGarbage } from "../../shared/services/maintain/gc.ts";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { listRuns } from "../../shared/services/query/list-runs.ts";
import { formatCommand } from "../../shared/util/shell.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

/** Publishes run `a`, with an unreferenced attempt of work ID 0, and a run at a sibling prefix. */
async function publishRuns() {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a-sibling"));
  await harness.finishBatch();
  await harness.submitConfig(buildConfig());
  const unreferencedAttempt = await (await harness.createWorker()).storeShard(0, 7);
  await harness.finishBatch();
  await harness.runSweep();
  return {
    harness,
    unreferencedUris: unreferencedAttempt.objects.map(({ path }) => `gs://datasets/a/${path}`),
  };
}

describe("gc", () => {
  test("deletes only unreferenced attempts and staged files, and only with `delete`", async () => {
    const { harness, unreferencedUris } = await publishRuns();
    for (const path of ["notes.txt", "objects/data/mine.txt", "manifests/ab/other.json"]) {
      harness.objects.put(`gs://datasets/a/${path}`, "user data");
    }
    const originalUris = harness.objects.listUris("gs://");
    const stagedUris = originalUris.filter(
      (uri) => uri.startsWith("gs://staging/") && uri.includes(`/${harness.getRun().run_key}/`),
    );
    const garbageUris = [...unreferencedUris, ...stagedUris];
    expect(
      await collectGarbage(harness.getRun(), { delete: false }, harness.context),
    ).toMatchObject({
      objects: garbageUris.map((uri) => ({ uri })),
    });
    expect(harness.objects.listUris("gs://")).toEqual(originalUris);
    await collectGarbage(harness.getRun(), { delete: true }, harness.context);
    expect(harness.objects.listUris("gs://")).toEqual(
      originalUris.filter((uri) => !garbageUris.includes(uri)),
    );
    expect(await verifyDataset("gs://datasets/a", harness.context)).toMatchObject({
      ok: true,
      records: 4,
      without_checksum: 0,
    });
  });

  test("is rejected while a batch is live, or if a manifest is missing", async () => {
    const { harness } = await publishRuns();
    harness.objects.all.delete(harness.objects.listUris("gs://datasets/a/manifests/")[0]!);
    expect(
      await collectGarbage(harness.getRun(), { delete: true }, harness.context),
    ).toHaveProperty("problems");
    await harness.submitConfig(buildConfig("live"));
    await (await harness.createWorker()).finish();
    await harness.runSweep(2 * MINUTE_MS);
    expect(
      await collectGarbage(harness.getRun("live"), { delete: true }, harness.context),
    ).toMatchObject({
      problems: [{ cause: expect.stringContaining("live") }],
    });
  });
});

test("verify reports each corrupt or missing object of a copied dataset, after gc", async () => {
  const { harness } = await publishRuns();
  await collectGarbage(harness.getRun(), { delete: true }, harness.context);
  for (const uri of harness.objects.listUris("gs://datasets/a/"))
    harness.objects.put(uri.replace("/a/", "/copy/"), harness.objects.text(uri)!);
  const [corruptUri, truncatedUri, deletedUri] = harness.objects.listUris(
    "gs://datasets/copy/objects/",
  ) as [string, string, string];
  harness.objects.put(corruptUri, harness.objects.text(corruptUri)!.replace("o", "n"));
  harness.objects.put(truncatedUri, "short");
  harness.objects.all.delete(deletedUri);
  const { ok, faults } = await verifyDataset("gs://datasets/copy", harness.context);
  expect(ok).toBe(false);
  expect(faults.map(({ path, fault }) => [`gs://datasets/copy/${path}`, fault])).toEqual([
    [corruptUri, "does not match its checksum"],
    [truncatedUri, expect.stringContaining("has 5 bytes")],
    [deletedUri, "is missing"],
  ]);
});

test.each([undefined, { team: "x" }])(
  "runs are listed newest first, in pages (labels: %o)",
  async (labels) => {
    const harness = createHarness();
    const executor = { name: "dataproc_serverless", dataproc: { labels: { team: "x" } } };
    for (const runId of ["c", "a", "b"])
      await harness.submitConfig(buildConfig(runId, 1, { executor }));
    const firstPage = await listRuns({ labels, limit: 2 }, harness.context);
    const secondPage = await listRuns(
      { labels, limit: 2, after: firstPage.next! },
      harness.context,
    );
    expect([firstPage, secondPage].map(({ runs }) => runs.map(({ run_id }) => run_id))).toEqual([
      ["b", "a"],
      ["c"],
    ]);
    expect(secondPage.next).toBeNull();
    expect((await listRuns({ labels, state: "failed" }, harness.context)).runs).toEqual([]);
  },
);

test("a sweep reads neither terminal runs nor old responses", async () => {
  const { harness } = await publishRuns();
  harness.objects.put("gs://configs/live.json", JSON.stringify(buildConfig("live")));
  for (let n = 0; n < 3; n++) await harness.runSweep(20 * MINUTE_MS);
  const readPaths = new Set<string>();
  const recordingContext = interceptPorts(harness.context, async ({ name, args, perform }) => {
    const result = await perform();
    if (name === "objects.read") readPaths.add(args[0]);
    if (name === "documents.get" || name === "documents.query")
      for (const document of result) if (document) readPaths.add(document.path);
    return result;
  });
  await harness.runSweep(MINUTE_MS, recordingContext);
  expect(readPaths).toEqual(new Set(["runs/live", "system/sweep"]));
});

test("the maximum cost of a run is computed from its limits", async () => {
  const harness = createHarness();
  const executor = { name: "dataproc_serverless", dataproc: { max_executors: 2, ttl: "1h" } };
  await harness.submitConfig(buildConfig("a", 100, { executor, retry: { max_batches: 3 } }));
  const { spec } = harness.getRun();
  const hourlyCostUsd = 12 * 0.06 + (1200 * 0.04) / 730;
  expect(dataprocServerlessExecutor.estimateMaxCost(spec, harness.deployment.prices)).toBeCloseTo(
    3 * hourlyCostUsd,
  );
  const cappedSpec = { ...spec, retry: { ...spec.retry, max_cost_usd: 1 } };
  expect(
    dataprocServerlessExecutor.estimateMaxCost(cappedSpec, harness.deployment.prices),
  ).toBeCloseTo(1 + hourlyCostUsd / 30);
});

test("every run ID maps to a distinct, valid batch ID", () => {
  const runIds = [
    "a",
    "A",
    "a_",
    "9",
    "-",
    "データ",
    "a b",
    "a-b",
    "x".repeat(200),
    `${"x".repeat(31)}-y`,
  ];
  const keys = runIds.map((runId) => computeRunKey(runId, "{}"));
  expect(new Set(keys).size).toBe(runIds.length);
  for (const key of keys) {
    const { id } = createBatchRef(key, 9999, { name: "local", parallelism: null });
    expect(id).toMatch(/^[a-z][a-z0-9-]{2,61}[a-z0-9]$/);
    expect(parseBatchRunKey(id)).toBe(key);
  }
});

test("suggested commands quote a run ID as one shell argument", () => {
  expect(formatCommand("resume", "it's $(mine)")).toBe(`rootlast resume 'it'\\''s $(mine)'`);
  expect(formatCommand("resume", "-x", "--new-code")).toBe("rootlast resume --new-code -- -x");
});
