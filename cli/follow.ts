import { existsSync, realpathSync } from "node:fs";
import { formatInputs } from "./views/config.ts";
import type { RunStatus } from "../shared/client/index.ts";
import { formatPythonShellCommand } from "../shared/client/python-shell.ts";
import { formatRunCommand } from "../shared/client/support.ts";
import { isTerminal } from "../shared/client/support.ts";
import { formatCommand } from "../shared/client/support.ts";
import { type CommandResult, type Context, EXIT_CODES } from "./context.ts";
import { formatCount, formatDuration, formatFields, getElapsedSeconds } from "./format.ts";
import { applyInvocation } from "./invocation.ts";
import { createProgressReporter } from "./views/progress.ts";
import { describeQueuedRequests, describeRunReuse, hasRejectedRequest } from "./views/reuse.ts";
import {
  describeRejectedFollowUps,
  describeRowsWithoutValues,
  describeStatus,
  formatCost,
  getWaitReason,
  isLocal,
} from "./views/status.ts";

/** Fits a typical traceback, and truncates one caused by unbounded recursion. */
const MAX_TRACEBACK_LINES = 60;

function getExitCode({ state }: RunStatus): number {
  if (state === "failed") return EXIT_CODES.failed;
  return state === "cancelled" ? EXIT_CODES.cancelled : EXIT_CODES.success;
}

/** Formats a shell command with the flags needed to select this run. */
export function formatStatusCommand(
  name: string,
  status: RunStatus,
  { deploymentFlag }: Context,
): string {
  return applyInvocation(
    formatRunCommand(status, name, ...(isLocal(status) ? [] : deploymentFlag)),
  );
}

/** Shared by `run` and `resume`: follows a local run, or a Dataproc run if `wait` is set. */
export async function handleSubmittedRun(
  context: Context,
  status: RunStatus,
  wait: boolean | undefined,
): Promise<CommandResult> {
  for (const note of [...status.notes, ...describeQueuedRequests(status)])
    context.log(`Note: ${note}`);
  if (status.ended_at !== null && Date.parse(status.ended_at) < performance.timeOrigin) {
    context.log(`Note: This run had already ended as ${status.state}, and was not started again.`);
  }
  if (isLocal(status)) return followRun(context, status.run_id, { local: true });
  if (wait) {
    if (!isTerminal(status.state)) context.log(describeSubmission(context, status).text);
    return followRun(context, status.run_id, {});
  }
  if (isTerminal(status.state)) return reportFinalState(context, status, []);
  if ((await context.session.getDeployment()) === undefined) {
    context.log("Note: With no deployment, only `wait` or `status` publishes or retries the run.");
  }
  return describeSubmission(context, status);
}

/** Waits for the run and then its follow-up runs. `timeout` is the total, in milliseconds. */
export async function followRun(
  context: Context,
  runId: string,
  { local, timeout }: { readonly local?: boolean | undefined; readonly timeout?: number },
): Promise<CommandResult> {
  const deadline = timeout === undefined ? undefined : performance.now() + timeout;
  const reportProgress = createProgressReporter(context);
  const waitForRun = (id: string, isLocalRun: boolean | undefined): Promise<RunStatus> =>
    context.client.wait(id, {
      local: isLocalRun,
      timeoutMs: deadline && Math.max(deadline - performance.now(), 1),
      onStatus(status) {
        context.setInterruptHint(formatInterruptHint(status, context));
        reportProgress(status);
      },
    });

  const status = await waitForRun(runId, local);
  if (status.members) return reportFinalState(context, status, []);
  const followUps: RunStatus[] = [];
  for (const { run_id, refusal } of status.state === "published" ? status.follow_ups : []) {
    if (refusal === null) followUps.push(await waitForRun(run_id, isLocal(status)));
  }
  return reportFinalState(context, status, followUps);
}

function formatInterruptHint(status: RunStatus, context: Context): string {
  return isLocal(status)
    ? `Finished shards are kept. To continue, run: ${formatStatusCommand("resume", status, context)}`
    : `The run continues. To stop it, run: ${formatStatusCommand("cancel", status, context)}`;
}

