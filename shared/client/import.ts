import { convertToConfig, type ImportedConfig } from "../config/import/batch.ts";
import { PermanentError } from "../util/errors.ts";
import { createValidationError } from "./errors.ts";

/** `input` is a `gcloud dataproc batches submit` command, or a Batch as JSON or YAML. */
export function importConfig(input: string): ImportedConfig {
  try {
    return convertToConfig(input);
  } catch (error) {
    if (error instanceof PermanentError) throw createValidationError(error.message, error.remedy);
    throw error;
  }
}
