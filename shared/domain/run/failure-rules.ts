// Each rule returns the failed state if the run must stop, and otherwise undefined.
import type { DomainContext, Registry } from "../../extension/context.ts";
import type { WorkError } from "../../schema/receipt.ts";
import type { Batch, Run } from "../../schema/run.ts";
import { formatWorkId, getAttemptBatchNumber } from "../../schema/values.ts";
import { takeLastWhile } from "../../util/collections.ts";
import { formatRanges } from "../../util/ranges.ts";
import { type FailingShard, listExhaustedShards, type ShardProgress } from "../shards/progress.ts";
import { countsAgainstCap } from "./batches.ts";
import { formatRunCommand } from "./commands.ts";
import { estimateCost } from "./cost.ts";
import { createFailedState, type TerminalState } from "./lifecycle.ts";
import { getReceiptUri, parseUploadBucket } from "./locations.ts";
import { getCurrentCode, listBatchesSinceResume } from "./states.ts";

/** If this many shards fail with one error signature before any succeeds, all are assumed to. */
const UNIFORM_FAILURE_COUNT = 5;

export function checkCostLimit(
  run: Run,
  { tokensSinceResume }: ShardProgress,
  context: DomainContext,
): TerminalState | undefined {
  const cap = run.spec.retry.max_cost_usd;
  if (cap === null) return undefined;
  const usages = listBatchesSinceResume(run).map(({ usage }) => usage);
  const cost = estimateCost(run.spec, usages, tokensSinceResume, context).known_usd;
  if (cost <= cap) return undefined;
  const reason = `The run has cost about $${cost.toFixed(2)}, past retry.max_cost_usd ($${cap}).`;
  return createFailedState(run, reason, "A resume may spend as much again.");
}

/** Counts only shards that have no attempts left, so it never stops a run that could publish. */
export function checkUniformFailure(
  run: Run,
  progress: ShardProgress,
  registry: Registry,
): TerminalState | undefined {
  const exhausted = listExhaustedShards(run, progress);
  const signatures = new Set(exhausted.map(({ errorSignature }) => errorSignature));
  if (exhausted.length < UNIFORM_FAILURE_COUNT || signatures.size > 1) return undefined;
  for (const { attempt } of progress.committed.values()) {
    if (getAttemptBatchNumber(attempt) > run.counts_after_batch) return undefined;
  }
  const note = " The first shards all failed with the same error, so the rest were not attempted.";
  return createShardFailureState(run, exhausted, note, registry);
}

/** `lastBatch` has ended, and work is missing. */
export function checkRetryLimits(
  run: Run,
  progress: ShardProgress,
  lastBatch: Batch,
  registry: Registry,
): TerminalState | undefined {
  const { retry } = run.spec;
  const { failure } = lastBatch;
  const failRun = (cause: string, remedy = failure?.remedy): TerminalState => {
    const outcome = failure ? `failed: ${failure.message}` : "left work missing.";
    const parts = [
      cause,
      `Batch ${lastBatch.id} ${outcome}`,
      describeUnusableAttempt(run, progress),
    ];
    const defaultRemedy = `Read the logs with: ${formatRunCommand(run, "logs")}\nFix the cause.`;
    return createFailedState(run, parts.filter(Boolean).join(" "), remedy ?? defaultRemedy);
  };

  if (failure?.kind === "permanent") return failRun("");
  const exhausted = listExhaustedShards(run, progress);
  if (exhausted.length > 0 && run.work.done + exhausted.length === run.work.total) {
    return createShardFailureState(run, exhausted, "", registry);
  }
  if (!countsAgainstCap(lastBatch)) return undefined;

  const billed = listBatchesSinceResume(run).filter(countsAgainstCap);
  const programFailures = billed.filter((batch) =>
    ["program", "memory"].includes(batch.failure?.kind ?? ""),
  );
  const { idempotent } = registry.getTask(run.spec);
  if (!idempotent && programFailures.length >= retry.shard_tries) return failRun("");

  // A batch that widens the schema makes progress although it can reduce `work.done`.
  const shardsPerBatch = billed
    .filter(({ number }) => number > progress.schemaChangeBatchNumber)
    .map((batch, index, all) => (all[index + 1]?.done_before ?? run.work.done) - batch.done_before);
  const batchesWithoutProgress = takeLastWhile(shardsPerBatch, (count) => count <= 0).length;
  if (failure?.kind === "ttl" && batchesWithoutProgress > 0) {
    return failRun("No work was finished in time.", "Raise executor.dataproc.ttl.");
  }
  if (batchesWithoutProgress >= Math.max(2, retry.shard_tries)) {
    return failRun(`${batchesWithoutProgress} batches in a row finished nothing.`);
  }
  if (billed.length >= retry.max_batches) {
    return failRun(`The run has used its ${retry.max_batches} batches (retry.max_batches).`);
  }
  return undefined;
}

function describeUnusableAttempt(run: Run, { unusable }: ShardProgress): string {
  if (unusable === undefined) return "";
  const uri = getReceiptUri(run, formatWorkId(unusable.index), unusable.attempt);
  return unusable.isInvalidated
    ? `The stored objects did not match the receipt ${uri}.`
    : `The receipt ${uri} was not valid; the bad_receipts collection has the reason.`;
}

function createShardFailureState(
  run: Run,
  exhausted: readonly FailingShard[],
  note: string,
  registry: Registry,
): TerminalState {
  const { retry, executor } = run.spec;
  const workId = formatWorkId(exhausted[0]?.index ?? 0);
  const failure = run.failures.find(({ work_id }) => work_id === workId);
  const otherIndices = exhausted.slice(1).map(({ index }) => index);
  const reason = [
    `Work ID ${workId} failed ${retry.shard_tries === 1 ? "its only attempt" : `all ${retry.shard_tries} attempts`}`,
    typeof failure?.index === "number" ? ` at sample ${failure.index}` : "",
    failure ? `: ${failure.message}` : ".",
    otherIndices.length > 0
      ? `\nAlso out of attempts: ${formatRanges(otherIndices, 10)}.${note}`
      : "",
  ].join("");
  const remedies: Partial<Record<WorkError["kind"], string>> = {
    storage: "Free some space, or make the path writable.",
    memory: registry.getExecutor(executor.name).outOfMemoryRemedy,
  };
  const remedy = failure && remedies[failure.kind];
  if (remedy || registry.getTask(run.spec).program !== "worker") {
    return createFailedState(run, reason, remedy);
  }
  // An unnecessary config argument is harmless, so any URI that resembles an upload counts.
  const mayBeUploaded = getCurrentCode(run).files.some(({ uri }) => parseUploadBucket(uri));
  const configNote = mayBeUploaded ? ", add the config's path to" : "";
  const next_step = [
    `Reproduce it with: ${formatRunCommand(run, "replay", workId)}`,
    `Once the cause is fixed, run: ${formatRunCommand(run, "resume")}`,
    `If the fix changes the code${configNote}: ${formatRunCommand(run, "resume", "--new-code")}`,
  ].join("\n");
  return { state: "failed", reason, next_step };
}
