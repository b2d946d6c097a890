import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import type { ModelBatch } from "./batch-model.ts";
import { FAILURES, formatProgramFailure } from "./dataproc-texts.ts";

export interface SparkOptions {
  /** An interpreter with PySpark and the worker, and `spark-submit` beside it. */
  readonly python: string;
  /** Added to the driver's environment. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The URL of the Cloud Storage server. */
  readonly storage: string;
  /** Receives the driver's output when the request names no staging bucket. */
  readonly outputBucket: string;
}

const DRIVER_ENV = "spark.dataproc.driverEnv.";
const SQL_SHELL = "org.apache.spark.sql.hive.thriftserver.SparkSQLCLIDriver";

/**
 * Runs a batch's request with real `spark-submit`, and resolves to Dataproc's error message if it failed.
 * Aborting `signal` kills the driver, as losing its machine would.
 */
export async function runDriver(
  batch: ModelBatch,
  spark: SparkOptions,
  signal: AbortSignal,
): Promise<string | undefined> {
  const directory = await mkdtemp(join(tmpdir(), "rootlast-driver-"));
  try {
    const args = await buildSubmitArgs(batch, (uri) => downloadFile(uri, directory, spark));
    const { code, output } = await runSparkSubmit(
      args,
      directory,
      buildDriverEnv(batch, directory, spark),
      signal,
    );
    await storeOutput(batch, output, spark);
    if (code === 0) return undefined;
    const lastError = output.match(/\b[\w.]*(Error|Exception): .*/g)?.at(-1);
    return lastError && code !== null ? formatProgramFailure(lastError) : FAILURES.noCause;
  } catch (error) {
    return formatProgramFailure(String(error));
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function buildSubmitArgs(
  { request, properties }: ModelBatch,
  downloadFile: (uri: string) => Promise<string>,
): Promise<string[]> {
  const [python, jvm, sql, variables] =
    "job" in request
      ? [
          request.job.pysparkJob,
          request.job.sparkJob,
          request.job.sparkSqlJob,
          request.job.sparkSqlJob?.scriptVariables,
        ]
      : [
          request.batch.pysparkBatch,
          request.batch.sparkBatch,
          request.batch.sparkSqlBatch,
          request.batch.sparkSqlBatch?.queryVariables,
        ];
  const buildListOption = async (flag: string, uris: string[] | null | undefined) =>
    uris?.length ? [flag, (await Promise.all(uris.map(downloadFile))).join(",")] : [];
  const main = python?.mainPythonFileUri ?? jvm?.mainJarFileUri;
  const mainClass = sql ? SQL_SHELL : jvm?.mainClass;
  return [
    // Two task slots, and four attempts per task as on a cluster.
    "--master=local[2,4]",
    // A short-lived JVM starts sooner without the optimising compiler, the UI and a parallel heap.
    "--conf=spark.driver.defaultJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "--conf=spark.ui.enabled=false",
    ...Object.entries(properties).flatMap(([name, value]) => ["--conf", `${name}=${value}`]),
    ...(await buildListOption("--jars", (python ?? jvm ?? sql)?.jarFileUris)),
    ...(await buildListOption("--files", (python ?? jvm)?.fileUris)),
    ...(await buildListOption("--archives", (python ?? jvm)?.archiveUris)),
    ...(await buildListOption("--py-files", python?.pythonFileUris)),
    ...(mainClass ? ["--class", mainClass] : []),
    main ? await downloadFile(main) : "spark-internal",
    ...((python ?? jvm)?.args ?? []),
    ...(sql?.queryFileUri ? ["-f", await downloadFile(sql.queryFileUri)] : []),
    ...Object.entries(variables ?? {}).flatMap(([name, value]) => ["--define", `${name}=${value}`]),
  ];
}

function buildDriverEnv(
  batch: ModelBatch,
  directory: string,
  spark: SparkOptions,
): NodeJS.ProcessEnv {
  const requestedVariables = Object.entries(batch.properties)
    .filter(([name]) => name.startsWith(DRIVER_ENV))
    .map(([name, value]) => [name.slice(DRIVER_ENV.length), value]);
  return {
    ...process.env,
    PATH: [dirname(spark.python), process.env.PATH].join(delimiter),
    PYSPARK_PYTHON: spark.python,
    SPARK_LOCAL_DIRS: directory,
    SPARK_LOCAL_IP: "127.0.0.1",
    SPARK_LOCAL_HOSTNAME: "localhost",
    STORAGE_EMULATOR_HOST: spark.storage,
    CLOUD_STORAGE_EMULATOR_ENDPOINT: spark.storage,
    NO_GCE_CHECK: "true",
    ...spark.env,
    ...Object.fromEntries(requestedVariables),
  };
}

async function runSparkSubmit(
  args: string[],
  cwd: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ code: number | null; output: string }> {
  signal.throwIfAborted();
  // In a process group of its own, so that one signal reaches the JVM and its Python driver.
  const child = spawn("spark-submit", args, { cwd, env, detached: true, stdio: "pipe" });
  const chunks: Buffer[] = [];
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => chunks.push(data));
  const killChild = () => child.pid && process.kill(-child.pid, "SIGKILL");
  signal.addEventListener("abort", killChild);
  process.on("exit", killChild);
  child.on("exit", () => {
    signal.removeEventListener("abort", killChild);
    process.off("exit", killChild);
  });
  const [code] = await once(child, "close");
  return { code, output: Buffer.concat(chunks).toString() };
}

/** Dataproc puts a program's files in its working directory. */
async function downloadFile(
  uri: string,
  directory: string,
  { storage }: SparkOptions,
): Promise<string> {
  const [, bucket, name] = /^gs:\/\/([^/]+)\/(.+)$/s.exec(uri) ?? [];
  if (name === undefined) return uri;
  const response = await fetch(
    `${storage}/storage/v1/b/${bucket}/o/${encodeURIComponent(name)}?alt=media`,
  );
  if (!response.ok) throw new Error(`File not found: ${uri}`);
  const path = join(directory, basename(name));
  await writeFile(path, Buffer.from(await response.arrayBuffer()));
  return path;
}

async function storeOutput(batch: ModelBatch, output: string, spark: SparkOptions): Promise<void> {
  const settings = "batch" in batch.request ? batch.request.batch : undefined;
  if (settings?.runtimeConfig?.version === "3.0") return;
  const bucket = settings?.environmentConfig.executionConfig.stagingBucket ?? spark.outputBucket;
  const prefix = `google-cloud-dataproc-metainfo/jobs/${batch.id}/driveroutput`;
  const query = new URLSearchParams({ uploadType: "media", name: `${prefix}.000000000` });
  const url = `${spark.storage}/upload/storage/v1/b/${bucket}/o?${query.toString()}`;
  const response = await fetch(url, { method: "POST", body: output });
  if (response.ok) batch.outputUri = `gs://${bucket}/${prefix}`;
}
