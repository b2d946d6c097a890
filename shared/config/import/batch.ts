// Converts a Dataproc Batch, or the arguments of Airflow's operator, to a config.
import { posix } from "node:path";
import { parseDocument, stringify, visit } from "yaml";
import { PermanentError } from "../../util/errors.ts";
import { isPlainObject, mergeDeep, type PlainObject } from "../../util/json.ts";
import { listAirflowMacros } from "../date-placeholders.ts";
import {
  joinContinuedLines,
  nestValue,
  parseGcloudCommand,
  SUBMIT_COMMAND,
} from "./gcloud-command.ts";

export interface ImportedConfig {
  /** The config as YAML. */
  readonly text: string;
  /** Each part of the input that the config does not carry over. */
  readonly omitted: readonly string[];
}

const DATAPROC = "executor.dataproc";
const EXECUTION = "environment_config.execution_config";
const PERIPHERALS = "environment_config.peripherals_config";
const PYPI_REPOSITORY = "repository_config.pypi_repository_config.pypi_repository";
const AUTHENTICATION_TYPE = "authentication_config.user_workload_authentication_type";

/** The config key of each Batch field. `*` is any workload type but SparkR. */
const CONFIG_KEYS = new Map([
  ["batch_id", "run.run_id"],
  ["project_id", `${DATAPROC}.project`],
  ["region", `${DATAPROC}.region`],
  ["labels", `${DATAPROC}.labels`],
  ["*.main_python_file_uri", "job.pyspark"],
  ["*.main_class", "job.main_class"],
  ["*.main_jar_file_uri", "job.main_jar"],
  ["*.query_file_uri", "job.sql"],
  ["*.args", "job.args"],
  ["*.query_variables", "job.args"],
  ["*.jar_file_uris", "job.jars"],
  ["*.file_uris", "job.files"],
  ["*.python_file_uris", "job.py_files"],
  ["*.archive_uris", "job.archives"],
  ["runtime_config.version", `${DATAPROC}.runtime_version`],
  ["runtime_config.container_image", `${DATAPROC}.image_uri`],
  ["runtime_config.properties", `${DATAPROC}.properties`],
  ["runtime_config.cohort", `${DATAPROC}.cohort`],
  ["runtime_config.autotuning_config.scenarios", `${DATAPROC}.autotuning_config.scenarios`],
  [`runtime_config.${PYPI_REPOSITORY}`, `${DATAPROC}.${PYPI_REPOSITORY}`],
  [`${EXECUTION}.service_account`, `${DATAPROC}.service_account`],
  [`${EXECUTION}.network_uri`, `${DATAPROC}.network`],
  [`${EXECUTION}.subnetwork_uri`, `${DATAPROC}.subnet`],
  [`${EXECUTION}.network_tags`, `${DATAPROC}.network_tags`],
  [`${EXECUTION}.kms_key`, `${DATAPROC}.kms_key`],
  [`${EXECUTION}.ttl`, `${DATAPROC}.ttl`],
  [`${EXECUTION}.staging_bucket`, `${DATAPROC}.staging_bucket`],
  [`${EXECUTION}.${AUTHENTICATION_TYPE}`, `${DATAPROC}.${AUTHENTICATION_TYPE}`],
  [`${PERIPHERALS}.metastore_service`, `${DATAPROC}.metastore_service`],
  [`${PERIPHERALS}.spark_history_server_config.dataproc_cluster`, `${DATAPROC}.history_server`],
]);

/** Dataproc sets these, so a described batch has them. They configure nothing. */
const OUTPUT_FIELD = /^(?:name|uuid|create_time|creator|operation|runtime_info|state(?:_\w+)?)$/;
/** The keys in which date placeholders are expanded. */
const DATE_KEYS = ["run.run_id", "job.args"];
const EXECUTOR_COUNT = /spark\.(?:executor\.instances|dynamicAllocation\.\w+Executors)$/;
const DEFAULT_MAX_EXECUTORS = 20;

const toSnakeCase = (name: string): string =>
  name.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** Every scalar but null stays text, so that `3.0` and `007` keep their digits. */
function parseBatchText(text: string): PlainObject {
  const document = parseDocument(text, { merge: true });
  visit(document, {
    Scalar(_, node) {
      if (["number", "boolean"].includes(typeof node.value)) node.value = node.source;
    },
  });
  const [error] = document.errors;
  const value: unknown = error ? undefined : document.toJS();
  if (isPlainObject(value)) return value;
  throw new PermanentError(
    `The file is neither a gcloud command nor a Batch${error ? `: ${error.message.split(":\n")[0]}` : ""}`,
    "Give a `gcloud dataproc batches submit` command, or a Batch as JSON or YAML.",
  );
}

