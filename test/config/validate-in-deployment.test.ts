import { describe, expect, test } from "vitest";
import { createLocalEnvironment } from "../../shared/app/environments.ts";
import { registry } from "../../shared/app/registry.ts";
import { readConfigSource } from "../../shared/services/submit/config-source.ts";
import { validateConfig } from "../../shared/services/submit/validate-config.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { DEPLOYMENT, IMAGE } from "../cloud/deployment.ts";
import {
  expectValid,
  createContextIn,
  buildDataprocConfig,
  createDeployment,
  GENERATE,
  JOB,
  listProblems,
  SECRET,
  createSource,
  buildWheel,
} from "./fixtures.ts";

const LOCAL = createLocalEnvironment("/home");
const ON_DISK = { uri: "/project/config.yaml" };
const AS_LOCAL = { ...ON_DISK, overrides: '{"executor":{"name":"local"}}' };

describe("in a deployment", () => {
  test("the defaults are the deployment's, limited by its policy", async () => {
    const { context } = createDeployment({}, { max_executors: 5, max_ttl_s: 1800 });
    expect(await expectValid(createSource(GENERATE), context)).toMatchObject({
      spec: {
        staging_uri: DEPLOYMENT.staging_uri,
        executor: {
          name: "dataproc_serverless",
          project: DEPLOYMENT.project,
          subnet: DEPLOYMENT.subnet,
          runtime_version: "2.3",
          max_executors: 5,
          ttl_s: 1800,
        },
      },
      code: { image: IMAGE, worker_build: "build", sources: {} },
      imageIsDefault: true,
      warnings: [],
      skippedChecks: [],
    });
  });

  test("max_executors 1 is raised to 2, with a warning", async () => {
    const { spec, warnings } = await expectValid(
      createSource(buildDataprocConfig({ max_executors: 1 })),
    );
    expect(spec.executor).toMatchObject({ max_executors: 2 });
    expect(warnings).toEqual([expect.stringMatching(/raised to 2/)]);
  });

  test("a string that pydantic would coerce passes the plugin's schema", async () => {
    const channel = { snr_db: ["-5", ...Array(600).fill("1e1")], drifts: "yes" };
    const config = { ...GENERATE, channel, scene: { samples: "64", site: "12" } };
    expect(await listProblems(createSource(config))).toEqual([]);
  });

  test("policy treats a property's URI as a read, and does not check a job's arguments", async () => {
    const job = { ...JOB.job, args: ["--from", "gs://public-data/x"] };
    const properties = { "spark.app.input.path": "gs://configs/in/*.csv" };
    expect(
      await listProblems(createSource(buildDataprocConfig({ properties }, { ...JOB, job }))),
    ).toEqual([]);
  });

  test("projections of a built-in world give the same task in a qualified image as locally", async () => {
    const scene = { world: "sionna://builtin/munich" };
    const config = { ...GENERATE, generator: "untyped", scene, projections: ["iq"] };
    const remote = buildDataprocConfig({ observation_contract_version: 1 }, config);
    const { spec, skippedChecks } = await expectValid(createSource(remote));
    expect(skippedChecks).toEqual([]);
    expect(spec.task).toEqual(
      (await expectValid(createSource(remote, AS_LOCAL), createContextIn(LOCAL))).spec.task,
    );
  });

  test.each([
    [{}, 4],
    [{ "spark.executor.cores": 16 }, 16],
    [{ "spark:spark.executor.cores": 16 }, 16],
  ])(
    "the maximum cost with properties %j counts %d cores per executor",
    async (properties, cores) => {
      const config = {
        ...buildDataprocConfig({ properties, max_executors: 2, ttl: "1h" }),
        retry: { max_batches: 1 },
      };
      const { spec } = await expectValid(createSource(config));
      // Each core is one DCU with 100 GB of disk. The driver has 4 cores.
      const expectedUsd = (4 + 2 * cores) * (0.06 + (100 * 0.04) / 730);
      const executor = registry.getExecutor(spec.executor.name);
      expect(executor.estimateMaxCost(spec, DEPLOYMENT.prices)).toBeCloseTo(expectedUsd, 6);
    },
  );

  test.each(["1.0", "1.1", "2.0", "2.1"])("runtime %s is unsupported", async (runtime_version) => {
    expect(
      await listProblems(createSource(buildDataprocConfig({ runtime_version }))),
    ).toMatchObject([
      {
        path: "executor.dataproc.runtime_version",
        cause: `runtime ${runtime_version} is unsupported`,
        fix: "Use one of: 1.2, 2.2, 2.3, 3.0.",
      },
    ]);
  });

  test.each([
    "spark.executor.instances",
    "spark.dynamicAllocation.minExecutors",
    "spark.dynamicAllocation.initialExecutors",
    "spark:spark.dynamicAllocation.maxExecutors",
  ])("%s below 2 is rejected on Serverless, and accepted on a cluster", async (name) => {
    const listServerlessProblems = (count: number) =>
      listProblems(createSource(buildDataprocConfig({ properties: { [name]: count } }, JOB)));
    expect(await listServerlessProblems(1)).toMatchObject([
      {
        path: `executor.dataproc.properties.${name}`,
        cause: "is 1, but Dataproc Serverless requires at least 2 executors",
      },
    ]);
    expect(await listServerlessProblems(2)).toEqual([]);
    const clusterConfig = buildDataprocConfig(
      { cluster: "allowed", properties: { [name]: 1 } },
      JOB,
      "dataproc_cluster",
    );
    expect(await listProblems(createSource(clusterConfig))).toEqual([]);
  });

  test("packages are staged as zips, in order, and the driver validates their settings", async () => {
    const memory = createDeployment();
    const optional =
      'Requires-Dist: torch; extra == "gpu"\nRequires-Dist: pywin32; sys_platform == "win32"\n';
    memory.objects.put(
      "gs://configs/dist/b.whl",
      buildWheel({ "tones-1.dist-info/METADATA": optional }),
    );
    memory.objects.put("gs://configs/team/a.zip", buildWheel());
    const validateWithPackages = (extra_packages: string[]) =>
      expectValid(
        createSource(buildDataprocConfig({ extra_packages }, { ...GENERATE, generator: "tones" })),
        memory.context,
      );

    const { code, skippedChecks } = await validateWithPackages(["../dist/b.whl", "./a.zip"]);
    expect(code.files.map(({ name }) => name)).toEqual(["b.zip", "a.zip"]);
    expect(skippedChecks).toEqual([expect.stringMatching(/driver checks .* generator tones/)]);
    expect((await validateWithPackages(["a.zip", "../dist/b.whl"])).code.hash).not.toBe(code.hash);
  });

  test("an unqualified digest runs where policy permits it", async () => {
    const image_uri = IMAGE.replace(/.$/, "0");
    const { context } = createDeployment({}, { allow_unqualified_images: true });
    const { code, skippedChecks } = await expectValid(
      createSource(buildDataprocConfig({ image_uri })),
      context,
    );
    expect(code).toMatchObject({ image: image_uri, worker_build: null });
    expect(skippedChecks).toHaveLength(1);
  });

  test("a batch with secrets is deleted, and a job may use a tag", async () => {
    const image_uri = IMAGE.replace(/@.*/, ":latest");
    const { spec, code } = await expectValid(
      createSource(buildDataprocConfig({ image_uri, secret_properties: { a: SECRET } }, JOB)),
    );
    expect(spec).toMatchObject({
      output: null,
      retry: { shard_tries: 1 },
      executor: { delete_batch: true, secret_properties: { a: `${SECRET}/versions/latest` } },
    });
    expect(code.image).toBe(image_uri);
  });

  test.each([
    "gs://private/config.yaml",
    "gs://configs-2/config.yaml",
    "gs://configs/../private/config.yaml",
    "/srv/config.yaml",
  ])("the config at %s is not read", async (uri) => {
    const { objects, context } = createDeployment();
    objects.put(uri, "run: {}");
    expect(
      await readConfigSource(uri, { overrides: null, requestedAt: "" }, context),
    ).toHaveProperty("problems");
  });

  test("a PermanentError becomes a problem, and any other error is thrown", async () => {
    const { context } = createDeployment();
    const createFailingContext = (error: Error) => ({
      ...context,
      objects: { ...context.objects, read: () => Promise.reject(error) },
    });
    expect(
      await listProblems(
        createSource(GENERATE),
        createFailingContext(new PermanentError("denied", "Grant it.")),
      ),
    ).toMatchObject([{ cause: "denied", fix: "Grant it." }]);
    await expect(
      validateConfig(createSource(GENERATE), createFailingContext(new Error("503"))),
    ).rejects.toThrow("503");
  });
});
