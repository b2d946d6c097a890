import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { buildDataprocRequest } from "../../../shared/executors/dataproc/request.ts";
import { getConsoleUrl } from "../../../shared/executors/dataproc/status.ts";
import { createBatchSpec } from "../../servers/batch-spec.ts";
import { checkBatch } from "../../servers/dataproc-rules.ts";

const MAX_EXECUTORS = "spark.dynamicAllocation.maxExecutors";

function buildRequest(overrides?: Parameters<typeof createBatchSpec>[0]) {
  const request = buildDataprocRequest(createBatchSpec(overrides));
  if ("job" in request) throw new Error("Not a serverless batch");
  return request;
}

const getProperties: (...args: Parameters<typeof buildRequest>) => Record<string, string> = (
  overrides,
) => buildRequest(overrides).batch.runtimeConfig?.properties ?? {};

it("always sets runtime, TTL, identity and maxExecutors, and omits empty fields", () => {
  expect(buildRequest().batch).toEqual({
    pysparkBatch: { mainPythonFileUri: "gs://code/main.py" },
    labels: { "rootlast-run": "set-0123456789" },
    runtimeConfig: { version: "2.3", properties: { [MAX_EXECUTORS]: "20" } },
    environmentConfig: {
      executionConfig: {
        serviceAccount: "worker@my-project.iam.gserviceaccount.com",
        authenticationConfig: { userWorkloadAuthenticationType: "SERVICE_ACCOUNT" },
        ttl: "14400s",
      },
    },
  });
});

describe("the cap on executors", () => {
  it.each([
    [1, {}, "2"],
    [13, {}, "4"],
    [1_000_000, {}, "20"],
    [64, { "spark.executor.cores": "16" }, "4"],
    [10, { "spark.task.cpus": "4" }, "10"],
    [1000, { [MAX_EXECUTORS]: "5" }, "5"],
    [1000, { [MAX_EXECUTORS]: "500" }, "20"],
  ])("for %i work IDs with %o is %s", (workCount, properties, cap) => {
    expect(getProperties({ workCount, executor: { properties } })[MAX_EXECUTORS]).toBe(cap);
  });

  it.each([
    MAX_EXECUTORS,
    "spark.executor.instances",
    "spark.dynamicAllocation.minExecutors",
    "spark.dynamicAllocation.initialExecutors",
  ])("cannot be raised through %s, in any notation", (name) => {
    const variants = [
      { properties: { [name]: "900" } },
      { properties: { [`spark:${name}`]: "+900" } },
      { secret_properties: { [name]: "projects/p/secrets/s/versions/1" } },
    ];
    for (const executor of variants) {
      const sentProperties = Object.entries(getProperties({ executor })).filter(([key]) =>
        key.endsWith(name),
      );
      expect(sentProperties).toEqual([[name, "20"]]);
    }
  });
});

describe("labels", () => {
  it("are normalized, and stay distinct", () => {
    const labels = { "Cost Centre": "R&D", cost_centre: "é", "7": "x", "rootlast-run": "mine" };
    expect(buildRequest({ labels }).batch.labels).toEqual({
      "rootlast-run": "set-0123456789",
      "x-7": "x",
      "cost-centre": "r-d",
      "cost-centre-1": "e",
      "x-rootlast-run": "mine",
    });
  });

  it("are valid for any input", async () => {
    const text = fc.oneof(fc.string({ maxLength: 90, size: "max" }), fc.string({ unit: "binary" }));
    await fc.assert(
      fc.property(fc.dictionary(text, text, { maxKeys: 40, size: "max" }), (labels) => {
        const request = buildRequest({ labels });
        checkBatch(request);
        const count = Math.min(32, Object.keys(labels).length + 1);
        expect(Object.keys(request.batch.labels ?? {})).toHaveLength(count);
      }),
      { seed: 1, numRuns: 100 },
    );
  });
});

it("sets spark.rootlast.plan for a job with work IDs, overriding the user's property", () => {
  const executor = { properties: { "spark.rootlast.plan": "gs://elsewhere/plan.json" } };
  expect(getProperties({ workCount: 4, executor })["spark.rootlast.plan"]).toBe(
    "gs://staging/plan.json",
  );
});

it("shows a secret by its name, and has Spark redact its value", () => {
  const secret_properties = { "spark.executorEnv.HEADERS": "projects/p/secrets/s/versions/1" };
  expect(getProperties({ executor: { secret_properties } })).toMatchObject({
    "spark.executorEnv.HEADERS": "<secret projects/p/secrets/s/versions/1>",
    "spark.redaction.regex": expect.stringMatching(/\|spark\.executorEnv\.HEADERS$/),
  });
});

it("omits the staging bucket on runtime 3.0", () => {
  const getStagingBucket = (runtime_version: string) =>
    buildRequest({ executor: { runtime_version, staging_bucket: "bucket" } }).batch
      .environmentConfig.executionConfig.stagingBucket;
  expect([getStagingBucket("2.3"), getStagingBucket("3.0")]).toEqual(["bucket", undefined]);
});

it("gives a SQL job its arguments as variables", () => {
  const program = { kind: "sql" as const, main: "gs://code/q.sql", args: ["filter=a=1", "day="] };
  const variables = { filter: "a=1", day: "" };
  expect(buildRequest({ program }).batch.sparkSqlBatch).toEqual({
    queryFileUri: "gs://code/q.sql",
    queryVariables: variables,
  });
  expect(
    buildDataprocRequest(createBatchSpec({ program, executor: { name: "dataproc_cluster" } })),
  ).toMatchObject({ job: { sparkSqlJob: { scriptVariables: variables } } });
});

it("starts a jar by its manifest", () => {
  expect(
    buildRequest({ program: { kind: "main_jar", main: "gs://code/app.jar" } }).batch.sparkBatch,
  ).toEqual({ mainJarFileUri: "gs://code/app.jar" });
});

it("links to the console", () => {
  const ref = { id: "b-1", project: "p", region: "us-east1" };
  expect(getConsoleUrl({ ...ref, executor: "dataproc_serverless" })).toBe(
    "https://console.cloud.google.com/dataproc/batches/us-east1/b-1/monitoring?project=p",
  );
  expect(getConsoleUrl({ ...ref, executor: "dataproc_cluster" })).toBe(
    "https://console.cloud.google.com/dataproc/jobs/b-1?region=us-east1&project=p",
  );
});