/** Lists each field that has a value, with its config key if it has one. */
function* listFields(fields: PlainObject, parent = ""): Generator<[string, unknown, string?]> {
  for (const [name, value] of Object.entries(fields)) {
    const path = parent + toSnakeCase(name);
    const isEmpty = typeof value === "object" && Object.keys(value ?? {}).length === 0;
    if (isEmpty || value === undefined || value === "" || OUTPUT_FIELD.test(path)) continue;
    const key = CONFIG_KEYS.get(path.replace(/^(?:pyspark|spark|spark_sql)_batch\./, "*."));
    if (key === undefined && isPlainObject(value)) {
      yield* listFields(value, path === "batch" ? "" : `${path}.`);
    } else {
      yield [path, value, key];
    }
  }
}

function convertValue(key: string, value: unknown): unknown {
  const toEnumName = (name: unknown) => String(name).toUpperCase().replaceAll("-", "_");
  if (key.endsWith(".scenarios") && Array.isArray(value)) return value.map(toEnumName);
  if (key.endsWith("_authentication_type")) return toEnumName(value);
  if (!isPlainObject(value)) return value;
  if (key.endsWith(".ttl")) return `${String(value.seconds)}s`;
  const entries = Object.entries(value);
  if (key === "job.args") return entries.map(([name, text]) => `${name}=${String(text)}`);
  // Dataproc adds these labels itself.
  return Object.fromEntries(entries.filter(([name]) => !name.startsWith("goog-dataproc-")));
}

/** Replaces Airflow's date macros where `key` allows it, and reports every other template. */
function convertTemplates(key: string, value: unknown, omitted: string[]): unknown {
  if (Array.isArray(value)) return value.map((item) => convertTemplates(key, item, omitted));
  let text = typeof value === "string" ? value : JSON.stringify(value);
  for (const { macro, equivalent } of DATE_KEYS.includes(key) ? listAirflowMacros(text) : []) {
    if (equivalent) text = text.replaceAll(macro, () => equivalent);
  }
  for (const template of text.match(/\{\{[^{}]*\}\}/g) ?? []) {
    omitted.push(`the value of ${template} in ${key}, which Airflow would expand`);
  }
  return typeof value === "string" ? text : value;
}

/** `input` is a `gcloud dataproc batches submit` command, or a Batch as JSON or YAML. */
export function convertToConfig(input: string): ImportedConfig {
  const omitted: string[] = [];
  const script = joinContinuedLines(input);
  const batch = SUBMIT_COMMAND.test(script)
    ? parseGcloudCommand(script, omitted)
    : parseBatchText(input);
  const name = typeof batch.name === "string" ? batch.name : "";
  const [, project_id, region, batch_id] =
    /^projects\/(.+)\/locations\/(.+)\/batches\/(.+)$/.exec(name) ?? [];

  const values = new Map<string, unknown>();
  for (const [path, value, key] of listFields({ project_id, region, batch_id, ...batch })) {
    if (key === undefined) omitted.push(path);
    else values.set(key, convertTemplates(key, convertValue(key, value), omitted));
  }
  const main = ["pyspark", "main_class", "main_jar", "sql"]
    .map((kind) => values.get(`job.${kind}`))
    .find((value) => typeof value === "string");
  if (main === undefined) {
    throw new PermanentError(
      "The batch has no PySpark file, main class, main jar or SQL script",
      "Add one. A SparkR batch cannot be imported.",
    );
  }
  // A config caps the executors by default, and a property may not exceed that cap.
  const properties = values.get(`${DATAPROC}.properties`);
  const executorCounts = Object.entries(isPlainObject(properties) ? properties : {})
    .filter(([property]) => EXECUTOR_COUNT.test(property))
    .map(([, count]) => Number(count) || 0);
  if (Math.max(...executorCounts) > DEFAULT_MAX_EXECUTORS) {
    values.set(`${DATAPROC}.max_executors`, Math.max(...executorCounts));
  }

  const defaults: PlainObject = {
    run: { run_id: `${posix.basename(main).replace(/\.(?:py|jar|sql)$/, "")}-{date}` },
    job: {},
    executor: { name: "dataproc_serverless" },
  };
  const config = [...values].reduce(
    (merged, [key, value]) => mergeDeep(merged, nestValue(key, value)),
    defaults,
  );
  const comments = omitted.map((item) => `# Not carried over: ${item.replaceAll(/\s+/g, " ")}\n`);
  return { text: comments.join("") + stringify(config, { lineWidth: 0, version: "1.1" }), omitted };
}
