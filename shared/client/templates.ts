import { loadRegistry } from "../app/wiring.ts";
import { formatConfigJsonSchema } from "../config/schema.ts";

export { CONFIG_HEADER, SCHEMA_FILE, TEMPLATES } from "../config/templates.ts";

/** The content of config.schema.json. */
export async function getConfigJsonSchema(): Promise<string> {
  return formatConfigJsonSchema(await loadRegistry());
}
