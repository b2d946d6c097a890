import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { createDirectEnvironment } from "../../shared/app/environments.ts";
import type { Problem } from "../../shared/schema/problem.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import { listRuns } from "../../shared/services/query/list-runs.ts";
import { listRejections } from "../../shared/store/responses.ts";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import type { MemoryDeployment } from "../simulation/memory-ports.ts";
import {
  ANNOTATE,
  createContextIn,
  CONFIG_URI,
  buildDataprocConfig,
  createDeployment,
  GENERATE,
  JOB,
  listProblems,
  putDataset,
  createSource,
} from "./fixtures.ts";
import type { RejectionCase } from "./rejection-cases/builders.ts";
import { POLICY_CASES } from "./rejection-cases/policy.ts";
import { SUBMISSION_CASES } from "./rejection-cases/submission.ts";
import { TEXT_CASES } from "./rejection-cases/text.ts";

const CASES = { ...TEXT_CASES, ...POLICY_CASES, ...SUBMISSION_CASES };
const AFTER_FILE_TIMEOUT_MS = 6 * 60_000;

const page = readFileSync(new URL("../../docs/validation.md", import.meta.url), "utf8");
const rows = [...page.matchAll(/^\| (.+?) +\| (Text|Policy|Submission) +\|$/gm)].map(
  ([, rule = "", stage = ""]) => ({ rule, stage }),
);

function setUpDeployment({
  files = {},
  image,
  policy,
  ...rest
}: Partial<RejectionCase>): MemoryDeployment {
  const memory = createDeployment(image, policy);
  putDataset(memory, "gs://datasets/old", 100);
  for (const [name, content] of Object.entries(files)) {
    memory.objects.put(`gs://configs/team/${name}`, content);
  }
  rest.arrange?.(memory);
  return memory;
}

async function deliverConfig(
  { config, inline }: Omit<RejectionCase, "expected">,
  { objects, clock, context }: MemoryDeployment,
) {
  if (inline) {
    const data = Buffer.from(JSON.stringify({ action: "run", config }));
    return handleEvent({ id: "e", type: "request", data, sentAt: clock.time }, context);
  }
  const content = config instanceof Uint8Array ? config : createSource(config).text;
  const generation = objects.put(CONFIG_URI, content);
  clock.time += AFTER_FILE_TIMEOUT_MS;
  return handleEvent({ id: "e", type: "config", uri: CONFIG_URI, generation }, context);
}

const formatProblemLine = ({ path, cause, fix }: Problem) => `${path}: ${cause} Fix: ${fix}`;

test("every documented validation rule has test cases", () => {
  expect(rows.map(({ rule }) => rule)).toEqual(Object.keys(CASES));
});

test.each([GENERATE, JOB, ANNOTATE])(
  "each base config of the cases starts a batch",
  async (config) => {
    const memory = setUpDeployment({});
    await deliverConfig({ config }, memory);
    expect(memory.model.batches).toHaveLength(1);
  },
);

describe.each(rows)("$rule", ({ rule, stage }) => {
  test.each(CASES[rule] ?? [])("$expected", async (testCase) => {
    const memory = setUpDeployment(testCase);
    const before = memory.objects.listUris("");

    expect(await deliverConfig(testCase, memory)).toBe("ack");

    const [rejection] = await listRejections(1, memory.context);
    expect(rejection?.problems.map(formatProblemLine)).toEqual([
      expect.stringMatching(testCase.expected),
    ]);
    expect(memory.model.batches).toEqual([]);
    expect((await listRuns({}, memory.context)).runs).toEqual([]);
    const written = memory.objects.listUris("").filter((uri) => !before.includes(uri));
    expect(written).toEqual(testCase.inline ? [] : [CONFIG_URI, `${CONFIG_URI}.answer.txt`]);

    if (stage === "Submission" || testCase.config instanceof Uint8Array) return;
    const context =
      stage === "Text" ? createContextIn(createDirectEnvironment("/home")) : memory.context;
    const source = createSource(testCase.config, testCase.inline ? { uri: null } : {});
    expect((await listProblems(source, context, true)).map(formatProblemLine)).toContainEqual(
      expect.stringMatching(testCase.expected),
    );
  });
});

