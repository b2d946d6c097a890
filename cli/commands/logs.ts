import type { RunLogs } from "../../shared/client/support.ts";
import type { Context, CommandResult } from "../context.ts";
import { formatCount, indentLines } from "../format.ts";
import { describeError } from "../views/status.ts";

export async function executeCommand(
  { client }: Context,
  runId: string,
  { local }: { readonly local?: boolean },
): Promise<CommandResult> {
  const logs = await client.logs(runId, { local });
  return { json: logs, text: formatLogs(logs) };
}

export function formatLogs(logs: RunLogs): string {
  if (logs.members)
    return logs.members
      .map((member) => `==== ${member.run_id}\n${formatLogs(member)}`)
      .join("\n\n");
  const failingOmitted = logs.failing - logs.failures.length;
  const recoveredOmitted = logs.recovered - logs.recovered_failures.length;
  const sections = [
    ...logs.batches.map(formatBatch),
    ...formatFailures(logs.recovered_failures, ", then succeeded"),
    recoveredOmitted > 0 &&
      `Not shown: ${formatCount(recoveredOmitted, "shard")} that failed, then succeeded.`,
    ...formatFailures(logs.failures, ""),
    failingOmitted > 0 && `And ${formatCount(failingOmitted, "more failing shard")}.`,
  ];
  return sections.filter(Boolean).join("\n\n") || "No batch has started.";
}

function formatBatch(batch: RunLogs["batches"][0]): string {
  const { id, state, failure, output, output_truncated, console_url } = batch;
  const placeholder = console_url === null ? "(no output)" : `(no output here; see ${console_url})`;
  return [
    `== Batch ${id}: ${state}`,
    failure?.message,
    output_truncated && "(earlier output dropped; only the last 1 MiB is shown)",
    output?.trimEnd() || placeholder,
  ]
    .filter(Boolean)
    .join("\n");
}

function formatFailures(failures: RunLogs["failures"], headingSuffix: string): string[] {
  return failures.map((failure) => {
    const { work_id, tries, output, traceback } = failure;
    const first = failures.find((other) => other.traceback === traceback) ?? failure;
    const isDuplicate = first !== failure && traceback !== "";
    return [
      `== Work ID ${work_id}: failed ${formatCount(tries, "time")}${headingSuffix}`,
      describeError(
        isDuplicate ? { ...failure, traceback: `(same traceback as ${first.work_id})` } : failure,
      ),
      ...(output.trim() ? ["Output:", indentLines(output)] : []),
    ].join("\n");
  });
}
