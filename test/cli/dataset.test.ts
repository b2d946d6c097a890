import { createHash } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { formatWorkId } from "../../shared/schema/values.ts";
import { ALL_IDS, Project } from "./project.ts";

const getReceiptsDirectory = (project: Project) => dirname(dirname(project.listReceipts()[0]!));

it("publishes records in order, with documents byte-identical to the library's", async () => {
  const project = new Project({ run: { run_id: "ünï \u{1F4E1}", num_samples: 23, seed: 5 } });
  await project.expectExit(0, "run", "config.yaml");

  expect(project.readRecords().map(({ id }) => Number(id))).toEqual([...Array(23).keys()]);
  expect(project.readProvenance()).toMatchObject({
    run_id: "ünï \u{1F4E1}",
    seed: "5",
    settings_sha256: expect.stringMatching(/^[0-9a-f]{64}$/),
    code_sha256: expect.stringMatching(/^[0-9a-f]{64}$/),
    worker_version: expect.any(String),
  });
  const comparison = project.callLibrary(
    "republish_dataset",
    project.dataset,
    getReceiptsDirectory(project),
  );
  expect(comparison).toEqual({ compared: 3, different: [] });
  await project.expectExit(0, "verify", "dataset");

  const [corruptPath] = project.listFiles("dataset/objects/data");
  writeFileSync(corruptPath!, readFileSync(corruptPath!).fill(1, 100, 101));
  expect((await project.expectExit(1, "verify", "dataset")).output).toContain(
    corruptPath!.slice(-76),
  );
});

it("publishes more than 10,000 shards", async () => {
  const project = new Project({
    run: { num_samples: 20_003 },
    executor: { name: "local", parallelism: 1 },
  });
  const first = await project.runUntilBlocked(2, 1);
  first.kill();
  await first.exited;

  // Fake shards 1 to 9998 with hard links to shard 0, so only those at the manifest boundary are
  // generated.
  const templateReceipt = JSON.parse(readFileSync(project.listReceipts()[0]!, "utf8"));
  const receipts = getReceiptsDirectory(project);
  for (let index = 1; index < 9999; index++) {
    const work_id = formatWorkId(index);
    const hash = createHash("sha256").update(`${work_id}:${templateReceipt.attempt}`).digest("hex");
    const objects = templateReceipt.objects.map((object: { path: string }) => {
      const path = `${dirname(dirname(object.path))}/${hash.slice(0, 2)}/${hash}.arrayrecord`;
      mkdirSync(dirname(join(project.dataset, path)), { recursive: true });
      linkSync(join(project.dataset, object.path), join(project.dataset, path));
      return { ...object, path };
    });
    mkdirSync(join(receipts, work_id), { recursive: true });
    const receipt = JSON.stringify({ ...templateReceipt, work_id, objects });
    writeFileSync(join(receipts, work_id, `${templateReceipt.attempt}.json`), receipt);
  }
  project.remove("hold-2", "started.log");
  await project.expectExit(0, "run", "config.yaml");

  const generatedIndices = [19_998, 19_999, 20_000, 20_001, 20_002];
  expect(project.listStartedIndices()).toEqual(generatedIndices);
  expect(
    project.callLibrary("read_records", project.dataset, 1, ...generatedIndices),
  ).toMatchObject({
    length: 20_003,
    records: [1, ...generatedIndices].map((index) => ({ id: String(index) })),
  });
  const comparison = project.callLibrary("republish_dataset", project.dataset, receipts);
  expect(comparison).toEqual({ compared: 4, different: [] });
});

it("generates the same records from a seed at any shard size and parallelism", async () => {
  const generateRecordHashes = async (seed: number, shard_size: number, parallelism: number) => {
    const executor = { name: "local", parallelism };
    const project = new Project({ generator: "narrowband", run: { seed, shard_size }, executor });
    await project.expectExit(0, "run", "config.yaml");
    return project.readRecords().map(({ sha256 }) => sha256);
  };
  const [baseline, resharded, reseeded] = await Promise.all([
    generateRecordHashes(1, 7, 1),
    generateRecordHashes(1, 2, 3),
    generateRecordHashes(2, 7, 1),
  ]);
  expect(baseline).toHaveLength(ALL_IDS.length);
  expect(resharded).toEqual(baseline);
  expect(new Set([...baseline, ...reseeded]).size).toBe(2 * ALL_IDS.length);
});

it("runs a Dataproc config with --local, mapping its buckets to directories", async () => {
  const project = new Project();
  await project.expectExit(0, "init", "narrowband-baseline", "config");
  const config = {
    ...parse(project.read("config/config.yaml")),
    executor: {
      name: "dataproc_serverless",
      parallelism: 1,
      dataproc: {
        project: "my-project",
        region: "us-central1",
        staging_uri: "gs://my-staging/rootlast",
        service_account: "worker@my-project.iam.gserviceaccount.com",
      },
    },
    storage: { backend: "signal_dataset", path: "gs://my-output/training-set" },
    run: { run_id: "training-set-v1", num_samples: 1100, shard_size: 1000 },
  };
  project.write("config/config.yaml", stringify(config));
  await project.expectExit(0, "validate", "--config-dir", "./config");
  await project.expectExit(0, "generate", "--config-dir", "./config", "--local");
  const root = project.path("home/buckets/my-output/training-set");
  expect(project.callLibrary("read_records", root, 1099)).toMatchObject({
    length: 1100,
    records: [{}],
  });
});

it("streams a shard, so that memory does not grow with it", async () => {
  const project = new Project({ run: { num_samples: 800, shard_size: 800 }, length: 32_768 });
  await project.expectExit(0, "run", "config.yaml");
  // Between samples 200 and 799 the shard grows by 150 MB, more than the process's RSS.
  const [early, last] = project.callLibrary("read_records", project.dataset, 200, 799).records;
  expect(last.peak / early.peak).toBeLessThan(1.25);
});
