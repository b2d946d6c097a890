import { writeFileSync } from "node:fs";
import { getConfigJsonSchema } from "../shared/client/templates.ts";

writeFileSync(new URL("../config.schema.json", import.meta.url), await getConfigJsonSchema());
