import type { RunStatus } from "../../../shared/client/support.ts";
import { formatInteger } from "../../format.ts";
import { isLocal } from "../../views/status.ts";
import { buildRunUrl } from "../links.ts";
import { type Cell, getCellClass, buildShardGrid } from "../shard-grid.ts";
import { PropertyList, type View } from "./components.tsx";

const STATE_LABELS = [
  ["done", "done"],
  ["missing", "missing"],
  ["failing", "retrying"],
  ["failed", "failed"],
] as const;

export interface ShardMapProps {
  readonly run: RunStatus;
  /** One state code character per work ID. */
  readonly shards: string;
  readonly from?: number | undefined;
  readonly to?: number | undefined;
}

export function ShardMap({ run, shards, from = 0, to = Infinity }: ShardMapProps): View {
  const first = Math.min(from, shards.length - 1);
  const last = Math.max(first, Math.min(to, shards.length - 1));
  const { rows, shardsPerCell, hasCellLabels } = buildShardGrid(shards, first, last);
  const cells = rows.flat();
  const formatShardCount = (state: (typeof STATE_LABELS)[number][0]): string =>
    formatInteger(cells.reduce((sum, cell) => sum + cell[state], 0));
  const isZoomed = last - first + 1 < shards.length;
  return (
    <section class="card" id="shards" aria-label="Shards">
      <div class="row space-between">
        <h2>Shards</h2>
        <ul class="row legend small">
          {STATE_LABELS.map(([state, name]) => (
            <li>
              <span class={`cell ${state}`} />
              {`${formatShardCount(state)} ${name}`}
            </li>
          ))}
        </ul>
      </div>
      {/* Hidden from screen readers: the legend, ranges and form are the accessible equivalent. */}
      <div class={hasCellLabels ? "map numbered" : "map"} aria-hidden="true">
        {rows.map((row) => (
          <div>
            {!hasCellLabels && <small>{formatInteger(row[0]?.first ?? 0)}</small>}
            {row.map((cell) => (
              <a
                class={`cell ${getCellClass(cell)}`}
                title={describeCell(cell)}
                href={
                  cell.last > cell.first
                    ? buildRunUrl(run.run_id, isLocal(run), { from: cell.first, to: cell.last })
                    : undefined
                }
                tabindex={-1}
              >
                {hasCellLabels && String(cell.first)}
              </a>
            ))}
          </div>
        ))}
      </div>
      {(isZoomed || !hasCellLabels) && (
        <div class="row space-between small">
          <p class="muted">
            {shardsPerCell > 1 &&
              `Each cell represents ${formatInteger(shardsPerCell)} shards; click one to zoom in. `}
            {isZoomed && <a href={buildRunUrl(run.run_id, isLocal(run))}>Show all shards</a>}
          </p>
          <form class="row" action="/run" data-preserve>
            <input type="hidden" name="id" value={run.run_id} />
            {isLocal(run) && <input type="hidden" name="local" value="1" />}
            <label>
              From <input type="number" name="from" min={0} value={first} required />
            </label>
            <label>
              to <input type="number" name="to" min={0} value={last} required />
            </label>
            <button>Show</button>
          </form>
        </div>
      )}
      <PropertyList
        entries={[
          ["Missing", run.progress.missing],
          ["Failing", run.progress.failing],
        ]}
      />
    </section>
  );
}

function describeCell(cell: Cell): string {
  const presentStates = STATE_LABELS.filter(([state]) => cell[state] > 0);
  if (cell.first === cell.last) return `Shard ${cell.first}: ${presentStates[0]?.[1]}`;
  const counts = presentStates.map(([state, name]) => `${cell[state]} ${name}`);
  return `Shards ${cell.first}-${cell.last}: ${counts.join(", ")}`;
}
