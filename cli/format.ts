/** Aligns columns. Newlines in cells are replaced, so a cell cannot be mistaken for a row. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map(toSingleLine));
  const widths: number[] = [];
  for (const row of cells) {
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  }
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** Formats one name-value pair per line, omitting pairs with an empty value. */
export function formatFields(
  rows: readonly (readonly [string, string | null | undefined])[],
): string {
  const nonEmptyRows = rows.flatMap(([name, value]) => (value ? [{ name, value }] : []));
  const width = Math.max(...nonEmptyRows.map(({ name }) => name.length)) + 2;
  return nonEmptyRows
    .map(({ name, value }) => name.padEnd(width) + indentLines(value, width).trimStart())
    .join("\n");
}

export function indentLines(text: string, spaces = 2): string {
  return text.trimEnd().replace(/^(?=.)/gm, " ".repeat(spaces));
}

export function toSingleLine(text: string): string {
  return text.replace(/[\t\n]+/g, " ");
}

export function truncateText(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}

/** Adds thousands separators. Avoids Intl, whose data takes longer to load than `status` to run. */
export function formatInteger(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function formatCount(value: number, singular: string, plural = `${singular}s`): string {
  return `${formatInteger(value)} ${value === 1 ? singular : plural}`;
}

/** Rounds to three significant digits, or to an integer if `value` is at least 100. */
export function formatDecimal(value: number): string {
  return value >= 100 ? formatInteger(value) : String(Number(value.toPrecision(3)));
}

export function formatBytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${formatDecimal(size / 1024 ** power)} ${units[power]}`;
}

export function formatDuration(seconds: number): string {
  const totalSeconds = Math.max(0, Math.round(seconds));
  const [minutes, hours] = [Math.floor(totalSeconds / 60), Math.floor(totalSeconds / 3600)];
  if (totalSeconds < 60) return `${totalSeconds}s`;
  if (hours === 0) return `${minutes}m ${totalSeconds % 60}s`;
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

export function getElapsedSeconds(from: string, to: string | null): number {
  return ((to === null ? Date.now() : Date.parse(to)) - Date.parse(from)) / 1000;
}

export function formatTimestamp(time: string): string {
  return `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;
}

/** A null cost and a cost below one cent are both distinguished from $0.00. */
export function formatUsd(usd: number | null): string {
  if (usd === null) return "unknown";
  if (usd > 0 && usd < 0.005) return "<$0.01";
  const cents = Math.round(usd * 100);
  return `$${formatInteger(Math.floor(cents / 100))}.${String(cents % 100).padStart(2, "0")}`;
}
