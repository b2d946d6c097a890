// User-supplied Spark jobs, run on real Spark from the requests that the functions send.
import { execFile } from "node:child_process";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { installDuckdb, installSparkExamplesJar } from "../../scripts/tools/jobs.ts";
import { readLogs } from "../../shared/services/query/logs.ts";
import { getReceiptsUri } from "../../shared/domain/run/locations.ts";
import { Project } from "../cli/project.ts";
import { BUCKETS, DEPLOYMENT } from "./deployment.ts";
import { getConfigUri, readDatasetContents, getDatasetUri, createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";

const SECRET = `projects/${DEPLOYMENT.project}/secrets/otlp`;
const CLUSTER = { name: "dataproc_cluster", dataproc: { cluster: "shared" } };

const policy = { ...DEPLOYMENT.policy, clusters: ["shared"], secrets: [SECRET] };
const stack = await startStack({ deployment: { policy } });
const {
  getRun,
  waitForBatch,
  listBatches,
  uploadConfig,
  waitForTerminalState,
  listObjectUris,
  printLogsOnFailure,
} = createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

const execFileAsync = promisify(execFile);
const readRepositoryFile = (path: string) => readFile(join(REPOSITORY, path), "utf8");

async function uploadCode(name: string, content: string | Uint8Array) {
  await stack.putObject(getConfigUri(`code/${name}`), content);
  return getConfigUri(`code/${name}`);
}

/** Submits a job that publishes nothing, and returns its run and its driver's output. */
async function runJob(run_id: string, sections: object) {
  await stack.putObject(
    getConfigUri(`${run_id}.yaml`),
    stringify({ run: { run_id }, ...sections }),
  );
  const finalRun = await waitForTerminalState(run_id);
  return {
    ...finalRun,
    output: (await readLogs(getRun(run_id)!, stack.context)).batches[0]?.output,
  };
}

it("runs a JVM job from Spark's examples", async () => {
  const jar = await uploadCode("spark-examples.jar", await readFile(installSparkExamplesJar()));
  const job = { main_class: "org.apache.spark.examples.JavaSparkPi", jars: [jar], args: ["2"] };
  expect(await runJob("pi", { job })).toMatchObject({
    state: "succeeded",
    output: expect.stringContaining("Pi is roughly 3.1"),
  });
});

it("runs a SQL job on a cluster, with its variables", async () => {
  const sql = await uploadCode("sum.sql", "SELECT concat('sum=', sum(id)) FROM range(${count});");
  const result = await runJob("sum", { executor: CLUSTER, job: { sql, args: ["count=101"] } });
  expect(result).toMatchObject({ state: "succeeded", output: expect.stringContaining("sum=5050") });
  expect(listBatches("sum")[0]?.request).toMatchObject({
    job: { placement: { clusterName: "shared" } },
  });
});

it("publishes a dataset from a cluster that has the worker", async () => {
  await uploadConfig("on-cluster", { executor: CLUSTER });
  expect((await waitForTerminalState("on-cluster")).state).toBe("published");
  expect(
    (await readDatasetContents(stack.python, getDatasetUri("on-cluster"))).records,
  ).toHaveLength(6);
});

it("passes properties unchanged and a secret to a job, stores no copy of the secret, and deletes the batch", async () => {
  const secret = "Authorization=Basic c2VjcmV0IQ==";
  const propertyValue = "two words, a comma # and a hash";
  stack.secretManager.secrets.set(`${SECRET}/versions/1`, secret);
  const pyspark = await uploadCode(
    "leaky.py",
    `import os, pyspark
with pyspark.SparkContext() as spark:
    print("note:", spark.getConf().get("spark.example.note"))
raise ValueError("rejected " + os.environ["HEADERS"])`,
  );
  const dataproc = {
    properties: { "spark.example.note": propertyValue },
    secret_properties: { "spark.dataproc.driverEnv.HEADERS": `${SECRET}/versions/1` },
  };
  const failed = await runJob("leaky", { executor: { dataproc }, job: { pyspark } });

  expect(failed.output).toContain(`note: ${propertyValue}\n`);
  expect(failed.output).toContain(`rejected ${secret}`);
  expect(failed.state).toBe("failed");
  expect(failed.reason).toContain("ValueError: rejected [secret]");

  await stack.runSweep();
  // One batch only: by default, a failure in the job's own code is not retried.
  expect(listBatches("leaky")).toMatchObject([{ deleted: true }]);
  expect(getRun("leaky")?.cost_usd).toBeGreaterThan(0);
  const uris = await Promise.all(
    [BUCKETS.configs, BUCKETS.staging].map((bucket) => listObjectUris(`gs://${bucket}/`)),
  );
  const objects = await Promise.all(uris.flat().map((uri) => stack.readText(uri)));
  const events = createRunHelpers(stack).listRunEvents("leaky");
  expect(JSON.stringify([objects, getRun("leaky"), stack.logs, events])).not.toContain(secret);
});

/**
 * The example job, except that in batch 1, shards 4 and above hang after writing their file and
 * before writing their receipt.
 */
const STALLING_JOB = `import time
import sentences

def stalling(plan, work):
    import sentences
    if plan["batch"] == 1 and work >= 4:
        sentences.write_receipt = lambda *_: time.sleep(600)
    sentences.run_shard(plan, work)

sentences.run_shard = stalling
sentences.main()`;

async function downloadDataset(uri: string) {
  const directory = join(stack.directory, "copy");
  for (const object of await listObjectUris(`${uri}/`)) {
    const path = join(directory, object.slice(uri.length));
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, (await stack.context.objects.read(object))!.bytes);
  }
  return directory;
}

