import type { Preview } from "../../shared/client/dry-runs.ts";
import type { AnnotatePreview } from "../../shared/client/support.ts";
import {
  formatBytes,
  formatInteger,
  formatCount,
  formatDecimal,
  formatDuration,
  formatFields,
  formatTable,
} from "../format.ts";
import { formatInputs } from "./config.ts";

function describeRows({ rows, input_tokens, output_tokens }: AnnotatePreview): string {
  const lines = formatTable(rows.map(({ index, text }) => [String(index), text]));
  const tokens = `Tokens: ${formatInteger(input_tokens)} in, ${formatInteger(output_tokens)} out.`;
  return input_tokens > 0 ? `${lines}\n${tokens}` : lines;
}

function describeTransform(preview: Extract<Preview, { route: "transform" }>): string {
  const { input_row_count, output_row_count, seconds, fields, rows } = preview;
  const names = [...new Set(rows.flatMap((row) => Object.keys(row)))];
  const cells = rows.map((row) => names.map((name) => row[name] ?? ""));
  const counts = `${formatCount(input_row_count, "row")} into ${formatInteger(output_row_count)}`;
  return formatFields([
    ["Input", formatInputs(preview)],
    ["Transformed", `${counts}, in ${formatDecimal(seconds * 1000)} ms`],
    ["Fields", formatTable(Object.entries(fields))],
    ["First rows", rows.length > 0 ? formatTable([names, ...cells]) : null],
  ]);
}

export function describePreview(preview: Preview): string {
  if (preview.route === "transform") return describeTransform(preview);
  if (preview.route === "annotate") return describeRows(preview);
  const { samples, seconds_per_sample, total_bytes, core_hours, follow_up } = preview;
  const singleCoreTime = `${formatDuration(core_hours * 3600)} on one core`;
  return formatFields([
    [
      "Generated",
      `${formatCount(samples, "sample")}, ${formatDecimal(seconds_per_sample * 1000)} ms each`,
    ],
    ["Fields", formatTable(Object.entries(preview.fields))],
    [
      "Full run",
      `about ${formatBytes(total_bytes)} and ${formatDecimal(core_hours)} core-hours (${singleCoreTime})`,
    ],
    [
      "Captions",
      follow_up?.preview
        ? describeRows(follow_up.preview)
        : follow_up && "can be previewed once the dataset is published",
    ],
  ]);
}
