import * as z from "zod";
import { Code, OutputSpec, RunVersions, TaskSpec } from "./spec.ts";
import { Count, RunId, Uri, WorkId } from "./values.ts";

/** The version of a new run's plans and receipts. A worker lists those that it implements. */
export const CONTRACT_VERSION = 2;
export const ContractVersion = RunVersions.shape.plan_version.unwrap();

export const TableConfig = z.strictObject({
  /** The declared type of each column, such as `int64` or `list<float32>`. May be partial. */
  schema: z.record(z.string(), z.string()),
  type_system: z.enum(["parquet", "delta"]),
});
export type TableConfig = z.infer<typeof TableConfig>;

export const TABLE_VERSION_ERROR = "table is not allowed in version 1";

export function isTableValidForVersion(document: { version: number; table?: unknown }): boolean {
  return document.version !== 1 || document.table === undefined;
}

/** The staged file that specifies the work of one batch. */
export const Plan = z
  .strictObject({
    version: ContractVersion,
    run_id: RunId,
    run_key: z.string(),
    batch: z.int().positive(),
    /** The work IDs to generate, as inclusive ranges. */
    work: z.array(z.tuple([Count, Count])),
    /** Attempts per work ID in this batch, unless `tries_left` has a lower count. */
    tries: z.int().positive(),
    tries_left: z.record(WorkId, z.int().positive()),
    timeout_s: z.number().positive(),
    /** `uri` is the directory under which attempts write. */
    output: OutputSpec.omit({ columns: true }),
    /** Receipts go to `<receipts_uri>/<work_id>/<attempt>.json`. */
    receipts_uri: Uri,
    /** Where the driver writes its end marker. */
    end_uri: Uri,
    /** The prefix for data that must outlive an attempt, such as cached model responses. */
    scratch_uri: Uri,
    code: Code,
    task: TaskSpec,
    /** Present in version 2 for a row format. */
    table: TableConfig.optional(),
  })
  .refine(isTableValidForVersion, TABLE_VERSION_ERROR);
export type Plan = z.infer<typeof Plan>;
