import { describe, expect, test } from "vitest";
import { createDirectEnvironment, createLocalEnvironment } from "../../shared/app/environments.ts";
import { registry } from "../../shared/app/registry.ts";
import { listAllCodeFiles } from "../../shared/config/code/files.ts";
import { parseConfig } from "../../shared/config/parse.ts";
import { selectExecutor } from "../../shared/config/resolve.ts";
import { getRunKey } from "../../shared/domain/run/settings.ts";
import { DEPLOYMENT, IMAGE } from "../cloud/deployment.ts";
import {
  expectValid,
  ANNOTATE,
  createContextIn,
  buildDataprocConfig,
  createDeployment,
  GENERATE,
  JOB,
  listProblems,
  putDataset,
  SECRET,
  createSource,
} from "./fixtures.ts";

const LOCAL = createLocalEnvironment("/home");
const DIRECT = createDirectEnvironment("/home");
const ON_DISK = { uri: "/project/config.yaml" };
const AS_LOCAL = { ...ON_DISK, overrides: '{"executor":{"name":"local"}}' };
const USER_PROJECT = {
  project: "my-project",
  region: "europe-west1",
  staging_uri: "gs://my-staging/x/",
  service_account: "worker@my-project.iam.gserviceaccount.com",
};

function createContextWithDataset(recordCount = 100) {
  const memory = createDeployment();
  putDataset(memory, "gs://datasets/old", recordCount);
  return memory.context;
}

describe("without a deployment", () => {
  test("a Dataproc config runs locally with a directory in place of its bucket", async () => {
    const source = createSource(
      buildDataprocConfig({ ...USER_PROJECT, labels: { team: "a" } }),
      AS_LOCAL,
    );
    expect((await expectValid(source, createContextIn(LOCAL))).spec).toMatchObject({
      executor: { name: "local" },
      staging_uri: "/home/staging",
      output: { uri: "/home/buckets/datasets/new" },
      labels: { team: "a" },
    });
  });

  test("a local environment rejects a Dataproc run, and an output in its staging area", async () => {
    expect(
      await listProblems(
        createSource(buildDataprocConfig(USER_PROJECT), ON_DISK),
        createContextIn(LOCAL),
      ),
    ).toContainEqual(expect.objectContaining({ path: "executor.name" }));
    const inStaging = { ...GENERATE, storage: { path: "../home/staging/x" } };
    expect(
      await listProblems(createSource(inStaging, ON_DISK), createContextIn(LOCAL)),
    ).toMatchObject([{ path: "storage.path" }]);
  });

  test("a run on Dataproc must name its image", async () => {
    expect(
      await listProblems(
        createSource(buildDataprocConfig(USER_PROJECT), ON_DISK),
        createContextIn(DIRECT),
      ),
    ).toMatchObject([{ path: "executor.dataproc.image_uri", cause: "is missing" }]);
    const named = createSource(buildDataprocConfig({ ...USER_PROJECT, image_uri: IMAGE }), ON_DISK);
    expect((await expectValid(named, createContextIn(DIRECT))).spec).toMatchObject({
      staging_uri: "gs://my-staging/x",
      executor: { subnet: null, max_executors: 20, ttl_s: 14_400 },
    });
  });

  test.each(Object.entries({ local: LOCAL, direct: DIRECT }))(
    "offline in a %s environment, the skipped checks are listed",
    async (_, environment) => {
      const context = createContextIn(environment);
      const expectLocalUri = async (uri: string) => void expect(uri).not.toMatch(/^gs:/);
      const objects = { ...context.objects, read: expectLocalUri, stat: expectLocalUri };
      const source = createSource(
        buildDataprocConfig({ extra_packages: ["dist/unbuilt.whl"] }),
        ON_DISK,
      );

      const { skippedChecks, code } = await expectValid(source, { ...context, objects }, true);

      expect(code.image).toMatch(/\.invalid\/.*@sha256:0+$/);
      for (const subject of [
        /project/,
        /policy/,
        /default image/,
        /unbuilt.whl/,
        /datasets\/new/,
      ]) {
        expect(skippedChecks).toContainEqual(expect.stringMatching(subject));
      }
    },
  );
});

test("{date} is the request's UTC date", async () => {
  const config = {
    job: { ...JOB.job, args: ["--day={date}"] },
    storage: { path: "gs://datasets/{date}" },
    run: { run_id: "day-{date}", seed: "{date}", num_samples: 4 },
  };
  expect((await expectValid(createSource(config))).spec).toMatchObject({
    run_id: "day-20270102",
    output: { format: "files", uri: "gs://datasets/20270102", shard_size: 1 },
    task: { seed: "20270102", program: { args: ["--day=20270102"] } },
  });
});

test.each([
  ["3.0", "2026-06-01", []],
  ["3.0", "2027-01-02", ["Support for runtime 3.0 ends on 2027-01-31."]],
  ["3.0", "2027-02-01", [expect.stringMatching(/ended on 2027-01-31/)]],
  ["4.0", "2027-01-02", [expect.stringMatching(/does not know runtime 4.0/)]],
])("runtime %s on %s", async (runtime_version, day, warnings) => {
  const source = createSource(buildDataprocConfig({ runtime_version }, JOB), {
    requested_at: `${day}T00:00:00.000Z`,
  });
  expect((await expectValid(source)).warnings).toEqual(warnings);
});

test("a jar named for another Scala gets a warning", async () => {
  const config = { ...JOB, job: { main_class: "a.B", jars: ["file:///flare_2.12-1.0.jar"] } };
  expect((await expectValid(createSource(config))).warnings).toEqual([
    expect.stringMatching(/Scala 2.12.*2.13/),
  ]);
});

