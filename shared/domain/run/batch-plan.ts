import type { DomainContext, Registry } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { type BatchSpec, NO_WORKER_CODE } from "../../schema/batch.ts";
import type { Plan, TableConfig } from "../../schema/plan.ts";
import type { RunRef } from "../../schema/run.ts";
import type { Code, OutputSpec, Program, RunSpec } from "../../schema/spec.ts";
import { formatWorkId } from "../../schema/values.ts";
import { listIndices } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { encodeCompactJson } from "../../util/json.ts";
import { toRanges } from "../../util/ranges.ts";
import { trimTrailingSlash } from "../../util/uri.ts";
import { createBatchRef, getOwnerId } from "./identity.ts";
import {
  getBatchRefsUri,
  getEndMarkerUri,
  getReceiptsUri,
  getRunStagingUri,
  getStagedFileUri,
} from "./locations.ts";
import { omitProgramFiles, toStagedProgram } from "./program-files.ts";
import { getRunKey } from "./settings.ts";

const DRIVER_SOURCE = Buffer.from(`try:
    from rootlast_worker.spark import main
except ImportError as error:
    raise RuntimeError(f"[${NO_WORKER_CODE}] the image has no rootlast worker ({error})") from error

main()
`);

interface BatchAssignment {
  readonly batchNumber: number;
  /** In ascending order. */
  readonly shardIndices: readonly number[];
  /** By shard index. */
  readonly failedAttemptCounts: ReadonlyMap<number, number>;
}

interface StagedFile {
  readonly uri: string;
  readonly bytes: Uint8Array;
}

/** Returns a batch, and the content-addressed files to stage before it is stored. */
export function prepareBatch(
  run: RunRef,
  code: Code,
  assignment: BatchAssignment,
  { environment, registry }: DomainContext,
): { batch: BatchSpec; files: StagedFile[] } {
  const { spec, run_key } = run;
  const { batchNumber } = assignment;
  const stagingUri = getRunStagingUri(run);
  const ref = createBatchRef(run_key, batchNumber, spec.executor, getOwnerId(spec, environment));
  const files: StagedFile[] = [];
  const addFile = (stem: string, suffix: string, bytes: Uint8Array) => {
    const hash = sha256(bytes);
    const uri = `${stem}-${hash.slice(0, 16)}${suffix}`;
    files.push({ uri, bytes });
    return { uri, sha256: hash };
  };
  addFile(
    `${getBatchRefsUri(run)}/${batchNumber}`,
    ".json",
    encodeCompactJson({ version: 1, ...ref }),
  );

  const stagedCode = toStagedCode(run, code);
  const plan =
    spec.output &&
    addFile(
      `${stagingUri}/plans/${batchNumber}`,
      ".json",
      encodeCompactJson(createPlan(run, spec.output, stagedCode, assignment, registry)),
    );
  const userProgram = registry.getTask(spec).getProgram?.(spec.task);
  const program: Program = (userProgram && toStagedProgram(run, userProgram, code)) ?? {
    kind: "pyspark",
    main: addFile(`${stagingUri}/driver`, ".py", DRIVER_SOURCE).uri,
    args: plan ? [plan.uri, plan.sha256] : [],
    jars: [],
    files: [],
    py_files: [],
    archives: [],
  };
  const batch = {
    ref,
    requestId: sha256(ref.id + (ref.owner_id ?? "")).slice(0, 40),
    runKey: run_key,
    executor: spec.executor,
    labels: spec.labels,
    code: stagedCode,
    program,
    plan: plan && { ...plan, workCount: assignment.shardIndices.length },
  };
  return { batch, files };
}

/** Replaces the URI of each file of `code` with that of its staged copy. */
export function toStagedCode(run: RunRef, code: Code): Code {
  return {
    ...omitProgramFiles(code),
    files: code.files.map((file) => ({ ...file, uri: getStagedFileUri(run, file) })),
  };
}

/** The first batch that submitting `spec` would create. */
export function prepareFirstBatch(spec: RunSpec, code: Code, context: DomainContext): BatchSpec {
  const run = { spec, run_key: getRunKey(spec, context.registry) };
  return prepareBatch(run, code, assignAllShards(spec, context.registry), context).batch;
}

/** A plan for every shard, which references the files of `code` at their given URIs. */
export function createFullPlan(
  spec: RunSpec,
  output: OutputSpec,
  code: Code,
  registry: Registry,
): Plan {
  const run = { spec, run_key: getRunKey(spec, registry) };
  return createPlan(run, output, code, assignAllShards(spec, registry), registry);
}

function assignAllShards(spec: RunSpec, registry: Registry): BatchAssignment {
  const { count } = registry.getTask(spec).listShards(spec.output);
  return { batchNumber: 1, shardIndices: listIndices(count), failedAttemptCounts: new Map() };
}

/** The directory under which attempts write. */
export function getPlanOutputUri({ output, dataDirectory }: OutputLayout): string {
  return trimTrailingSlash(`${output.uri}/${dataDirectory?.attemptsPrefix ?? ""}`);
}

/** Undefined unless the run's plans have a `table`. */
export function createTableConfig(
  { plan_version = 1, output }: Pick<RunSpec, "plan_version" | "output">,
  registry: Registry,
): TableConfig | undefined {
  if (plan_version === 1 || output === null) return undefined;
  const type_system = registry.getFormat(output.format).typeSystem;
  const entries = (output.columns ?? []).map(({ name, type }) => [name, type] as const);
  return type_system && { schema: Object.fromEntries(entries), type_system };
}

function createPlan(
  run: RunRef,
  output: OutputSpec,
  code: Code,
  assignment: BatchAssignment,
  registry: Registry,
): Plan {
  const { run_id, retry, task, plan_version = 1 } = run.spec;
  const { format, num_samples, shard_size } = output;
  const uri = getPlanOutputUri(registry.getFormat(format).getLayout(run, output));
  const table = createTableConfig(run.spec, registry);
  const { batchNumber, shardIndices, failedAttemptCounts } = assignment;
  const remainingAttempts = shardIndices.flatMap((index) => {
    const count = failedAttemptCounts.get(index);
    return count === undefined ? [] : [[formatWorkId(index), retry.shard_tries - count] as const];
  });
  return {
    version: plan_version,
    run_id,
    run_key: run.run_key,
    batch: batchNumber,
    work: toRanges(shardIndices),
    tries: retry.shard_tries,
    tries_left: Object.fromEntries(remainingAttempts),
    timeout_s: retry.shard_timeout_s,
    output: { format, uri, num_samples, shard_size },
    receipts_uri: getReceiptsUri(run),
    end_uri: getEndMarkerUri(run, batchNumber),
    scratch_uri: `${getRunStagingUri(run)}/scratch`,
    code,
    task,
    ...(table && { table }),
  };
}
