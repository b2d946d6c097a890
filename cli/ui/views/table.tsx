import type { FilesDescription } from "../../../shared/client/datasets.ts";
import type { Histogram, TableDescription } from "../../../shared/client/support.ts";
import { formatBytes, formatInteger } from "../../format.ts";
import {
  describeHistogram,
  escapeCell,
  formatNullCount,
  listProfileNotes,
} from "../../views/table.ts";
import { Command, PropertyList, type View } from "./components.tsx";

const BAR_WIDTH = 14;
const CHART_HEIGHT = 28;

/** A table's profile and first rows, or the first files of a dataset that is not a table. */
export function FilesSummary(summary: FilesDescription): View {
  const { table, files, file_count, bytes, record_count, version } = summary;
  return (
    <div id="sample-list" class="stack dataset">
      <PropertyList
        large
        entries={[
          [table ? "Rows" : "Records", formatInteger(table?.row_count ?? record_count)],
          ["Columns", table && formatInteger(table.columns.length)],
          ["Size", formatBytes(bytes)],
          ["Files", formatInteger(file_count)],
          ["Version", version?.toString()],
        ]}
      />
      {table ? (
        <>
          <Columns {...table} />
          {table.rows.length > 0 && <FirstRows {...table} />}
          <h3>Open it</h3>
          <p class="muted small">Start Python with the first line, and paste the second into it.</p>
          <Command text={table.open.shell} />
          <Command text={table.open.python} />
        </>
      ) : (
        <PropertyList entries={files.map(({ path, size }) => [formatBytes(size), path])} />
      )}
    </div>
  );
}

function Cell({ text }: { text: string | null }): View {
  if (text === null) return <td class="muted null">null</td>;
  return (
    <td class="value" title={escapeCell(text)}>
      {escapeCell(text)}
    </td>
  );
}

function Columns(table: TableDescription): View {
  return (
    <>
      <div class="scroll" role="region" aria-label="Columns" tabindex={0}>
        <table>
          <thead>
            <tr>
              {["Column", "Type", "Nulls", "Min", "Max", "Histogram"].map((heading) => (
                <th>{heading}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {table.columns.map(({ name, type, profile }) => (
              <tr>
                <td class="name">{escapeCell(name)}</td>
                <td>
                  <code>{escapeCell(type)}</code>
                </td>
                <Cell text={profile ? formatNullCount(profile, table) : ""} />
                <Cell text={profile?.min ?? ""} />
                <Cell text={profile?.max ?? ""} />
                <td>{profile?.histogram && <HistogramChart {...profile.histogram} />}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {listProfileNotes(table).map((note) => (
        <p class="muted small">{note}</p>
      ))}
    </>
  );
}

function HistogramChart(histogram: Histogram): View {
  const { bins } = histogram;
  const maxCount = Math.max(...bins.map(({ count }) => count));
  const labels = bins.map(({ label, count }) => `${escapeCell(label)}: ${formatInteger(count)}`);
  return (
    <div class="histogram">
      <svg role="img" aria-label={labels.join(", ")} width={10 * BAR_WIDTH} height={CHART_HEIGHT}>
        {bins.map(({ count }, index) => {
          const height = Math.ceil((count / maxCount) * CHART_HEIGHT);
          return (
            <rect
              x={index * BAR_WIDTH}
              y={CHART_HEIGHT - height}
              width={BAR_WIDTH - 2}
              height={height}
            >
              <title>{labels[index]}</title>
            </rect>
          );
        })}
      </svg>
      <span class="muted small">{describeHistogram(histogram)}</span>
    </div>
  );
}

function FirstRows({ columns, rows }: TableDescription): View {
  return (
    <>
      <h3>First rows</h3>
      <div class="scroll" role="region" aria-label="First rows" tabindex={0}>
        <table>
          <thead>
            <tr>
              {columns.slice(0, rows[0]?.length).map(({ name }) => (
                <th>{escapeCell(name)}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr>
                {row.map((text) => (
                  <Cell text={text} />
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}
