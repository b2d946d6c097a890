import { expect, test } from "vitest";
import { describeEnvironmentChanges } from "../../shared/domain/shards/keys.ts";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { CONFIG_URI, createTableHarness } from "./table-harness.ts";

const REUSE = { reuse_from: "gs://datasets/a" };

async function publishSource(backend = "files") {
  const harness = createTableHarness(backend);
  await harness.submitTableConfig(3);
  await harness.finishBatch();
  return harness;
}

test.each(["files", "delta"])("%s computes only new and corrupt shards", async (backend) => {
  const harness = await publishSource(backend);
  const { objects } = harness;
  objects.put(objects.listUris("gs://datasets/a/data/00000001")[0]!, "1:x");
  await harness.submitTableConfig(4, REUSE, "b");
  for (const uri of objects.listUris("gs://datasets/a/")) objects.all.delete(uri);

  expect(await harness.finishBatch()).toEqual([1, 3]);
  expect(await harness.readRows("b")).toEqual(["0:a", "1:a", "2:a", "3:a"]);
  expect(harness.getRun("b").reuse).toMatchObject({
    reused_count: 2,
    reason: expect.stringContaining("1 missing or corrupt"),
  });
  expect((await verifyDataset("gs://datasets/b", harness.context)).faults).toEqual([]);
  expect((await harness.submitTableConfig(4, REUSE, "b")).problems).toEqual([]);
});

test("a full match starts no batch, and its shards can be reused again", async () => {
  const harness = await publishSource();
  await harness.submitTableConfig(3, REUSE, "b");
  await harness.submitTableConfig(2, { reuse_from: "gs://datasets/b" }, "c");
  expect(await harness.readRows("c")).toEqual(["0:a", "1:a"]);
  expect(harness.model.batches).toHaveLength(1);
});

test("another seed reuses nothing, and the run says why", async () => {
  const harness = await publishSource();
  await harness.submitTableConfig(3, { ...REUSE, seed: 1 }, "b");
  expect(harness.getRun("b").reuse).toMatchObject({
    reused_count: 0,
    reason: "the settings changed",
  });
});

test("after resume --new-code, each shard keeps the key of its own code", async () => {
  const harness = createTableHarness("files");
  await harness.submitTableConfig(3);
  await harness.finishBatch([0]);
  await harness.cancelRun();
  harness.objects.put("gs://configs/rows.py", "b");
  await harness.sendRequest({ action: "resume", run_id: "a", new_code: true });
  await harness.finishBatch();

  await harness.submitTableConfig(3, REUSE, "b");
  expect(await harness.finishBatch()).toEqual([0]);
  harness.objects.put("gs://configs/rows.py", "a");
  await harness.submitTableConfig(3, REUSE, "c");
  expect(await harness.finishBatch()).toEqual([1, 2]);
});

test("each split reuses the same split, and a new split is computed", async () => {
  const harness = createTableHarness("files");
  await harness.submitTableConfig(1, { num_samples: undefined, splits: { train: 2 } });
  await harness.finishBatch();
  await harness.submitTableConfig(
    1,
    { ...REUSE, num_samples: undefined, splits: { train: 2, test: 2 } },
    "b",
  );
  expect(harness.getRun("b-train")).toMatchObject({ state: "published", batches: [] });
  expect(await harness.finishBatch()).toEqual([0, 1]);
  expect(harness.getRun("b-test").state).toBe("published");
});

test.each([
  ["gs://datasets/absent", "no dataset is published"],
  ["gs://private/a", "read prefixes"],
  ["gs://datasets/b", "also storage.path"],
])("rejects reuse_from: %s", async (reuse_from, cause) => {
  const harness = createTableHarness("files");
  expect((await harness.submitTableConfig(3, { reuse_from }, "b")).problems).toMatchObject([
    { path: "run.reuse_from", cause: expect.stringContaining(cause) },
  ]);
});

test("a changed config for an immutable dataset is rejected, naming run.reuse_from", async () => {
  const harness = await publishSource();
  expect((await harness.submitTableConfig(4)).problems[0]?.fix).toContain("run.reuse_from");
});

test("a new default image is named as the reason, with the setting that keeps the old one", async () => {
  const harness = await publishSource();
  const { objects, deployment } = harness;
  const uri = getQualifiedImageUri(deployment.images_uri);
  const record = objects.json(uri) as { image: string };
  objects.put(getQualifiedImageUri(deployment.images_uri, record.image), JSON.stringify(record));
  objects.put(uri, JSON.stringify({ ...record, image: record.image.replace(/.{8}$/, "12345678") }));
  await harness.submitTableConfig(3, REUSE, "b");
  expect(harness.getRun("b").reuse).toMatchObject({
    reused_count: 0,
    reason: expect.stringMatching(`the image was ${record.image} .* executor.dataproc.image_uri`),
  });

  harness.writeConfig(3, REUSE, "c");
  const overrides = { executor: { dataproc: { image_uri: record.image } } };
  await harness.sendRequest({ action: "run", config_uri: CONFIG_URI, overrides });
  expect(harness.getRun("c")).toMatchObject({ state: "published", batches: [] });
});

test("a fresh resolution is described by the packages that differ", () => {
  const createCode = (packages: Record<string, string>) => ({
    image: null,
    lock: { sha256: JSON.stringify(packages), inputs_sha256: "", python: "3.14", packages },
  });
  const [stored, current] = [
    createCode({ a: "1", b: "1" }),
    createCode({ a: "2", b: "1", c: "3" }),
  ];
  expect(describeEnvironmentChanges(stored, current)).toEqual([
    "a was 1 and is 2",
    "c was absent and is 3",
  ]);
});
