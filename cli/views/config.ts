import type { ValidationSummary } from "../../shared/client/validation.ts";
import { formatBytes, formatCount, formatFields, indentLines } from "../format.ts";

export function formatInputs(inputs: NonNullable<ValidationSummary["inputs"]>): string {
  return `${formatCount(inputs.file_count, "input file")} of ${formatBytes(inputs.byte_count)}`;
}

export function describeWork({
  run_id,
  executor,
  output,
  work_count,
  inputs,
  follow_up,
  members,
}: ValidationSummary): string {
  if (members) return members.map(describeWork).join("\n\n");
  const unit = output?.format === "annotation_set" ? "row" : "sample";
  const work =
    output?.num_samples === undefined || work_count === null
      ? null
      : `${inputs ? formatInputs(inputs) : formatCount(output.num_samples, unit)} in ${formatCount(work_count, "shard")}`;
  return formatFields([
    ["Run", run_id],
    ["Executor", executor],
    ["Work", work],
    ["Output", output?.uri],
    ["Follow-up", follow_up && `the annotation run ${follow_up}`],
  ]);
}

export function formatValidationNotes({ notes, unchecked }: ValidationSummary): string[] {
  const formatSection = (title: string, lines: readonly string[]): string[] =>
    lines.length === 0 ? [] : ["", title, ...lines.map((line) => indentLines(line))];
  return [...formatSection("Notes:", notes), ...formatSection("Checks skipped:", unchecked)];
}