const CONFIGS_WITH_CREDENTIALS = [
  buildDataprocConfig({ properties: { "spark.hadoop.fs.s3a.secret.key": "hunter2" } }),
  buildDataprocConfig({
    properties: { "spark.driver.extraJavaOptions": "-Xmx1g -Ddb.password=hunter2" },
  }),
  buildDataprocConfig({
    properties: { "spark.executorEnv.OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20hunter2" },
  }),
  buildDataprocConfig({
    properties: {
      "spark.url": "jdbc:postgresql://me:hunter2@db/x",
      "spark.x": "gs://a/b?token=hunter2",
    },
  }),
  buildDataprocConfig({ properties: { "spark.db.password=hunter2": "" } }),
  buildDataprocConfig({ properties: { "spark.db.password:hunter2": null } }, GENERATE, "local"),
  buildDataprocConfig({ secret_properties: { "spark.db.password=hunter2": "x" } }),
  buildDataprocConfig({ "spark.db.password=hunter2": "x" }),
  ...Object.entries({
    "spark.sql.catalog.lake.credential": "client:hunter2",
    "spark.executorEnv.DB_PASS": "hunter2",
    "spark.executorEnv.OTEL_EXPORTER_OTLP_HEADERS": `x-honeycomb-team=${"hunter2".repeat(3)}`,
    "spark.executorEnv.HUB": `hf_${"hunter2".repeat(5)}`,
    "spark.oracle": "jdbc:oracle:thin:scott/hunter2@db:1521/x",
    "spark.blob": "https://a.blob.core.windows.net/c?sv=1&sig=hunter2",
  }).map(([name, value]) => buildDataprocConfig({ properties: { [name]: value } })),
  buildDataprocConfig({ properties: ["spark.db.password=hunter2"] }),
  buildDataprocConfig({ secret_properties: { "spark.db.password": "hunter2" } }),
  buildDataprocConfig({ properties: { "spark.db.password": "hunter2" } }, GENERATE, "local"),
  { ...JOB, job: { ...JOB.job, args: ["--token=hunter2"] } },
  { ...JOB, job: { ...JOB.job, args: "--password hunter2" } },
  { ...JOB, job: { ...JOB.job, args: ['{"client_secret": "hunter2"}'] } },
  { annotation: { ...ANNOTATE.annotation, inference: { model: "m", api_key: "hunter2" } } },
  "job:\n  args: [--password, *hunter2]\n",
  'executor:\n  dataproc:\n    properties:\n      spark.db.password: "hunter2\n',
  "executor:\n  dataproc:\n    properties:\n      spark.db.password: !hunter2\n",
];

test.each(CONFIGS_WITH_CREDENTIALS)(
  "a credential is neither echoed nor stored: %j",
  async (config) => {
    const memory = setUpDeployment({});
    await deliverConfig({ config }, memory);

    const rejections = await listRejections(1, memory.context);
    expect(rejections).toHaveLength(1);
    const objects = memory.objects.listUris("").filter((uri) => uri !== CONFIG_URI);
    const storedData = [
      rejections,
      memory.runEvents,
      memory.logs,
      objects.map((uri) => memory.objects.text(uri)),
    ];
    expect(JSON.stringify(storedData)).not.toContain("hunter2");
  },
);

test("a credential is rejected even if overrides replace it, since the text is stored", async () => {
  const source = createSource(
    { ...JOB, job: { ...JOB.job, args: ["--password=hunter2"] } },
    { overrides: '{"job": {"args": []}}' },
  );
  expect(await listProblems(source)).toMatchObject([{ path: "job.args[0]" }]);
});

test("values that only resemble a credential are accepted", async () => {
  const args = [
    "--max-tokens",
    "100",
    "--pad-token=<pad>",
    "--password-file",
    "/etc/pw",
    "--secret=projects/p/secrets/s",
    "--token",
    "--verbose",
    "Basic statistics",
    "Basic 2024-statistics",
    "--max-token=512",
    "--no-password",
    "input.csv",
    "--credentials=key.json",
    "postgres://user:<password>@db/x",
  ];
  const properties = {
    "spark.authenticate.secret.file": "/mnt/s",
    "spark.sql.key": "id",
    "spark.redaction.regex": "(?i)secret|password|token",
    "spark.executorEnv.PWD": "/tmp",
    "spark.executorEnv.HF_TOKEN": "$HF_TOKEN",
    "spark.executorEnv.OTEL_EXPORTER_OTLP_HEADERS": "x-scope-orgid=signals",
    "spark.hadoop.hadoop.security.authorization": "no",
    "spark.hadoop.fs.azure.account.keyprovider.a": "org.a.Provider",
    "spark.hadoop.fs.s3a.aws.credentials.provider": "org.a.Provider",
    "spark.db.password": "${env:DB_PASSWORD}",
  };
  expect(
    await listProblems(
      createSource(buildDataprocConfig({ properties }, { ...JOB, job: { ...JOB.job, args } })),
    ),
  ).toEqual([]);
});

test("a config that is uploaded before its generator is accepted once the generator exists", async () => {
  const { objects, context, model } = createDeployment();
  const generation = objects.put(
    CONFIG_URI,
    createSource({ ...GENERATE, generator: "g.py:f" }).text,
  );
  await handleEvent({ id: "1", type: "config", uri: CONFIG_URI, generation }, context);
  expect(await listRejections(1, context)).toEqual([]);

  objects.put(`gs://${DEPLOYMENT.config_bucket}/team/g.py`, "def f(settings, index, rng): ...");
  await handleEvent({ id: "2", type: "config", uri: CONFIG_URI, generation }, context);
  expect(model.batches).toHaveLength(1);
});
