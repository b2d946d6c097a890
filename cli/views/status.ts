import type { RunStatus } from "../../shared/client/index.ts";
import type { WorkError } from "../../shared/client/support.ts";
import type { Batch } from "../../shared/client/support.ts";
import { isTerminal } from "../../shared/client/support.ts";
import {
  formatInteger,
  formatBytes,
  formatCount,
  formatDecimal,
  formatUsd,
  formatDuration,
  formatFields,
  indentLines,
  formatTimestamp,
  toSingleLine,
  getElapsedSeconds,
  truncateText,
} from "../format.ts";
import { applyInvocation } from "../invocation.ts";
import { describeMembers } from "./group.ts";
import { describeQueuedRequests, describeRunReuse, describeVersions } from "./reuse.ts";

/** These limits fit `status` on one screen; `logs` prints the full detail. */
const MAX_BATCHES = 3;
const MAX_VERSIONS = 5;
const DEFAULT_TRACEBACK_LINES = 8;
const BAR_WIDTH = 20;

export function isLocal({ spec }: RunStatus): boolean {
  return !("project" in spec.executor);
}

export function getStateLabel({ state, progress }: RunStatus): string {
  return progress.interrupted ? "interrupted" : state;
}

/** Rounds down, so 100% appears only when every shard is done. */
export function formatPercent({ work }: RunStatus): string {
  return `${Math.floor((100 * work.done) / work.total)}%`;
}

export function formatProgressBar({ work }: RunStatus): string {
  return "█".repeat(Math.floor((BAR_WIDTH * work.done) / work.total)).padEnd(BAR_WIDTH, "░");
}

export function formatShardProgress({ work }: RunStatus): string {
  return `${formatInteger(work.done)}/${formatCount(work.total, "shard")}`;
}

/** Returns the sample rate and the estimated time remaining, or `[]` until they are known. */
export function formatThroughput({ progress, spec, work }: RunStatus): string[] {
  const { rate_per_s, seconds_left } = progress;
  if (rate_per_s === null || seconds_left === null || spec.output === null) return [];
  const rate =
    "inputs" in spec.task
      ? `${formatBytes(Math.round((rate_per_s * spec.task.inputs.byte_count) / work.total))}/s`
      : `${formatDecimal((rate_per_s * spec.output.num_samples) / work.total)} samples/s`;
  return [rate, `${formatDuration(seconds_left)} left`];
}

/**
 * Undefined for a local run without priced tokens. A cluster's hourly cost cannot be attributed to
 * a run.
 */
export function formatCost({ spec, cost_usd, cost, batches }: RunStatus): string | undefined {
  if (!("project" in spec.executor) && cost.known_usd === 0) return undefined;
  if (cost_usd === null && cost.known_usd >= 0.01) return `at least ${formatUsd(cost.known_usd)}`;
  if (spec.executor.name === "dataproc_cluster") return "unknown";
  const isProvisional = cost_usd !== null && batches.some(({ usage_final }) => !usage_final);
  return formatUsd(cost_usd) + (isProvisional ? " so far" : "");
}

function describeMissingPrices({ cost }: RunStatus): string[] {
  const keys = cost.missing_prices.map((key) => `retry.prices.${key}`);
  return keys.length === 0 ? [] : [`The cost is incomplete without ${keys.join(", ")}.`];
}

function describeRecovered({ recovered }: RunStatus): string | undefined {
  if (recovered.count === 0) return undefined;
  return `${recovered.work_ids} (${formatCount(recovered.count, "shard")} succeeded after failing; \`logs\` has the errors)`;
}

export function describeRowsWithoutValues({ counters }: RunStatus): string[] {
  const counts = { skipped: counters.skipped_rows, failed: counters.failed_rows };
  return Object.entries(counts).flatMap(([status, rows]) =>
    rows ? `${formatInteger(rows)} ${status}` : [],
  );
}

/** Describes what the run is waiting for, with the retry time and deadline if there are any. */
export function getWaitReason({
  state,
  waiting,
  slot,
  batches,
  members,
}: RunStatus): string | undefined {
  if (members) return members.map(getWaitReason).find(Boolean);
  if (waiting) {
    const { cause, next_try_at, deadline } = waiting;
    return `${cause}\nNext retry at ${formatTimestamp(next_try_at)}; the deadline is ${formatTimestamp(deadline)}.`;
  }
  if (slot === "wanted") return "For a batch slot: the deployment has reached max_live_batches.";
  const lastBatch = batches.at(-1);
  if (lastBatch === undefined || lastBatch.project === null) return undefined;
  if (state === "cancelling") return "For Dataproc to confirm that the batch has stopped.";
  if (["creating", "pending"].includes(lastBatch.state)) return "For Dataproc to start the batch.";
  return isTerminal(state) && !lastBatch.closed
    ? "For the batch to end and report its usage."
    : undefined;
}

