import { splitIntoChunks } from "../../shared/client/support.ts";

type ShardState = "done" | "missing" | "failing" | "failed";

/** A range of shards rendered as one cell, with the shard count for each state. */
export type Cell = Record<ShardState, number> & { readonly first: number; readonly last: number };

export interface Grid {
  readonly shardsPerCell: number;
  /** Whether each cell shows its shard index. */
  readonly hasCellLabels: boolean;
  readonly rows: readonly (readonly Cell[])[];
}

const STATE_BY_CODE: Readonly<Record<string, ShardState>> = {
  d: "done",
  r: "failing",
  f: "failed",
};
const MAX_CELLS = 1000;
const MAX_LABELLED_CELLS = 200;

/** Groups shards `first` to `last` (inclusive) into cells of 1, 2, 5, 10, 20, ... shards. */
export function buildShardGrid(stateCodes: string, first: number, last: number): Grid {
  const shardCount = last - first + 1;
  const shardsPerCell = roundUpToStep(shardCount / MAX_CELLS);
  const cells: Cell[] = [];
  for (let start = first; start <= last; start += shardsPerCell) {
    const end = Math.min(start + shardsPerCell - 1, last);
    const cell = { first: start, last: end, done: 0, missing: 0, failing: 0, failed: 0 };
    for (const code of stateCodes.slice(start, end + 1))
      cell[STATE_BY_CODE[code] ?? "missing"] += 1;
    cells.push(cell);
  }
  const hasCellLabels = shardCount <= MAX_LABELLED_CELLS;
  return {
    shardsPerCell,
    hasCellLabels,
    rows: [...splitIntoChunks(cells, hasCellLabels ? 20 : 50)],
  };
}

/** Failure states take precedence, so a single failed shard is visible in a cell of any size. */
export function getCellClass(cell: Cell): string {
  if (cell.failed > 0) return "failed";
  if (cell.failing > 0) return "failing";
  if (cell.missing === 0) return "done";
  if (cell.done === 0) return "missing";
  return `partial partial-${Math.ceil((3 * cell.done) / (cell.done + cell.missing))}`;
}

/** Rounds up to the next value in the series 1, 2, 5, 10, 20, 50, ... */
function roundUpToStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}
