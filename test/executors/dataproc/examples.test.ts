// Each example corresponds to a gcloud command or an Airflow task, and must send the same request.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { createDirectEnvironment } from "../../../shared/app/environments.ts";
import { prepareFirstBatch } from "../../../shared/domain/run/batch-plan.ts";
import { buildDataprocRequest } from "../../../shared/executors/dataproc/request.ts";
import { validateConfig } from "../../../shared/services/submit/validate-config.ts";
import { DEPLOYMENT } from "../../cloud/deployment.ts";
import { checkBatch, checkJob } from "../../servers/dataproc-rules.ts";
import { createMemoryDeployment } from "../../simulation/memory-ports.ts";

const MAX_EXECUTORS_PROPERTY = { "spark.dynamicAllocation.maxExecutors": "20" };
const EXECUTION_CONFIG = {
  serviceAccount: "worker@my-project.iam.gserviceaccount.com",
  authenticationConfig: { userWorkloadAuthenticationType: "SERVICE_ACCOUNT" },
  ttl: "14400s",
};
const labels = expect.objectContaining({ "rootlast-run": expect.any(String) });

async function buildRequest(name: string) {
  const uri = join(import.meta.dirname, "../../../examples/jobs", name);
  const text = readFileSync(uri, "utf8");
  const source = { text, uri, overrides: null, requested_at: "2027-01-02T00:00:00.000Z" };
  const context = {
    ...createMemoryDeployment().context,
    environment: createDirectEnvironment("/home"),
  };
  const validated = await validateConfig(source, context, { offline: true });
  if ("problems" in validated) throw new Error(JSON.stringify(validated.problems));
  const request = buildDataprocRequest(prepareFirstBatch(validated.spec, validated.code, context));
  if ("job" in request) checkJob(request);
  else checkBatch(request);
  return request;
}

async function buildBatch(name: string) {
  const request = await buildRequest(name);
  expect(request).toHaveProperty("parent", "projects/my-project/locations/us-central1");
  return "batch" in request && request.batch;
}

it("batches submit spark --version 2.3 --container-image --class --jars --properties", async () => {
  const buildJavaOptions = (service: string) =>
    "-javaagent:/opt/flare/opentelemetry-javaagent.jar " +
    `-Dotel.javaagent.extensions=/opt/flare/flare-spark.jar -Dotel.service.name=my-app-${service}`;
  const headers = "<secret projects/my-project/secrets/otlp-headers/versions/latest>";
  expect(await buildBatch("jvm-opentelemetry.yaml")).toEqual({
    labels,
    sparkBatch: { mainClass: "com.example.Main", jarFileUris: ["gs://my-bucket/app.jar"] },
    runtimeConfig: {
      version: "2.3",
      containerImage: "us-central1-docker.pkg.dev/my-project/spark/flare:1.0",
      properties: {
        "spark.plugins": "io.flare.spark.plugin.FlareSparkPlugin",
        "spark.driver.extraJavaOptions": buildJavaOptions("driver"),
        "spark.executor.extraJavaOptions": buildJavaOptions("executor"),
        "spark.dataproc.driverEnv.OTEL_EXPORTER_OTLP_HEADERS": headers,
        "spark.executorEnv.OTEL_EXPORTER_OTLP_HEADERS": headers,
        "spark.redaction.regex": expect.stringContaining("OTEL_EXPORTER_OTLP_HEADERS"),
        "spark.rootlast.hidden": expect.stringContaining("OTEL_EXPORTER_OTLP_HEADERS"),
        ...MAX_EXECUTORS_PROPERTY,
      },
    },
    environmentConfig: { executionConfig: EXECUTION_CONFIG },
  });
});

it("DataprocCreateBatchOperator with a runtime, key, subnet, metastore and history server", async () => {
  const [regionPath, locationPath] = ["regions", "locations"].map(
    (kind) => `projects/my-project/${kind}/us-central1`,
  );
  expect(await buildBatch("pinned-runtime.yaml")).toEqual({
    labels,
    pysparkBatch: { mainPythonFileUri: "gs://my-bucket/my-script.py", args: ["arg1", "arg2"] },
    runtimeConfig: { version: "2.2", properties: MAX_EXECUTORS_PROPERTY },
    environmentConfig: {
      executionConfig: {
        ...EXECUTION_CONFIG,
        subnetworkUri: `${regionPath}/subnetworks/my-subnet`,
        kmsKey: `${locationPath}/keyRings/my-ring/cryptoKeys/my-key`,
      },
      peripheralsConfig: {
        metastoreService: `${locationPath}/services/my-metastore`,
        sparkHistoryServerConfig: { dataprocCluster: `${regionPath}/clusters/my-history-server` },
      },
    },
  });
});

const CATALOG_JOB = {
  mainPythonFileUri: "gs://my-bucket/my-job.py",
  jarFileUris: ["gs://my-bucket/apilytics.jar"],
};

const buildCatalogProperties = (config: string) => ({
  "spark.sql.catalog.api": "com.apilytics.spark.RESTCatalog",
  "spark.sql.catalog.api.config": config,
  ...MAX_EXECUTORS_PROPERTY,
});

it("batches submit pyspark --version 3.0 --subnet --jars --files, as a service account", async () => {
  const fileUris = ["gs://my-bucket/api.conf", "gs://my-bucket/api-spec.yaml"];
  expect(await buildBatch("catalog.yaml")).toEqual({
    labels,
    pysparkBatch: { ...CATALOG_JOB, fileUris },
    runtimeConfig: { version: "3.0", properties: buildCatalogProperties("api.conf") },
    environmentConfig: { executionConfig: { ...EXECUTION_CONFIG, subnetworkUri: "my-subnet" } },
  });
});

it("jobs submit pyspark --cluster --jars --properties", async () => {
  expect(await buildRequest("catalog-on-cluster.yaml")).toEqual({
    projectId: "my-project",
    region: "us-central1",
    requestId: expect.any(String),
    job: {
      labels,
      reference: { projectId: "my-project", jobId: expect.stringContaining("catalog-on-cluster") },
      placement: { clusterName: "my-cluster" },
      pysparkJob: {
        ...CATALOG_JOB,
        properties: buildCatalogProperties("/path/on/driver/api.conf"),
      },
    },
  });
});

it("accepts the configs that docs/jobs.md shows, with a deployment's defaults", async () => {
  const page = readFileSync(join(import.meta.dirname, "../../../docs/jobs.md"), "utf8");
  const blocks = [...page.matchAll(/```yaml\n([^`]+)/g)].map(([, text]) => parse(text!));
  const text = stringify(Object.assign({}, ...blocks));
  const policy = {
    ...DEPLOYMENT.policy,
    read_prefixes: ["gs://my-bucket"],
    secrets: ["projects/my-project/secrets/api-token"],
  };
  const { context, objects } = createMemoryDeployment({ deployment: { policy } });
  objects.put("gs://my-bucket/report.py", "print()");
  const uri = "gs://my-bucket/report.yaml";
  const source = { text, uri, overrides: null, requested_at: "2027-01-02T00:00:00.000Z" };
  expect(await validateConfig(source, context)).toMatchObject({
    code: { image: null },
    spec: {
      run_id: "report",
      task: { program: { args: ["20270102"] } },
      executor: { service_account: DEPLOYMENT.service_account, delete_batch: true },
    },
  });
});