describe("annotation", () => {
  test("a follow-up is a separate config, with its parent's executor and date", async () => {
    const memory = createDeployment();
    const parent = {
      ...buildDataprocConfig({ max_executors: 50, ttl: "2h" }),
      storage: { path: "gs://datasets/{date}" },
      annotation: {
        name: "captions",
        inference: { model: "m", api_key_secret: SECRET },
        dataproc: { image_digest: IMAGE, max_executors: 2 },
      },
    };
    const { followUps, spec } = await expectValid(createSource(parent), memory.context);
    expect(spec.executor).toMatchObject({ max_executors: 50 });
    expect(followUps).toMatchObject([{ run_id: "new-captions" }]);

    putDataset(memory, "gs://datasets/20270102", 100);
    expect(await expectValid(followUps[0]!.source, memory.context)).toMatchObject({
      followUps: [],
      imageIsDefault: false,
      spec: {
        run_id: "new-captions",
        executor: { max_executors: 2, ttl_s: 7200, service_account: DEPLOYMENT.service_account },
        output: { format: "annotation_set", uri: "gs://datasets/20270102", num_samples: 100 },
        task: { snapshot_id: "s1", inference: { api_key_secret: `${SECRET}/versions/latest` } },
      },
    });
  });

  test("a follow-up of a `files` dataset is rejected", async () => {
    const storage = { ...GENERATE.storage, backend: "files" };
    const config = { ...GENERATE, generator: "untyped", storage, annotation: { name: "a" } };
    expect(await listProblems(createSource(config))).toMatchObject([
      {
        path: "annotation",
        cause: "requires a Signal Dataset, but this config generates a `files` dataset",
        fix: "Use `storage.backend: signal_dataset`, or remove the block.",
      },
    ]);
  });

  test("the default shard size grows to stay within the limit on shards", async () => {
    const { spec } = await expectValid(
      createSource(ANNOTATE),
      createContextWithDataset(300_000_001),
    );
    expect(spec).toMatchObject({ run_id: "old-captions", output: { shard_size: 2001 } });
  });

  test("too many failed rows stop publication", async () => {
    const { task, output } = (await expectValid(createSource(ANNOTATE), createContextWithDataset()))
      .spec;
    const checkPublishable = (failed_rows: number) =>
      registry.getTask({ task }).checkPublishable!(task, output!, { failed_rows });
    expect(checkPublishable(10)).toBeUndefined();
    expect(checkPublishable(11)?.reason).toMatch(/11 of 100 rows/);
  });
});

describe("a run's key", () => {
  const computeKey = async (config: object) =>
    getRunKey((await expectValid(createSource(config), createContextWithDataset())).spec, registry);
  const buildInferenceConfig = (inference: object, rest = {}) => ({
    annotation: { ...ANNOTATE.annotation, ...rest, inference },
  });

  test.each([
    [GENERATE, buildDataprocConfig({ max_executors: 3, labels: { a: "b" } })],
    [GENERATE, { ...GENERATE, retry: { shard_tries: 9 }, annotation: { name: "later" } }],
    [GENERATE, { ...GENERATE, generator: "narrowband", run: { ...GENERATE.run, seed: 0 } }],
    [
      buildInferenceConfig({ model: "m" }),
      buildInferenceConfig(
        { model: "m", concurrency: 1, timeout: "5s", api_key_secret: SECRET },
        { max_failed_fraction: 1 },
      ),
    ],
  ])("ignores execution options: %#", async (a, b) => {
    expect(await computeKey(b)).toBe(await computeKey(a));
  });

  test.each([
    [GENERATE, { ...GENERATE, scene: { samples: 64 } }],
    [GENERATE, { ...GENERATE, storage: { path: "gs://datasets/other" } }],
    [
      { ...GENERATE, generator: "untyped" },
      { ...GENERATE, generator: "untyped", storage: { ...GENERATE.storage, backend: "files" } },
    ],
    ...["seed", "num_samples", "shard_size"].map((key) => [
      GENERATE,
      { ...GENERATE, run: { ...GENERATE.run, [key]: 7 } },
    ]),
    [JOB, { ...JOB, job: { ...JOB.job, args: ["x"] } }],
    [buildInferenceConfig({ model: "m" }), buildInferenceConfig({ model: "n" })],
  ])("changes with the settings that define the data: %#", async (a, b) => {
    expect(await computeKey(b!)).not.toBe(await computeKey(a!));
  });
});

test("the executor and the code files are determined by the text alone", () => {
  function parseTestConfig(config: object) {
    const parsed = parseConfig(createSource(config, ON_DISK), registry);
    if ("problems" in parsed) throw new Error(JSON.stringify(parsed.problems));
    return parsed;
  }
  const config = {
    ...GENERATE,
    generator: "../g.py:make",
    requirements: "libs.txt",
    annotation: { name: "a", template: "a.py:f" },
  };
  expect(listAllCodeFiles(parseTestConfig(config)).map(({ role, uri }) => [role, uri])).toEqual([
    ["module", "/g.py"],
    ["requirements", "/project/libs.txt"],
    ["module", "/project/a.py"],
  ]);
  const configs = [config, JOB, { ...GENERATE, executor: { dataproc: { cluster: "c" } } }];
  expect(configs.map((item) => selectExecutor(parseTestConfig(item), registry, true))).toEqual(
    ["local", "local_spark", "dataproc_cluster"].map((name) => registry.getExecutor(name)),
  );
});
