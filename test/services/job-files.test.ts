import { crc32c } from "node:zlib";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { createHarness } from "./harness.ts";

const CONFIG_URI = "gs://configs/etl/config.yaml";
const JOB = {
  pyspark: "./etl.py",
  jars: ["gs://configs/lib/*.jar", "file:///opt/image.jar"],
  files: ["../shared/words.txt#vocabulary.txt"],
};
const OBJECTS = {
  "etl/etl.py": "main 1",
  "lib/a.jar": "a 1",
  "lib/b.jar": "b 1",
  "lib/nested/c.jar": "not matched",
  "shared/words.txt": "words 1",
};
const PINNED_FILES = [
  "etl.py: main 1",
  "a.jar: a 1",
  "b.jar: b 1",
  "file:///opt/image.jar",
  "words.txt#vocabulary.txt: words 1",
];

async function submitJob(sections: object = {}) {
  const harness = createHarness();
  const { objects, model, getLastBatch } = harness;
  for (const [name, text] of Object.entries(OBJECTS)) objects.put(`gs://configs/${name}`, text);
  objects.put(CONFIG_URI, stringify({ job: JOB, run: { run_id: "a" }, ...sections }));
  return {
    ...harness,
    response: await harness.sendRequest({ action: "run", config_uri: CONFIG_URI }),
    resume: (options = {}) => harness.sendRequest({ action: "resume", run_id: "a", ...options }),
    failBatch: async () => {
      model.start(getLastBatch());
      model.end(getLastBatch(), "Job failed with message [ValueError]");
      await harness.runSweep();
    },
    /** The name and current content of each file in the last batch's request. */
    readBatchFiles: () => {
      const { request } = getLastBatch();
      const program = "batch" in request ? request.batch.pysparkBatch! : {};
      return [program.mainPythonFileUri!, ...program.jarFileUris!, ...program.fileUris!].map(
        (uri) =>
          uri.startsWith("gs://")
            ? `${uri.split("/").at(-1)}: ${objects.text(uri.split("#")[0]!)}`
            : uri,
      );
    },
  };
}

it("retries with the submitted files after they are overwritten, deleted or added to", async () => {
  const { objects, model, failBatch, readBatchFiles } = await submitJob({
    retry: { shard_tries: 2 },
  });
  objects.put("gs://configs/etl/etl.py", "main 2");
  objects.all.delete("gs://configs/lib/a.jar");
  objects.put("gs://configs/lib/d.jar", "d 1");
  await failBatch();
  expect(model.batches).toHaveLength(2);
  expect(readBatchFiles()).toEqual(PINNED_FILES);
});

it("rejects a resume with changed files, and pins them again with new_code", async () => {
  const { objects, model, failBatch, resume, readBatchFiles } = await submitJob();
  await failBatch();
  objects.put("gs://configs/etl/etl.py", "main 2");
  objects.put("gs://configs/lib/b.jar", "b 2");
  expect((await resume()).problems).toMatchObject([
    {
      cause: expect.stringMatching(/: \.\/etl\.py, b\.jar$/),
      fix: expect.stringContaining("--new-code"),
    },
  ]);
  expect(model.batches).toHaveLength(1);

  expect((await resume({ new_code: true })).problems).toEqual([]);
  expect(readBatchFiles()).toEqual(PINNED_FILES.with(0, "etl.py: main 2").with(2, "b.jar: b 2"));
});

it.each([8, 2 ** 20])("detects a change that keeps the CRC32C, in %d bytes", async (size) => {
  // Every message that ends with its own CRC32C has the same CRC32C.
  const createContent = (byte: number) => {
    const message = Buffer.alloc(size, byte);
    return Buffer.concat([message, Buffer.from(Uint32Array.of(crc32c(message)).buffer)]);
  };
  expect(crc32c(createContent(1))).toBe(crc32c(createContent(2)));
  const { objects, failBatch, resume } = await submitJob();
  await failBatch();
  objects.put("gs://configs/lib/a.jar", createContent(1));
  expect((await resume({ new_code: true })).problems).toEqual([]);
  await failBatch();
  objects.put("gs://configs/lib/a.jar", createContent(2));
  expect((await resume()).problems).toMatchObject([{ cause: expect.stringMatching(/a\.jar$/) }]);
});

it("resumes after a file is uploaded again unchanged, or deleted", async () => {
  const { objects, model, failBatch, resume, readBatchFiles } = await submitJob();
  await failBatch();
  objects.put("gs://configs/lib/a.jar", "a 1");
  expect((await resume()).problems).toEqual([]);
  await failBatch();
  objects.all.delete("gs://configs/etl/etl.py");
  expect((await resume()).problems).toEqual([]);
  expect(model.batches).toHaveLength(3);
  expect(readBatchFiles()).toEqual(PINNED_FILES);
});

it("gives a job the version 1 plan, and publishes receipts from before and after new_code", async () => {
  const { objects, createWorker, failBatch, resume, getRun, getLastBatch } = await submitJob({
    storage: { path: "gs://datasets/a" },
    run: { run_id: "a", num_samples: 2 },
  });
  async function finishShard(index: number) {
    const { storeShard, storeReceipt } = await createWorker();
    await storeReceipt({ ...(await storeShard(index)), record_count: 0, objects: [] });
    await failBatch();
    return objects.json(getLastBatch().properties["spark.rootlast.plan"]!);
  }
  const plan = await finishShard(0);
  expect(plan.version).toBe(1);
  expect(Object.keys(plan.code).sort()).toEqual([
    "files",
    "hash",
    "image",
    "sources",
    "worker_build",
    "worker_version",
  ]);
  objects.put("gs://configs/etl/etl.py", "main 2");
  await resume({ new_code: true });
  const newPlan = await finishShard(1);

  expect(getRun().state).toBe("published");
  expect(JSON.stringify(objects.json("gs://datasets/a/root.json"))).toMatch(
    new RegExp(`${plan.code.hash}.*${newPlan.code.hash}`),
  );
  expect(newPlan.code.hash).not.toBe(plan.code.hash);
});

it.each([
  ["gs://private/*.jar", /not among the deployment's read prefixes/],
  ["gs://configs*/a.jar", /not a Cloud Storage URI/],
  ["/etc/app.jar", /absolute path/],
  ["../../a.jar", /outside the config's bucket/],
  ["./*.jar", /matches no file/],
  ["./a.jar", /does not exist/],
  ["s3://bucket/a.jar", /is not a path/],
  ["../lib/a.jar#../b.jar", /expected a file name/],
])("rejects the jar %s", async (jar, cause) => {
  const { response, model } = await submitJob({ job: { ...JOB, jars: [jar] } });
  expect(response.problems).toMatchObject([
    { path: "job.jars[0]", cause: expect.stringMatching(cause) },
  ]);
  expect(model.batches).toEqual([]);
});

it("rejects a file that is overwritten between its validation and its copy", async () => {
  const { objects, context, model, sendRequest, clock } = createHarness();
  const uri = "gs://configs/etl.py";
  objects.put(uri, "main 1");
  const statObject = async (target: string) => {
    const info = await context.objects.stat(target);
    if (target === uri) objects.put(uri, "main 2");
    return info;
  };
  const request = { action: "run", config: { job: { pyspark: uri }, run: { run_id: "a" } } };
  const { problems } = await sendRequest(request, ++clock.time, {
    ...context,
    objects: { ...context.objects, stat: statObject },
  });
  expect(problems).toMatchObject([
    { path: "job.pyspark", cause: expect.stringContaining("changed while") },
  ]);
  expect(model.batches).toEqual([]);
});
