import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { createDirectEnvironment } from "../../shared/app/environments.ts";
import { importConfig } from "../../shared/client/import.ts";
import { prepareFirstBatch } from "../../shared/domain/run/batch-plan.ts";
import { buildDataprocRequest } from "../../shared/executors/dataproc/request.ts";
import { createContextIn, createSource, expectValid, listProblems } from "./fixtures.ts";

const COMMAND = String.raw`#!/bin/sh
# gcloud dataproc batches submit spark --class=Old
gcloud --project my-project dataproc batches submit pyspark gs://code/etl.py \
  --region=us-central1 --batch nightly --version=3.0 --async \
  --service-account worker@my-project.iam.gserviceaccount.com --network=shared \
  --py-files=gs://code/a.zip,gs://code/b.py --ttl=2h --labels=team=data \
  --properties='^#^spark.jars.packages=a:b:1,c:d:2#spark.executor.instances=30' \
  --cohort=sales --autotuning-scenarios=scaling,broadcast-hash-join --deps-bucket gs://deps \
  -- --day "{{ ds }}" '{"a": 1}' 007 --region=x # nightly
echo done
`;

const BATCH = {
  pysparkBatch: {
    mainPythonFileUri: "gs://code/etl.py",
    pythonFileUris: ["gs://code/a.zip", "gs://code/b.py"],
    args: ["--day", "2027-01-02", '{"a": 1}', "007", "--region=x"],
  },
  labels: { team: "data" },
  runtimeConfig: {
    version: "3.0",
    cohort: "sales",
    autotuningConfig: { scenarios: ["SCALING", "BROADCAST_HASH_JOIN"] },
    properties: { "spark.jars.packages": "a:b:1,c:d:2", "spark.executor.instances": "30" },
  },
  environmentConfig: {
    executionConfig: {
      serviceAccount: "worker@my-project.iam.gserviceaccount.com",
      networkUri: "shared",
      ttl: "7200s",
    },
  },
};

/** The request that the imported config sends. */
async function buildRequest(input: string) {
  const context = createContextIn(createDirectEnvironment("/home"));
  const { spec, code } = await expectValid(createSource(importConfig(input).text), context, true);
  return buildDataprocRequest(prepareFirstBatch(spec, code, context));
}

test.each(["\n", "\r\n"])("a gcloud command with %j sends its batch", async (newline) => {
  const command = COMMAND.replaceAll("\n", newline);
  expect(await buildRequest(command)).toMatchObject({
    parent: "projects/my-project/locations/us-central1",
    batch: BATCH,
  });
  expect(importConfig(command).omitted).toEqual(["--async", "--deps-bucket"]);
});

test("a Batch in camel-case JSON or snake-case YAML sends the same batch", async () => {
  const repositoryConfig = { pypiRepositoryConfig: { pypiRepository: "https://index.example/" } };
  const batch = structuredClone({
    ...BATCH,
    runtimeConfig: { ...BATCH.runtimeConfig, repositoryConfig },
  });
  batch.environmentConfig.executionConfig.authenticationConfig = {
    userWorkloadAuthenticationType: "END_USER_CREDENTIALS",
  };
  const snakeCase = stringify({ projectId: "my-project", region: "us-central1", batch })
    .replaceAll(/\w+:(?=\s)/g, (key) => key.replaceAll(/[A-Z]/g, (c) => `_${c.toLowerCase()}`))
    .replace('"3.0"', "3.0")
    .replace("7200s", "{seconds: 7200}");
  for (const input of [JSON.stringify(batch), snakeCase]) {
    expect(await buildRequest(input)).toMatchObject({ batch });
    expect(importConfig(input).omitted).toEqual([]);
  }
});

test("names the fields, templates and shell variables that it does not carry over", () => {
  const { text, omitted } = importConfig(`
    spark_sql_batch: {query_file_uri: "gs://code/q.sql", query_variables: {env: "{{ var.value.env }}"}}
    environment_config: {execution_config: {idle_ttl: 60s}}
    state: SUCCEEDED`);
  expect(omitted).toEqual([
    expect.stringContaining("{{ var.value.env }} in job.args"),
    "environment_config.execution_config.idle_ttl",
  ]);
  expect(parse(text).job).toEqual({ sql: "gs://code/q.sql", args: ["env={{ var.value.env }}"] });

  const command = `gcloud dataproc batches submit spark --class=a.B --region="$REGION" -- $(date +%F) '$1'`;
  expect(importConfig(command).omitted.join()).toMatch(/\$REGION.*\$\(date \+%F\)[^$]*$/);
  expect(parse(importConfig(command).text).job.args).toEqual(["$(date +%F)", "$1"]);
});

test.each([
  ["plain text", /neither a gcloud command nor a Batch/],
  ["gcloud dataproc batches submit spark-r gs://code/a.R", /SparkR/],
  ["gcloud dataproc batches submit pyspark 'a.py", /unclosed quote/],
  ["gcloud dataproc batches submit pyspark a.py --properties=a=b,c", /"c" has no `=`/],
])("rejects %s", (input, message) => {
  expect(() => importConfig(input)).toThrow(message);
});

test.each([
  [{ network: "other" }, /subnetworks\/other is not among the deployment's subnets/],
  [{ network: "a", subnet: "a" }, /is given with `subnet`/],
  [{ autotuning_config: { scenarios: ["MEMORY"] } }, /cohort/],
  [
    { authentication_config: { user_workload_authentication_type: "END_USER_CREDENTIALS" } },
    /as the deployment's functions/,
  ],
  [
    {
      repository_config: {
        pypi_repository_config: { pypi_repository: "https://us-python.pkg.dev/other/r/simple" },
      },
    },
    /other is not among the deployment's projects/,
  ],
])("a deployment rejects %j", async (dataproc, message) => {
  const config = { job: { main_class: "a.B" }, run: { run_id: "a" }, executor: { dataproc } };
  const problems = await listProblems(createSource(config));
  expect(problems.map(({ path, cause }) => `${path} ${cause}`).join()).toMatch(message);
});

test("an unquoted Jinja expression in a gcloud command is one word", () => {
  const { text } = importConfig(
    "gcloud dataproc batches submit pyspark gs://code/etl.py --batch=etl-{{ ds_nodash }} -- " +
      "{{ macros.ds_add(ds, -1) }} {{ logical_date | ds }} {{ logical_date.strftime('%Y') }}",
  );
  expect(parse(text)).toMatchObject({
    run: { run_id: "etl-{date}" },
    job: { args: ["{date-1:%Y-%m-%d}", "{date:%Y-%m-%d}", "{date:%Y}"] },
  });
});