async function reportFinalState(
  context: Context,
  status: RunStatus,
  followUps: readonly RunStatus[],
): Promise<CommandResult> {
  const runs = [status, ...followUps];
  const rejections = describeRejectedFollowUps(status);
  if (status.state === "published" && hasRejectedRequest(status))
    rejections.push(...describeQueuedRequests(status));
  const unsuccessfulRuns = runs.filter((run) => getExitCode(run) !== EXIT_CODES.success);
  for (const run of unsuccessfulRuns) context.log(describeStatus(run, MAX_TRACEBACK_LINES));
  for (const rejection of rejections) context.log(rejection);
  for (const { run_id, counters, spec } of status.members ?? runs) {
    if (!counters.skipped_rows || counters.skipped_rows !== spec.output?.num_samples) continue;
    context.log(
      `Warning: every row of ${run_id} was skipped: the annotator found no usable labels in the records' ` +
        `metadata. \`${applyInvocation(formatCommand("show", spec.output.uri))}\` lists the available labels.`,
    );
  }

  const text = runs.map((run) =>
    unsuccessfulRuns.includes(run) ? `${run.run_id}: ${run.state}` : describeSuccess(run),
  );
  if (unsuccessfulRuns.length === 0) {
    const splits = status.members?.filter(({ parent_run_id }) => parent_run_id === status.run_id);
    for (const run of splits ?? [status]) text.push(...(await describeDatasetAccess(run)));
  }
  const exitCode =
    unsuccessfulRuns.map(getExitCode)[0] ??
    (rejections.length > 0 ? EXIT_CODES.rejected : EXIT_CODES.success);
  const json = followUps.length === 0 ? status : { ...status, follow_up_runs: followUps };
  return { json, text: text.join("\n"), exitCode };
}

function describeSuccess(status: RunStatus): string {
  if (status.members) return status.members.map(describeSuccess).join("\n");
  const { run_id, spec, work, created_at, ended_at } = status;
  const { task, output } = spec;
  const cost = formatCost(status);
  const details = [
    output &&
      task.route !== "job" &&
      ("inputs" in task
        ? formatInputs(task.inputs)
        : formatCount(output.num_samples, task.route === "annotate" ? "row" : "sample")),
    ...describeRowsWithoutValues(status),
    output && formatCount(work.total, "shard"),
    formatDuration(getElapsedSeconds(created_at, ended_at)),
    cost && `cost ${cost}`,
  ];
  const summary = `${output ? "Published" : "Succeeded:"} ${run_id} (${details.filter(Boolean).join(", ")}).`;
  const reuse = describeRunReuse(status);
  return reuse ? `${summary}\n${reuse}.` : summary;
}

async function describeDatasetAccess({ spec }: RunStatus): Promise<string[]> {
  const { task, output } = spec;
  if (output === null) return [];
  const { uri, format } = output;
  const library = uri.startsWith("gs://") ? "signal-dataset[gcs]" : "signal-dataset";
  // The library rejects a root that is a symbolic link.
  const openExpression = `signal_dataset.open(${JSON.stringify(existsSync(uri) ? realpathSync(uri) : uri)})`;
  const annotationAccessor =
    task.route === "annotate" ? `.annotations[${JSON.stringify(task.name)}]` : "";
  const readInstructions: [string, string][] =
    format === "files" || format === "delta"
      ? [["Read", describeTableReader(uri, format, spec.layout_version)]]
      : [
          // pip rejects the library on Python 3.14, and it has no build for 3.15.
          ["Shell", await formatPythonShellCommand([library], "3.14")],
          ["Python", `import signal_dataset; print(${openExpression}${annotationAccessor}[0])`],
        ];
  return [
    formatFields([
      ["Dataset", uri],
      ["Inspect", applyInvocation(formatCommand("show", uri))],
      ...readInstructions,
    ]),
  ];
}

function describeSubmission(context: Context, status: RunStatus): CommandResult {
  const batch = status.batches.at(-1);
  const activeBatch = batch?.ended_at === null ? batch : undefined;
  const text = formatFields([
    ["Run", `${status.run_id} (${status.state})`],
    ["Reuse", describeRunReuse(status)],
    ["Batch", activeBatch?.id],
    ["Console", activeBatch?.console_url],
    ["Waiting", activeBatch ? null : getWaitReason(status)],
    ["Status", formatStatusCommand("status", status, context)],
    ["Wait", formatStatusCommand("wait", status, context)],
    ["Cancel", formatStatusCommand("cancel", status, context)],
  ]);
  return { json: status, text };
}

function describeTableReader(uri: string, format: string, layoutVersion = 1): string {
  if (format === "delta") return `${uri} with any Delta Lake reader`;
  if (layoutVersion === 2) return `${uri}/data with any Parquet reader`;
  return "only the files that its root.json lists: others may belong to unreferenced attempts";
}
