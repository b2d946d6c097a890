import type { ColumnProfile, Histogram, TableDescription } from "../../shared/client/support.ts";
import { formatCount, formatInteger, formatTable, truncateText } from "../format.ts";
import { escapeControlCharacters } from "../terminal.ts";

const MAX_LINE_LENGTH = 100;
const MAX_CELL_LENGTH = 32;
const MAX_TYPE_LENGTH = 60;
const MAX_LISTED_VALUES = 3;
const BAR_CHARACTERS = "·▁▂▃▄▅▆▇█";

/** Escapes line breaks and control characters, so that a value cannot imitate other output. */
export function escapeCell(text: string): string {
  const visibleText = escapeControlCharacters(text.replaceAll("\n", "\\n").replaceAll("\t", "\\t"));
  return visibleText.replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
}

function formatCell(text: string | null, maxLength = MAX_CELL_LENGTH): string {
  if (text === null) return "null";
  return text === "" || text === "null" ? `"${text}"` : truncateText(escapeCell(text), maxLength);
}

/** Names the rows that were read, if `profile` does not cover the whole table. */
export function formatNullCount(profile: ColumnProfile, table: TableDescription): string {
  const coverage =
    profile.row_count < table.row_count ? ` of ${formatInteger(profile.row_count)}` : "";
  return formatInteger(profile.null_count) + coverage;
}

/** Describes what the bars do not show. */
export function describeHistogram({ kind, bins, non_finite_count }: Histogram): string {
  if (kind === "values") {
    const values = bins
      .slice(0, MAX_LISTED_VALUES)
      .map(({ label, count }) => `${formatCell(label, 16)} (${formatInteger(count)})`);
    return [...values, ...(bins.length > MAX_LISTED_VALUES ? ["…"] : [])].join(", ");
  }
  if (kind === "lengths") {
    const edges = [bins[0]?.label.split(" ")[0], bins.at(-1)?.label.split(" ").at(-1)];
    return `length ${[...new Set(edges)].join(" to ")}`;
  }
  return non_finite_count > 0 ? `${formatInteger(non_finite_count)} NaN or infinite` : "";
}

/** States which parts of the profile do not cover the whole table. */
export function listProfileNotes(table: TableDescription): string[] {
  const { row_count, sampled_row_count, columns } = table;
  const unprofiledCount = columns.filter(({ profile }) => profile === null).length;
  return [
    sampled_row_count < row_count &&
      `Histograms are from a sample of ${formatCount(sampled_row_count, "row")}.`,
    columns.some(({ profile }) => profile !== null && profile.row_count < row_count) &&
      'Where nulls are "N of M", they and the range cover only M rows.',
    unprofiledCount > 0 &&
      `No profile for ${formatCount(unprofiledCount, "column")}: the table is too wide, or the files' types differ.`,
  ].filter((note) => note !== false);
}

function formatHistogram(histogram: Histogram): string {
  const maxCount = Math.max(...histogram.bins.map(({ count }) => count));
  const bars = histogram.bins.map(
    ({ count }) => BAR_CHARACTERS[Math.ceil((count / maxCount) * (BAR_CHARACTERS.length - 1))],
  );
  return `${bars.join("").padEnd(10)}  ${describeHistogram(histogram)}`;
}

export function formatColumns(table: TableDescription): string {
  const rows = table.columns.map(({ name, type, profile }) => [
    formatCell(name),
    truncateText(escapeCell(type), MAX_TYPE_LENGTH),
    ...(profile === null
      ? []
      : [
          formatNullCount(profile, table),
          ...[profile.min, profile.max].map((bound) => (bound === null ? "" : formatCell(bound))),
          profile.histogram ? formatHistogram(profile.histogram) : "",
        ]),
  ]);
  const heading = ["name", "type", "nulls", "min", "max", "histogram"];
  return [formatTable([heading, ...rows]), ...listProfileNotes(table)].join("\n");
}

/** Wraps the columns of a wide table into several blocks. */
export function formatFirstRows({ columns, rows }: TableDescription): string {
  const blocks: string[][][] = [];
  let lineLength = Infinity;
  for (const [index, { name }] of columns.slice(0, rows[0]?.length ?? 0).entries()) {
    const cells = [name, ...rows.map((row) => row[index] ?? null)].map((cell) => formatCell(cell));
    const width = Math.max(...cells.map(({ length }) => length)) + 2;
    if (lineLength + width > MAX_LINE_LENGTH) {
      blocks.push(cells.map(() => []));
      lineLength = 0;
    }
    lineLength += width;
    cells.forEach((cell, rowIndex) => blocks.at(-1)?.[rowIndex]?.push(cell));
  }
  return blocks.map(formatTable).join("\n\n");
}
