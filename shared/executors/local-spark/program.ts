import { constants } from "node:fs";
import { copyFile, mkdir, readFile } from "node:fs/promises";
import { basename, delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { BatchProgram } from "../../adapters/local/batch-process.ts";
import { getPackageRoot } from "../../adapters/local/package-root.ts";
import { describeExit, type ExitStatus } from "../../adapters/local/subprocess.ts";
import { RUNTIMES } from "../../config/spark.ts";
import type { BatchFailure, BatchSpec } from "../../schema/batch.ts";
import type { Plan } from "../../schema/plan.ts";
import type { Program } from "../../schema/spec.ts";
import { getMissingBucketRemedy, prepareBuckets } from "./buckets.ts";
import { installSpark } from "./install.ts";
import { listJavaInstallations, selectJavaHome } from "./java.ts";
import {
  buildBucketMounts,
  buildSubmitArgs,
  getDriverEnvironment,
  LOOPBACK_ADDRESS,
} from "./submit-args.ts";

const MAX_MESSAGE_LENGTH = 2000;
/** The line that names an exception in a Python or JVM stack trace, or a Spark SQL error class. */
const ERROR_LINE =
  /^(?:Exception in thread "[^"\n]*" |Caused by: )?((?:[\w.$]*(?:Error|Exception)(?::|$)|\[[A-Z_.]+\] ).*)/gm;

function classifyExit(
  exitStatus: ExitStatus,
  output: string,
  bucketDirectory: string,
): BatchFailure {
  const errorLine = [...output.matchAll(ERROR_LINE)].at(-1)?.[1];
  const message = errorLine?.slice(0, MAX_MESSAGE_LENGTH) ?? `The job ${describeExit(exitStatus)}.`;
  if (!output.includes("java.lang.OutOfMemoryError"))
    return {
      kind: "program",
      message,
      remedy: getMissingBucketRemedy(output, bucketDirectory) ?? null,
    };
  const remedy =
    "Raise spark.driver.memory in executor.dataproc.properties, and pass the changed config to resume.";
  return { kind: "memory", message, remedy };
}

interface StagedEntry {
  readonly path: string;
  /** The name in the working directory: the entry's `#fragment`, or else the file's own name. */
  readonly name: string;
}

/** An entry that is not a staged file, such as a `file:` URI, gives `[]`. */
function parseStagedEntry(entry: string): StagedEntry[] {
  if (!entry.startsWith("/")) return [];
  const [, path = entry, fragment] = /^(.*)#([^/]+)$/s.exec(entry) ?? [];
  return [{ path, name: fragment ?? basename(path) }];
}

/** Spark parses these entries as URIs, so a space or a comma in a path must be escaped. */
function toFileUri(entry: string): string {
  const [staged] = parseStagedEntry(entry);
  if (staged === undefined) return entry;
  return pathToFileURL(staged.path).href.replaceAll(",", "%2C") + entry.slice(staged.path.length);
}

/** As on Dataproc, the driver finds its files in its working directory. Returns the program to submit. */
async function populateWorkingDirectory(program: Program, directory: string): Promise<Program> {
  const { kind, main, jars, files, py_files, archives } = program;
  const [script] = kind === "pyspark" || kind === "sql" ? parseStagedEntry(main) : [];
  await mkdir(directory);
  for (const { path, name } of [
    ...[...files, ...py_files].flatMap(parseStagedEntry),
    ...(script ? [script] : []),
  ]) {
    await copyFile(path, join(directory, name), constants.COPYFILE_FICLONE);
  }
  return {
    ...program,
    main: script ? `./${script.name}` : toFileUri(main),
    jars: jars.map(toFileUri),
    files: files.map(toFileUri),
    py_files: py_files.map(toFileUri),
    archives: archives.map(toFileUri),
  };
}

/** Installs Spark if necessary, and returns the supervisor that runs the batch's `spark-submit`. */
export async function prepareSparkProgram(
  batch: BatchSpec,
  batchDirectory: string,
  bucketDirectory: string,
): Promise<BatchProgram> {
  const { executor, plan, ref } = batch;
  const runtime = executor.name === "local_spark" && RUNTIMES.get(executor.runtime_version);
  if (!runtime) throw new Error(`Batch ${ref.id} has no known local Spark runtime.`);
  // Java comes first, so that its absence is reported before a long download.
  const javaHome = selectJavaHome(listJavaInstallations(), runtime);
  const environmentDirectory = await installSpark(runtime);
  const python = join(environmentDirectory, "bin/python");
  const sparkHome = join(environmentDirectory, `lib/python${runtime.python}/site-packages/pyspark`);

  const workingDirectory = join(batchDirectory, "work");
  const scratchDirectory = join(batchDirectory, "scratch");
  const program = await populateWorkingDirectory(batch.program, workingDirectory);
  const { main, py_files, jars, args } = batch.program;
  const codePaths = [main, ...py_files, ...jars].flatMap(parseStagedEntry).map(({ path }) => path);
  const settings = JSON.stringify([args, executor]);
  const buckets = await prepareBuckets(settings, codePaths, bucketDirectory);
  const submitArgs = buildSubmitArgs(program, executor, {
    ...buildBucketMounts(buckets, bucketDirectory),
    ...(plan && { "spark.rootlast.plan": plan.uri }),
  });
  const stagedPlan: Plan | null = plan && JSON.parse(await readFile(plan.uri, "utf8"));
  const request = {
    command: [join(sparkHome, "bin/spark-submit"), ...submitArgs],
    archives: batch.program.archives.flatMap(parseStagedEntry),
    receipts_directory: stagedPlan?.receipts_uri ?? null,
    scratch_directory: scratchDirectory,
  };
  return {
    command: python,
    args: ["-I", join(getPackageRoot(), "worker/spark_supervisor.py"), JSON.stringify(request)],
    cwd: workingDirectory,
    env: {
      PYSPARK_PYTHON: python,
      PYTHONUNBUFFERED: "1",
      ...process.env,
      PATH: [join(environmentDirectory, "bin"), process.env.PATH].join(delimiter),
      ...getDriverEnvironment(executor),
      // A shell profile may set these for another Spark installation, or to a notebook server.
      SPARK_CONF_DIR: undefined,
      HADOOP_CONF_DIR: undefined,
      PYSPARK_DRIVER_PYTHON: undefined,
      JAVA_HOME: javaHome,
      SPARK_HOME: sparkHome,
      SPARK_LOCAL_DIRS: scratchDirectory,
      SPARK_LOCAL_IP: LOOPBACK_ADDRESS,
      SPARK_LOCAL_HOSTNAME: "localhost",
    },
    classifyExit: (exitStatus, output) => classifyExit(exitStatus, output, bucketDirectory),
  };
}
