import * as z from "zod";
import { Inspection } from "./worker.ts";

/** The response to `inspect`, with the invalid column types in the request's `table`. */
export const TableInspection = Inspection.extend({
  table_problems: z
    .array(z.object({ column: z.string(), cause: z.string(), fix: z.string() }))
    .optional(),
});
export type TableInspection = z.infer<typeof TableInspection>;
