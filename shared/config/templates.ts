import { createNarrowbandFiles } from "./templates/narrowband-baseline.ts";
import { createTableFiles } from "./templates/table.ts";
import { createSparkJobFiles } from "./templates/spark-job.ts";
import type { Template } from "./templates/template.ts";
import { createTransformFiles } from "./templates/transform.ts";

/** `init` writes this beside the config, so that editors find the schema with no network. */
export const SCHEMA_FILE = "config.schema.json";

/** Precedes the `config.yaml` of every template. */
export const CONFIG_HEADER = `# yaml-language-server: $schema=./${SCHEMA_FILE}\n#\n`;

/** The templates of `init`, by name. */
export const TEMPLATES: ReadonlyMap<string, Template> = new Map([
  ["narrowband-baseline", createNarrowbandFiles],
  ["table", createTableFiles],
  ["transform", createTransformFiles],
  ["spark-job", createSparkJobFiles],
]);
