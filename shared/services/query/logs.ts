import { isGroup } from "../../domain/run/group.ts";
import type { FailingShard } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { listObjects } from "../../ports/object-operations.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import type { WorkError } from "../../schema/receipt.ts";
import type { Batch, Run } from "../../schema/run.ts";
import { formatWorkId } from "../../schema/values.ts";
import { readShardProgress } from "../../store/blocks.ts";
import { loadMembers } from "../../store/groups.ts";
import { readAttemptError } from "../../store/receipts.ts";
import { sumBy } from "../../util/collections.ts";
import { PermanentError } from "../../util/errors.ts";

const MAX_REPORTED_FAILURES = 20;
/** Only the end of each batch's output is read. */
const MAX_OUTPUT_BYTES = 1024 * 1024;

interface BatchOutput {
  /** Null if the executor stores no readable output. See `console_url`. */
  readonly output: string | null;
  readonly output_truncated: boolean;
}

const NO_OUTPUT: BatchOutput = { output: null, output_truncated: false };

type ShardError = WorkError & { readonly work_id: string; readonly tries: number };

export interface RunLogs {
  readonly run_id: string;
  readonly batches: readonly (Pick<Batch, "id" | "state" | "failure" | "console_url"> &
    BatchOutput)[];
  /** The first few failing shards, each with the full error of its last attempt. */
  readonly failures: readonly ShardError[];
  readonly failing: number;
  /** The same for the shards that succeeded after failing. `tries` counts the failed attempts. */
  readonly recovered_failures: readonly ShardError[];
  readonly recovered: number;
  /** Only for a config with `run.splits`, whose own run has no batches. */
  readonly members?: readonly RunLogs[];
}

export async function readLogs(run: Run, context: ServiceContext): Promise<RunLogs> {
  if (isGroup(run, context.registry)) {
    const runs = await loadMembers(run, context);
    const members = await Promise.all(runs.map((member) => readLogs(member, context)));
    const empty = { batches: [], failures: [], failing: 0, recovered_failures: [], recovered: 0 };
    return { run_id: run.run_id, ...empty, members };
  }
  const { failing, recovered } = await readShardProgress(run, context);
  const readBatch = async ({ id, state, failure, console_url, output_uri }: Batch) => {
    const output = output_uri === null ? NO_OUTPUT : await readOutput(output_uri, context.objects);
    return { id, state, failure, console_url, ...output };
  };
  const [batches, failures, recovered_failures] = await Promise.all([
    Promise.all(run.batches.map(readBatch)),
    readShardErrors(run, failing, context),
    readShardErrors(run, recovered, context),
  ]);
  return {
    run_id: run.run_id,
    batches,
    failures,
    failing: failing.length,
    recovered_failures,
    recovered: recovered.length,
  };
}

async function readShardErrors(
  run: Run,
  shards: readonly FailingShard[],
  context: ServiceContext,
): Promise<ShardError[]> {
  const errors = shards.slice(0, MAX_REPORTED_FAILURES).map(async (shard) => {
    const error = await readAttemptError(run, shard, context);
    return error
      ? [{ ...error, work_id: formatWorkId(shard.index), tries: shard.attemptCount }]
      : [];
  });
  return (await Promise.all(errors)).flat();
}

/** Reads at most `MAX_OUTPUT_BYTES` in total, from the end of the objects under `prefix`. */
async function readOutput(prefix: string, objects: ObjectStore): Promise<BatchOutput> {
  try {
    const newestFirst = (await listObjects(objects, [prefix])).sort((a, b) =>
      a.uri < b.uri ? 1 : -1,
    );
    if (newestFirst.length === 0) return NO_OUTPUT;
    let bytes = Buffer.alloc(0);
    for (const { uri } of newestFirst) {
      if (bytes.length >= MAX_OUTPUT_BYTES) break;
      const part = await objects.read(uri, { tailBytes: MAX_OUTPUT_BYTES - bytes.length });
      if (part) bytes = Buffer.concat([part.bytes, bytes]);
    }
    const output_truncated = sumBy(newestFirst, ({ size }) => size) > MAX_OUTPUT_BYTES;
    return { output: bytes.toString(), output_truncated };
  } catch (error) {
    if (!(error instanceof PermanentError)) throw error;
    return { ...NO_OUTPUT, output: `(not shown: ${error.message})` };
  }
}