/**
 * Returns the documented `language` snippet for reading a `files` dataset, with its path set to
 * `directory`.
 */
async function readDocsSnippet(language: string, directory: string) {
  const [, code] = new RegExp(`\`\`\`${language}\n([^\`]+)`).exec(
    await readRepositoryFile("docs/contract.md"),
  )!;
  return code!.replace(/(?<=dataset = ['"])[^'"]+/, directory);
}

it("resumes a job that was killed halfway, and its manifest lists each row exactly once", async () => {
  const readExample = (name: string) => readRepositoryFile(`examples/job-with-files/${name}`);
  const path = getDatasetUri("sentences");
  const job = {
    pyspark: await uploadCode("stalling.py", STALLING_JOB),
    py_files: [await uploadCode("sentences.py", await readExample("sentences.py"))],
    files: [await uploadCode("words.txt", await readExample("words.txt"))],
  };
  await stack.sendRequest({
    action: "run",
    config: parse(await readExample("config.yaml")),
    overrides: { job, storage: { path }, run: { num_samples: 75, shard_size: 10 } },
  });

  // Spark has two task slots, so four shards finish and two leave a file with no receipt.
  const firstBatch = await waitForBatch("sentences");
  await expect.poll(() => listObjectUris(`${path}/_rootlast/attempts/`)).toHaveLength(6);
  await expect
    .poll(() => listObjectUris(`${getReceiptsUri(getRun("sentences")!)}/`))
    .toHaveLength(4);
  await stack.dataproc.killDriver(firstBatch.id);

  const published = await waitForTerminalState("sentences");
  expect(published.state).toBe("published");
  expect(published.batches.map(({ work_count }) => work_count)).toEqual([8, 4]);
  expect(await listObjectUris(`${path}/data/`)).toHaveLength(8);

  const directory = await downloadDataset(path);
  const expectedIndices = Array.from({ length: 75 }, (_, index) => index);
  const duckdbResult = await execFileAsync(installDuckdb(), [
    "-json",
    "-c",
    await readDocsSnippet("sql", directory),
  ]);
  expect(JSON.parse(duckdbResult.stdout)).toEqual(
    expectedIndices.map((index) => ({ index, sentence: expect.stringMatching(/^\w+( \w+){4}$/) })),
  );

  const reader = `from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
${await readDocsSnippet("python", directory)}
print("indices:", *sorted(row["index"] for row in rows.collect()))`;
  const sparkResult = await runJob("reader", {
    job: { pyspark: await uploadCode("reader.py", reader) },
  });
  expect(sparkResult.output).toContain(`indices: ${expectedIndices.join(" ")}\n`);
});

it("uploads a local job with its package and its JSON file, and copies a gs:// file on the server", async () => {
  const project = new Project();
  Object.assign(project.env, stack.env);
  const files = {
    "main.py":
      "from lib import names\nprint(names.NAME, open('job.json').read(), open('remote.txt').read())",
    "lib/names.py": "NAME = 'module'",
    "job.json": JSON.stringify({ run: { run_id: "data-file" } }),
    "config.yaml": stringify({
      job: { pyspark: "./main.py", files: ["./job.json", getConfigUri("code/remote*.txt")] },
      run: { run_id: "uploaded" },
    }),
  };
  for (const [name, text] of Object.entries(files)) project.write(name, text);
  await uploadCode("remote.txt", "remote");
  await project.expectExit(0, "run", "config.yaml", "--wait");
  expect((await project.expectExit(0, "logs", "uploaded")).stdout).toContain(
    `module ${files["job.json"]} remote`,
  );
  expect(JSON.stringify(listBatches("uploaded")[0]?.request)).not.toContain(
    `gs://${BUCKETS.configs}/`,
  );
  expect(await listObjectUris(getConfigUri("uploads/"))).not.toContainEqual(
    expect.stringMatching(/json/),
  );
});
