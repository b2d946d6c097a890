import { expect, it } from "vitest";
import { readManifest } from "../../../shared/tasks/transform/manifest.ts";
import { readPlan } from "../../cloud/fake-worker.ts";
import { createHarness } from "../../services/harness.ts";

const CONFIG_URI = "gs://configs/a.json";

function createTransformHarness(paths = ["in/a.csv", "in/b.csv"]) {
  const harness = createHarness();
  const { objects } = harness;
  for (const path of paths) objects.put(`gs://datasets/${path}`, path);
  objects.put("gs://configs/clean.py", "pass");

  function submitTransform(transform: object = {}, sections: object = {}) {
    const config = {
      transform: { input: "gs://datasets/in", function: "./clean.py:transform", ...transform },
      storage: { path: "gs://datasets/out", backend: "signal_dataset" },
      run: { run_id: "a" },
      ...sections,
    };
    objects.put(CONFIG_URI, JSON.stringify(config));
    return harness.sendRequest({ action: "run", config_uri: CONFIG_URI });
  }

  async function listPlannedPaths() {
    const { task, scratch_uri } = await readPlan(harness.getLastBatch(), objects.port);
    if (task.route !== "transform") throw new Error(`The plan's route is ${task.route}.`);
    const shards = await readManifest(task.inputs.manifest_sha256, {
      readInputDocument: async (sha256) =>
        (await objects.port.read(`${scratch_uri}/inputs/${sha256}.json`))?.bytes,
    });
    return shards?.flat().map(({ path }) => path);
  }
  return { ...harness, submitTransform, listPlannedPaths };
}

const TREE = ["a.csv", "b.jsonl.gz", "x/a.csv", "x/[1].csv", "_SUCCESS", ".a.csv", "_tmp/c.csv"];

it.each([
  ["in", ["a.csv", "b.jsonl.gz", "x/[1].csv", "x/a.csv"]],
  ["in/*.csv", ["a.csv"]],
  ["in/**/a.csv", ["a.csv", "x/a.csv"]],
  ["i*/{a,b}.*", ["in/a.csv", "in/b.jsonl.gz"]],
  ["in/x/[1].csv", ["[1].csv"]],
  ["in/a.csv in/*.csv", ["a.csv"]],
  ["in/x/a.csv in/a.csv", ["x/a.csv", "a.csv"]],
])("lists %s", async (patterns, expected) => {
  const harness = createTransformHarness(TREE.map((path) => `in/${path}`));
  const input = patterns.split(" ").map((pattern) => `gs://datasets/${pattern}`);
  expect((await harness.submitTransform({ input })).problems).toEqual([]);
  expect(await harness.listPlannedPaths()).toEqual(expected);
});

it.each([
  [{ input: "gs://datasets/in/*.parquet" }, "transform.input", "matches no file"],
  [{ input: ["gs://datasets/in/a.csv", "gs://datasets/no"] }, "transform.input[1]", "not exist"],
  [{ input: "gs://private/*.csv" }, "transform.input", "not among the deployment's read prefixes"],
  [{ input: "/data/a.csv" }, "transform.input", "Dataproc cannot read"],
  [{ input: "gs://datasets" }, "transform.input", "overlaps storage.path"],
  [{ input: "gs://datasets/*/*.csv" }, "transform.input", "overlaps storage.path"],
  [{ input: "gs://datasets/out/data" }, "transform.input", "overlaps storage.path"],
  [{ input: "gs://datasets/notes" }, "transform.input", "notes/README.md, whose extension"],
  [{ input: "gs://datasets/delta" }, "transform.input", "_delta_log"],
  [{ input: "gs://datasets/running" }, "transform.input", "has not published"],
  [{ input: [] }, "transform.input", "empty"],
  [{ function: undefined }, "transform.function", "missing"],
  [{ columns: ["a", "a"] }, "transform.columns", "twice"],
  [{ colums: ["a"] }, "transform.colums", ""],
])("rejects %j", async (transform, path, cause) => {
  const harness = createTransformHarness([
    "in/a.csv",
    "notes/README.md",
    "delta/_delta_log/00000000000000000007.json",
    "running/_rootlast/claim.json",
  ]);
  const { problems } = await harness.submitTransform(transform);
  expect(problems).toMatchObject([{ path, cause: expect.stringContaining(cause) }]);
  expect(harness.model.batches).toEqual([]);
});

it("keeps the pinned files through a retry and a resume, and rejects a new submission", async () => {
  const harness = createTransformHarness();
  const { objects, model } = harness;
  await harness.submitTransform();
  objects.put("gs://datasets/in/0.csv", "new");
  await harness.finishBatch([0]);
  expect(model.batches).toHaveLength(2);
  await harness.sendRequest({ action: "cancel", run_id: "a" });
  model.end(harness.getLastBatch());
  await harness.runSweep();
  expect((await harness.sendRequest({ action: "resume", run_id: "a" })).problems).toEqual([]);
  expect(model.batches).toHaveLength(3);
  expect(await harness.listPlannedPaths()).toEqual(["a.csv", "b.csv"]);
  expect(await harness.listPlannedWork()).toEqual([1]);
  await harness.finishBatch();
  expect(harness.getRun().state).toBe("published");

  objects.put("gs://datasets/in/a.csv", "changed");
  objects.all.delete("gs://datasets/in/b.csv");
  const [problem] = (await harness.submitTransform()).problems;
  expect(problem?.cause).toMatch(/0.csv is new, \S+a.csv has changed, \S+b.csv was removed/);
  expect(problem?.fix).toContain("run.reuse_from");

  harness.deleteRunDocuments();
  expect((await harness.submitTransform()).problems).toMatchObject([
    { path: "transform.input", fix: expect.stringContaining("run.reuse_from") },
  ]);
});

it("accepts the same content under a new generation, also for a stopped run", async () => {
  const harness = createTransformHarness();
  await harness.submitTransform();
  await harness.sendRequest({ action: "cancel", run_id: "a" });
  harness.model.end(harness.getLastBatch());
  await harness.runSweep();
  harness.objects.put("gs://datasets/in/a.csv", "in/a.csv");
  expect((await harness.submitTransform()).problems).toEqual([]);
  harness.objects.put("gs://datasets/in/c.csv", "new");
  await harness.sendRequest({ action: "resume", run_id: "a" });
  expect(harness.model.batches).toHaveLength(2);
  expect(await harness.listPlannedPaths()).toEqual(["a.csv", "b.csv"]);
});

it("passes `transform` to the generator of a config that has run.num_samples", async () => {
  const harness = createTransformHarness();
  await harness.submitTransform(
    {},
    { generator: "./clean.py:f", run: { run_id: "a", num_samples: 1 } },
  );
  expect(harness.getRun().spec.task).toMatchObject({
    generator: { settings: expect.stringContaining('"transform"') },
  });
});
