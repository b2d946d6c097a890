// Converts a `gcloud dataproc batches submit` command to the Batch that it would create.
import { split } from "shlex";
import { PermanentError } from "../../util/errors.ts";
import { mergeDeep, type PlainObject } from "../../util/json.ts";

export const SUBMIT_COMMAND = /^(?!\s*#).*?\b(gcloud\s.*\bdataproc\s+batches\s+submit\s)/m;
/** Ends at the first newline, comment or shell operator that is outside quotes and templates. */
const COMMAND_TEXT = /^(?:\{\{[^{}\n]*\}\}|(?!\s#)[^'"\\\n|;&>]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*/s;

type ValueKind = "text" | "list" | "map";

const RUNTIME = "batch.runtime_config";
const EXECUTION = "batch.environment_config.execution_config";
const PERIPHERALS = "batch.environment_config.peripherals_config";

/** The field of each flag. `*` is the field of the workload type. */
const FLAGS: Readonly<Record<string, readonly [string, ValueKind?]>> = {
  project: ["project_id"],
  region: ["region"],
  batch: ["batch_id"],
  labels: ["batch.labels", "map"],
  class: ["*.main_class"],
  jar: ["*.main_jar_file_uri"],
  jars: ["*.jar_file_uris", "list"],
  files: ["*.file_uris", "list"],
  "py-files": ["*.python_file_uris", "list"],
  archives: ["*.archive_uris", "list"],
  vars: ["*.query_variables", "map"],
  version: [`${RUNTIME}.version`],
  "container-image": [`${RUNTIME}.container_image`],
  properties: [`${RUNTIME}.properties`, "map"],
  cohort: [`${RUNTIME}.cohort`],
  "autotuning-cohort": [`${RUNTIME}.cohort`],
  "autotuning-scenarios": [`${RUNTIME}.autotuning_config.scenarios`, "list"],
  "pypi-repository": [`${RUNTIME}.repository_config.pypi_repository_config.pypi_repository`],
  "service-account": [`${EXECUTION}.service_account`],
  network: [`${EXECUTION}.network_uri`],
  subnet: [`${EXECUTION}.subnetwork_uri`],
  tags: [`${EXECUTION}.network_tags`, "list"],
  "kms-key": [`${EXECUTION}.kms_key`],
  ttl: [`${EXECUTION}.ttl`],
  "staging-bucket": [`${EXECUTION}.staging_bucket`],
  "user-workload-authentication-type": [
    `${EXECUTION}.authentication_config.user_workload_authentication_type`,
  ],
  "metastore-service": [`${PERIPHERALS}.metastore_service`],
  "history-server-cluster": [`${PERIPHERALS}.spark_history_server_config.dataproc_cluster`],
};

const BOOLEAN_FLAG = /^--(?:async|quiet|log-http|user-output-enabled|(?:no|enable)-.*)$|^-q$/;

/** The Batch field of each workload type, and the field of its positional argument. */
const WORKLOADS: Readonly<Record<string, readonly [string, string?]>> = {
  pyspark: ["pyspark_batch", "main_python_file_uri"],
  spark: ["spark_batch"],
  "spark-sql": ["spark_sql_batch", "query_file_uri"],
  "spark-r": ["spark_r_batch", "main_r_file_uri"],
};

/** A value that starts with `^DELIMITER^` uses that delimiter instead of a comma. */
function parseFlagValue(text: string, kind: ValueKind = "text"): unknown {
  if (kind === "text") return text;
  const [prefix = "", delimiter = ","] = /^\^([^^]+)\^/.exec(text) ?? [];
  const items = text.slice(prefix.length).split(delimiter).filter(Boolean);
  if (kind === "list") return items;
  return Object.fromEntries(
    items.map((item) => {
      const [key = "", ...value] = item.split("=");
      if (value.length > 0) return [key.trim(), value.join("=")];
      throw new PermanentError(
        `The item ${JSON.stringify(item)} has no \`=\`, expected KEY=VALUE`,
        "If a value contains a comma, start the list with another delimiter, such as ^#^.",
      );
    }),
  );
}

function splitCommand(script: string, omitted: string[]): string[] {
  const match = SUBMIT_COMMAND.exec(script);
  const start = match ? match.index + match[0].length - (match[1]?.length ?? 0) : 0;
  const command = COMMAND_TEXT.exec(script.slice(start))?.[0] ?? "";
  const remainder = script.slice(start + command.length);
  if (/^["']/.test(remainder)) {
    throw new PermanentError("The gcloud command has an unclosed quote", "Close it.");
  }
  if (SUBMIT_COMMAND.test(remainder)) omitted.push("every gcloud command after the first");
  const unquoted = command.replaceAll(/\\.|'[^']*'|"(?:[^"\\]|\\.)*"/gs, (part) =>
    part.startsWith('"') ? part.replaceAll(/\\./gs, "") : "",
  );
  const expansions = new Set(unquoted.match(/\$(?:\w+|\{[^}]*\}|\([^)]*\))|`[^`]*`/g));
  for (const text of expansions) omitted.push(`the value of ${text}, which a shell would expand`);
  // An unquoted command substitution or Jinja expression is one word, despite its spaces.
  return split(
    command.replaceAll(
      /\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(\$\([^)]*\)|\{\{[^{}\n]*\}\})/gs,
      (part, substitution) => (substitution ? part.replaceAll(/[\s'"]/g, "\\$&") : part),
    ),
  );
}

export function joinContinuedLines(script: string): string {
  return script.replaceAll("\r\n", "\n").replaceAll(/\\[ \t]*\n/g, "");
}

/** Returns the arguments of Airflow's operator, and appends to `omitted` what they cannot hold. */
export function parseGcloudCommand(script: string, omitted: string[]): PlainObject {
  const words = splitCommand(script, omitted);
  const separator = words.includes("--") ? words.indexOf("--") : words.length;
  const pending = words.slice(0, separator);
  const positionals: string[] = [];
  const fields: [string, unknown][] = [];
  for (let word = pending.shift(); word !== undefined; word = pending.shift()) {
    if (!word.startsWith("-")) {
      positionals.push(word);
      continue;
    }
    const [flag = "", ...inline] = word.split("=");
    const takesNextWord = !BOOLEAN_FLAG.test(flag) && !pending[0]?.startsWith("--");
    const value = inline.length > 0 ? inline.join("=") : takesNextWord ? pending.shift() : "";
    const [field, kind] = Object.hasOwn(FLAGS, flag.slice(2)) ? (FLAGS[flag.slice(2)] ?? []) : [];
    if (field === undefined) omitted.push(flag);
    else fields.push([field, parseFlagValue(value ?? "", kind)]);
  }

  const [type = "", ...operands] = positionals.slice(positionals.indexOf("submit") + 1);
  const [workload, mainField] = Object.hasOwn(WORKLOADS, type) ? (WORKLOADS[type] ?? []) : [];
  if (workload === undefined) {
    throw new PermanentError(
      `The workload type is ${JSON.stringify(type)}, expected pyspark, spark or spark-sql`,
      "Write the type after `gcloud dataproc batches submit`.",
    );
  }
  if (mainField) fields.push([`*.${mainField}`, operands.shift()]);
  omitted.push(...operands.map((operand) => `the operand ${operand}`));
  fields.push(["*.args", words.slice(separator + 1)]);
  return fields
    .map(([field, value]) => nestValue(field.replace("*", `batch.${workload}`), value))
    .reduce((merged, next) => mergeDeep(merged, next));
}

/** For example, `nestValue("a.b", 1)` is `{ a: { b: 1 } }`. */
export function nestValue(path: string, value: unknown): PlainObject {
  const [key = "", ...rest] = path.split(".");
  return { [key]: rest.length > 0 ? nestValue(rest.join("."), value) : value };
}
