import * as z from "zod";
import { Count } from "./values.ts";

/** Counts the sampled values that are not null. */
const Histogram = z.object({
  /** Equal `ranges` of values, the most frequent `values`, or ranges of the values' `lengths`. */
  kind: z.enum(["ranges", "values", "lengths"]),
  bins: z.array(z.object({ label: z.string(), count: Count })),
  /** NaN and infinite values, which are in no bin. */
  non_finite_count: Count,
});
export type Histogram = z.infer<typeof Histogram>;

const ColumnProfile = z.object({
  /** The number of rows that `null_count`, `min` and `max` cover. */
  row_count: Count,
  null_count: Count,
  min: z.string().nullable(),
  max: z.string().nullable(),
  histogram: Histogram.nullable(),
});
export type ColumnProfile = z.infer<typeof ColumnProfile>;

/** The response to `show_table`. Every string in it comes from the table, and is untrusted. */
export const TableProfile = z.object({
  /** Null if the table has too many files to read every footer. */
  row_count: Count.nullable(),
  sampled_row_count: Count,
  columns: z.array(
    z.object({ name: z.string(), type: z.string(), profile: ColumnProfile.nullable() }),
  ),
  /** The first rows, as text. A very wide table has cells only for its leading columns. */
  rows: z.array(z.array(z.string().nullable())),
});
export type TableProfile = z.infer<typeof TableProfile>;
