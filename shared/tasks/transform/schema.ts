import * as z from "zod";
import { createStorageBlock } from "../../config/schema.ts";
import type { Registry } from "../../extension/context.ts";
import { RequirementsPath, RunBlock } from "../../schema/config-blocks.ts";
import {
  createBlockSchema,
  createEnumSchema,
  createIntegerSchema,
  createPatternSchema,
  Settings,
  Text,
  TextList,
  TextMap,
} from "../../schema/config-values.ts";

export const FILE_FORMATS = ["parquet", "jsonl", "csv", "binary"] as const;
const MAX_INPUTS = 100;

const TransformBlock = createBlockSchema({
  input: z
    .preprocess(
      (value) => (typeof value === "string" ? [value] : value),
      TextList.max(MAX_INPUTS).meta({ type: ["string", "array"] }),
    )
    .describe("A file, glob, directory or published dataset; or a list of them."),
  function: Text.describe("./file.py:function, ./file.py:Class, or a plugin's name."),
  settings: Settings.describe("The first argument of the function, or of the class."),
  format: createEnumSchema(FILE_FORMATS).describe("Default: by each file's extension."),
  columns: TextList.describe("The columns to read. Default all."),
  batch_size: createIntegerSchema(1, 2 ** 24).describe(
    "Rows in one call. Default 1024, or 64 records of a Signal Dataset.",
  ),
  shard_bytes: createIntegerSchema(1).describe(
    "Stored input bytes in each shard. Default: by the total size, up to 128 MiB.",
  ),
  column_types: TextMap.describe("CSV and JSON Lines: the type of each column, such as string."),
  encoding: Text.describe("CSV and JSON Lines: the text encoding. Default utf-8."),
  delimiter: createPatternSchema(
    /^[\t !#-~]$/,
    "one ASCII character other than a double quote",
    '";" or "\\t"',
  ).describe("CSV: the field delimiter. Default: a comma, semicolon, tab or |, by the header."),
  skip_rows: createIntegerSchema(0, 1000).describe("CSV: the number of lines above the header."),
});
export type TransformBlock = z.infer<typeof TransformBlock>;

export function createTransformSchema(registry: Registry) {
  return z
    .object({
      transform: TransformBlock.describe("Applies a function to existing data."),
      storage: createStorageBlock(registry),
      run: RunBlock,
      requirements: RequirementsPath,
    })
    .partial();
}
