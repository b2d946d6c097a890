import * as z from "zod";
import { resolveNewDataset } from "../../config/output.ts";
import { expandDatePlaceholder } from "../../config/date-placeholders.ts";
import { parseRunId, parseRunSeed } from "../../config/run-block.ts";
import { createStorageBlock } from "../../config/schema.ts";
import { parseBlocks } from "../../config/syntax/blocks.ts";
import type { ConfigDocument, ResourceUse, TaskConfig } from "../../extension/config.ts";
import type { Registry } from "../../extension/context.ts";
import { RunBlock } from "../../schema/config-blocks.ts";
import {
  createBlockSchema,
  createPatternSchema,
  Text,
  TextList,
} from "../../schema/config-values.ts";
import { MAX_JOB_FILES } from "../../schema/limits.ts";
import { FILE_LIST_KEYS } from "../../schema/program-files.ts";
import { Program } from "../../schema/spec.ts";
import { isGcsUri } from "../../util/uri.ts";
import { listProgramFiles } from "./files.ts";

const SUPPORTED_LISTS: Readonly<Record<Program["kind"], readonly string[]>> = {
  pyspark: FILE_LIST_KEYS,
  main_class: ["jars", "files", "archives"],
  main_jar: ["jars", "files", "archives"],
  sql: ["jars"],
};

export function createJobSchema(registry: Registry) {
  const fileList = TextList.max(MAX_JOB_FILES);
  const className = /^[\p{L}_$][\p{L}\d_$.]*$/u;
  const job = createBlockSchema({
    pyspark: Text.describe("The path or URI of a PySpark job's main file."),
    main_class: createPatternSchema(className, "a class's name", "com.example.Main").describe(
      "A JVM job's main class, found in `jars` or in the image.",
    ),
    main_jar: Text.describe("The path or URI of a JVM job's main jar."),
    sql: Text.describe("The path or URI of a Spark SQL script."),
    args: TextList.describe(
      "Arguments, which may contain `{date}`. For `sql`, name=value variables.",
    ),
    jars: fileList.describe("Paths or URIs of jars for the class path."),
    files: fileList.describe("Paths or URIs of files for each working directory."),
    py_files: fileList.describe("Paths or URIs of .py, .egg or .zip files for Python's path."),
    archives: fileList.describe("Paths or URIs of archives to unpack in each working directory."),
  });
  return z
    .object({
      job,
      run: RunBlock.omit({ reuse_from: true }),
      storage: createStorageBlock(registry),
    })
    .partial();
}
type JobBlock = NonNullable<z.infer<ReturnType<typeof createJobSchema>>["job"]>;

export function parseJobConfig(document: ConfigDocument, registry: Registry): TaskConfig {
  const { diagnostics } = document;
  const blocks = parseBlocks(createJobSchema(registry), document.tree, diagnostics);
  const { run = {}, storage } = blocks;
  const program = parseProgram(blocks.job ?? {}, document);
  if (storage?.schema !== undefined) {
    diagnostics.reject(
      "storage.schema",
      "does not apply to a job, which writes its own files",
      "Remove it.",
    );
  }
  const programFiles = listProgramFiles(program, document);
  if (storage?.backend && !registry.getFormat(storage.backend).acceptsSparkJobs) {
    diagnostics.reject("storage.backend", "must be `files` for a job", "Write `backend: files`.");
  }
  const hasOutput = [storage, run.num_samples, run.shard_size].some((value) => value !== undefined);

  return {
    runId: parseRunId(run.run_id, document),
    plugins: [],
    programFiles,
    resolve(context) {
      const { executor, executorSpec } = context;
      executor.checkProgram?.(program, executorSpec, diagnostics);
      const dataset = hasOutput
        ? resolveNewDataset(blocks, { format: "files", shardSize: 1 }, document, context)
        : { output: null, uses: [] };
      const reads = programFiles
        .filter(({ uri }) => isGcsUri(uri))
        .map(({ uri, at }): ResourceUse => ({
          kind: "read_prefixes",
          value: uri,
          at,
        }));
      return {
        ...dataset,
        task: { route: "job", seed: parseRunSeed(run.seed, document), program },
        uses: [...dataset.uses, ...reads],
      };
    },
  };
}

function parseProgram(job: JobBlock, document: ConfigDocument): Program {
  const { diagnostics } = document;
  const kinds = Program.shape.kind.options;
  const [kind = "pyspark", extraKind] = kinds.filter((key) => job[key] !== undefined);
  const fix = `Give exactly one of ${kinds.join(", ")}.`;
  if (extraKind) diagnostics.reject(["job", extraKind], `is given with \`${kind}\``, fix);
  if (job[kind] === undefined && !kinds.some((key) => diagnostics.hasError(["job", key]))) {
    diagnostics.reject("job", "names no program", fix);
  }
  for (const key of FILE_LIST_KEYS) {
    if (!job[key]?.length || SUPPORTED_LISTS[kind].includes(key)) continue;
    diagnostics.reject(["job", key], `is not supported by a \`${kind}\` job`, "Remove it.");
  }
  const { args = [], jars = [], files = [], py_files = [], archives = [] } = job;
  for (const [index, arg] of args.entries()) {
    if (kind === "sql" && !/^[\w.]+=/.test(arg)) {
      diagnostics.reject(["job", "args", index], "is not a variable", "Write it as name=value.");
    }
  }
  const expandedArgs = args.map((arg, index) =>
    expandDatePlaceholder(["job", "args", index], arg, document),
  );
  return { kind, main: job[kind] ?? "", args: expandedArgs, jars, files, py_files, archives };
}
