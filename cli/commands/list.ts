import type { RunState, RunStatus } from "../../shared/client/index.ts";
import { createValidationError } from "../../shared/client/errors.ts";
import { quoteShellWord } from "../../shared/client/support.ts";
import type { Context, CommandResult } from "../context.ts";
import {
  formatDuration,
  indentLines,
  formatTimestamp,
  toSingleLine,
  getElapsedSeconds,
  truncateText,
  formatTable,
} from "../format.ts";
import {
  formatCost,
  formatShardProgress,
  formatThroughput,
  getStateLabel,
} from "../views/status.ts";
import { formatProblems } from "../invocation.ts";

interface Flags {
  readonly state?: RunState | "rejected";
  readonly label?: Record<string, string>;
  readonly limit: number;
  readonly after?: string;
  readonly local?: boolean;
}

export async function executeCommand(context: Context, flags: Flags): Promise<CommandResult> {
  const { state, label, limit, after, local } = flags;
  if (state === "rejected") return listRejections(context, flags);
  const page = await context.client.list({ state, labels: label, limit, after, local });
  if (page.runs.length === 0) return { json: page, text: "No runs." };
  const heading = ["RUN", "STATE", "EXECUTOR", "PROGRESS", "COST", "AGE", "NOTE"];
  const nextPageHint =
    page.next === null ? [] : [`For the next page, add: --after ${quoteShellWord(page.next)}`];
  return {
    json: page,
    text: [formatTable([heading, ...page.runs.map(formatRunRow)]), ...nextPageHint].join("\n"),
  };
}

function formatRunRow(status: RunStatus): string[] {
  const { run_id, spec, work, created_at, reason, waiting } = status;
  return [
    run_id,
    getStateLabel(status),
    spec.executor.name.replace("dataproc_", ""),
    work.total > 0 ? formatShardProgress(status) : "-",
    formatCost(status) ?? "-",
    formatDuration(getElapsedSeconds(created_at, null)),
    truncateText(reason ?? waiting?.cause ?? formatThroughput(status).join(", "), 50),
  ];
}

async function listRejections({ client }: Context, flags: Flags): Promise<CommandResult> {
  const { limit, local, label, after } = flags;
  if (label !== undefined || after !== undefined) {
    throw createValidationError(
      "--state rejected does not support --label or --after.",
      "Use --limit to list more rejections.",
    );
  }
  const rejections = await client.rejections({ limit, local });
  const entries = rejections.map(({ created_at, run_id, source, problems }) => {
    const heading = toSingleLine(
      [formatTimestamp(created_at), run_id, source].filter(Boolean).join("  "),
    );
    return `${heading}\n${indentLines(formatProblems(problems))}`;
  });
  return { json: { rejections }, text: entries.join("\n\n") || "No rejections." };
}
