import type { FilesDescription, ShowOptions } from "../../shared/client/datasets.ts";
import type { ShowResponse } from "../../shared/client/support.ts";
import { splitIntoChunks } from "../../shared/client/support.ts";
import type { Context, CommandResult } from "../context.ts";
import {
  formatBytes,
  formatInteger,
  formatCount,
  formatFields,
  truncateText,
  formatTable,
} from "../format.ts";
import { formatColumns, formatFirstRows } from "../views/table.ts";

const MAX_LINE_LENGTH = 110;
const MAX_CELL_LENGTH = 20;
const RECORDS_PER_TABLE = 4;

export async function executeCommand(
  { client }: Context,
  dataset: string,
  flags: ShowOptions,
): Promise<CommandResult> {
  const summary = await client.show(dataset, flags);
  return {
    json: summary,
    text: "files" in summary ? describeFilesDataset(summary) : describeSignalDataset(summary),
  };
}

function formatEntries(entries: ShowResponse["labels"]): string {
  return formatTable(entries.map(({ name, text }) => [name, truncateText(text, MAX_LINE_LENGTH)]));
}

/** One row per label and one column per record, so many labels do not widen the table. */
function formatLabelTables({ samples }: ShowResponse): string {
  const names = new Set(samples.flatMap(({ labels }) => labels.map(({ name }) => name)));
  const formatCell = ({ labels }: ShowResponse["samples"][0], labelName: string): string =>
    truncateText(labels.find(({ name }) => name === labelName)?.text ?? "-", MAX_CELL_LENGTH);
  const tables = [...splitIntoChunks(samples, RECORDS_PER_TABLE)].map((group) =>
    formatTable([
      ["index", ...group.map(({ index }) => String(index))],
      ...[...names].map((name) => [name, ...group.map((sample) => formatCell(sample, name))]),
    ]),
  );
  return tables.join("\n\n");
}

function formatCaptionTable({ samples }: ShowResponse): string {
  return formatTable(
    samples.flatMap(({ index, captions }) =>
      captions.map(({ name, text }) => [String(index), name, text]),
    ),
  );
}

function describeSignalDataset(summary: ShowResponse): string {
  const { record_count, surveyed, labels } = summary;
  const fieldRows = summary.fields.map(({ name, dtype, shape, axes }) => [
    name,
    `${dtype}[${shape.map((length) => length ?? "*").join(", ")}]`,
    axes.join(", "),
  ]);
  const samplingNote =
    surveyed < record_count ? `\n(from the first ${formatInteger(surveyed)} records)` : "";
  return formatFields([
    ["Dataset", summary.uri],
    ["Records", formatInteger(record_count)],
    ["Snapshot", summary.snapshot_id],
    ["Metadata", formatEntries(summary.metadata)],
    ["Fields", formatTable(fieldRows)],
    ["Labels", labels.length > 0 ? formatEntries(labels) + samplingNote : null],
    ["Annotations", summary.annotation_sets.join(", ")],
    ["First", formatLabelTables(summary)],
    ["Captions", formatCaptionTable(summary)],
    ["PNG", summary.png],
  ]);
}

function describeFilesDataset(summary: FilesDescription): string {
  const { table, files } = summary;
  const size = `${formatBytes(summary.bytes)} in ${formatCount(summary.file_count, "file")}`;
  const fileRows = files.map(({ path, size: fileSize }) => [path, formatBytes(fileSize)]);
  return formatFields([
    ["Dataset", summary.uri],
    ["Version", summary.version?.toString()],
    ["Records", formatInteger(table?.row_count ?? summary.record_count)],
    ["Size", `${size}, from ${formatCount(summary.shard_count, "shard")}`],
    ["Run", summary.provenance?.run_id],
    ["Columns", table && formatColumns(table)],
    ["First", table ? formatFirstRows(table) : formatTable(fileRows)],
    ["Shell", table?.open.shell],
    ["Python", table?.open.python],
  ]);
}
