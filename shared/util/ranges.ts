import { sumBy } from "./collections.ts";

/** Both bounds are inclusive. */
export type IndexRange = [first: number, last: number];

/** `indices` must be in ascending order. */
export function toRanges(indices: Iterable<number>): IndexRange[] {
  const ranges: IndexRange[] = [];
  for (const index of indices) {
    const last = ranges.at(-1);
    if (last?.[1] === index - 1) last[1] = index;
    else ranges.push([index, index]);
  }
  return ranges;
}

/** Returns text such as `0-5, 9`. Indices beyond `maxRanges` ranges are given as a count. */
export function formatRanges(indices: Iterable<number>, maxRanges = Infinity): string {
  const ranges = toRanges(indices);
  const shown = ranges.slice(0, maxRanges).map(([a, b]) => (a === b ? `${a}` : `${a}-${b}`));
  const omittedCount = sumBy(ranges.slice(maxRanges), ([a, b]) => b - a + 1);
  return shown.join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}