function describeBatch(batch: Batch, isRunInterrupted: boolean): string {
  const { id, state, work_count, created_at, ended_at, failure } = batch;
  const details = [
    failure?.kind === "interrupted" || (isRunInterrupted && ended_at === null)
      ? "interrupted"
      : state,
    work_count > 0 && `${formatCount(work_count, "shard")} assigned`,
    formatDuration(getElapsedSeconds(created_at, ended_at)),
    failure && failure.kind !== "interrupted" && truncateText(toSingleLine(failure.message), 80),
  ];
  return `${id}  ${details.filter(Boolean).join(", ")}`;
}

function describeBatches({ batches, progress }: RunStatus): string {
  const omittedCount = batches.length - MAX_BATCHES;
  return [
    ...(omittedCount > 0 ? [`(${formatInteger(omittedCount)} earlier)`] : []),
    ...batches.slice(-MAX_BATCHES).map((batch) => describeBatch(batch, progress.interrupted)),
  ].join("\n");
}

export function describeError(
  { message, traceback, index }: WorkError,
  maxLines = Infinity,
): string {
  const heading = index === null ? message : `At sample ${index}: ${message}`;
  const tracebackLines = traceback.trimEnd().split("\n");
  const visibleLines =
    tracebackLines.length > maxLines ? ["…", ...tracebackLines.slice(-maxLines)] : tracebackLines;
  return [heading, indentLines(visibleLines.join("\n"))].join("\n").trimEnd();
}

function describeFirstFailure(
  { failures, reason }: RunStatus,
  maxLines: number,
): string | undefined {
  const [first] = failures;
  if (first === undefined) return undefined;
  const [heading, ...tracebackLines] = describeError(first, maxLines).split("\n");
  const attemptSummary = `Work ID ${first.work_id}, ${formatCount(first.tries, "attempt")}.`;
  return [
    reason?.includes(first.message) ? attemptSummary : `${attemptSummary} ${heading}`,
    ...tracebackLines,
  ].join("\n");
}

export function describeStatus(
  status: RunStatus,
  tracebackLines = DEFAULT_TRACEBACK_LINES,
): string {
  const { work, progress, counters, created_at, ended_at } = status;
  const elapsed = formatDuration(getElapsedSeconds(created_at, ended_at));
  const exhaustedNote =
    work.failed > 0 ? ` (${formatInteger(work.failed)} with no attempts left)` : "";
  const { input_tokens = 0, output_tokens = 0 } = counters;
  const labels = Object.entries(status.labels).map(([key, value]) => `${key}=${value}`);
  return formatFields([
    ["Run", `${status.run_id} (${status.spec.executor.name})`],
    ["State", getStateLabel(status)],
    [
      "Started",
      `${formatTimestamp(created_at)}, ${ended_at ? `took ${elapsed}` : `${elapsed} ago`}`,
    ],
    [
      "Progress",
      work.total > 0
        ? `${formatProgressBar(status)} ${formatPercent(status)}  ${formatShardProgress(status)}`
        : null,
    ],
    ["Reuse", describeRunReuse(status)],
    ["Versions", describeVersions(status).slice(-MAX_VERSIONS).join("\n")],
    ["Speed", formatThroughput(status).join(", ")],
    ["Missing", progress.missing],
    ["Failing", progress.failing && progress.failing + exhaustedNote],
    ["Retried", describeRecovered(status)],
    ["Waiting", getWaitReason(status)],
    ["Batches", describeBatches(status)],
    ["Console", status.batches.at(-1)?.console_url],
    ["Cost", formatCost(status)],
    [
      "Tokens",
      input_tokens > 0
        ? `${formatInteger(input_tokens)} in, ${formatInteger(output_tokens)} out`
        : null,
    ],
    ["Rows", describeRowsWithoutValues(status).join(", ")],
    ["Labels", labels.join(", ")],
    ["Parent", status.parent_run_id],
    status.members
      ? ["Splits", describeMembers(status)]
      : ["Follow-up", [...new Set(status.follow_ups.map(({ run_id }) => run_id))].join(", ")],
    [
      "Notes",
      [
        ...status.notes,
        ...describeQueuedRequests(status),
        ...describeMissingPrices(status),
        ...describeRejectedFollowUps(status),
      ].join("\n"),
    ],
    ["Root", status.root],
    [
      "Failure",
      describeFirstFailure(
        status.members?.find(({ failures }) => failures.length > 0) ?? status,
        tracebackLines,
      ),
    ],
    ["Reason", status.reason],
    ["Next", status.next_step && applyInvocation(status.next_step)],
  ]);
}

export function describeRejectedFollowUps(status: RunStatus): string[] {
  return (status.members ?? [status])
    .flatMap(({ follow_ups }) => follow_ups)
    .flatMap(({ run_id, refusal }) =>
      refusal === null ? [] : `The follow-up run ${run_id} was rejected: ${refusal}`,
    );
}
