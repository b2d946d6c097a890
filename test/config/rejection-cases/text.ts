import { IMAGE } from "../../cloud/deployment.ts";
import { ANNOTATE, buildDataprocConfig, GENERATE, JOB, SECRET, buildWheel } from "../fixtures.ts";
import {
  type RejectionCase,
  createCase,
  buildOutputConfig,
  buildJobConfig,
  buildAnnotationConfig,
  buildPackagesConfig,
  buildPropertiesConfig,
  buildProjectionConfig,
} from "./builders.ts";

const YAML = "storage:\n  path: gs://datasets/new\nrun:\n  run_id: new\n  num_samples: 100\n";
const FILES_CONFIG = {
  ...GENERATE,
  generator: "untyped",
  storage: { ...GENERATE.storage, backend: "files" },
};
const buildRunConfig = (keys: object) => ({ ...GENERATE, run: { ...GENERATE.run, ...keys } });
const ALIAS_BOMB = ["a: &a [x, x, x, x, x, x, x, x, x]"]
  .concat(
    ["ab", "bc", "cd", "de", "ef", "fg", "gh"].map(
      ([from, to]) => `${to}: &${to} [${`*${from},`.repeat(9)}]`,
    ),
  )
  .join("\n");

/** Keyed by the rows of docs/validation.md. */

export const TEXT_CASES: Record<string, RejectionCase[]> = {
  "A file that is not UTF-8": [createCase(Buffer.from(`\ufeff${YAML}`, "utf16le"), /not UTF-8/)],
  "Broken YAML or JSON, or a tab as indentation": [
    createCase(`${YAML}\tseed: 1\n`, /tab is used to indent/),
    createCase('{"run": {"run_id": "x"', /bracket/),
    createCase(`${YAML}  seed: !env SEED\n`, /^run.seed: has a YAML tag/),
    createCase(YAML.replace("run_id: new", "run_id: {date}-daily"), /like "{date}-daily"/),
    createCase(`${YAML}  seed: *nowhere\n`, /^run.seed: is an alias of an undefined anchor/),
  ],
  "A no-break space, curly quotes, a code fence or a `//` comment": [
    createCase(`${YAML}  seed:\u00a01\n`, /no-break space/),
    createCase(YAML.replace("run_id: new", "run_id: “new”"), /curly quotes/),
    createCase(`\`\`\`yaml\n${YAML}`, /code fence/),
    createCase('{\n  // comment\n  "run": {}\n}', /starts no comment/),
  ],
  "An empty file, or more than one document": [
    createCase("# nothing yet\n", /is empty/),
    createCase(`${YAML}---\n${YAML}`, /second document/),
  ],
  "A repeated key": [
    createCase(
      `${YAML}  run_id: other\n`,
      /^run.run_id: is a duplicate key, first defined on line 4/,
    ),
  ],
  "A config that exceeds a limit on size, nesting or aliases": [
    createCase(`${YAML}#${"x".repeat(128 * 1024)}`, /128 KiB/),
    createCase(ALIAS_BOMB, /128 KiB/),
    createCase(`a: ${"[".repeat(40)}${"]".repeat(40)}`, /32 levels/),
    createCase(`a: &a 1\nb: [${"*a,".repeat(201)}]`, /200 aliases/),
    createCase(
      { ...buildPropertiesConfig({ "spark.x": "x".repeat(40_000) }), annotation: { name: "a" } },
      /32 KiB/,
    ),
  ],
  "An unknown, misspelled or misplaced key": [
    createCase(buildRunConfig({ shardSize: 5 }), /^run.shardSize: .* Did you mean `shard_size`/),
    createCase({ ...GENERATE, executor: { ttl: "1h" } }, /Move it to `executor.dataproc.ttl`/),
    createCase({ ...GENERATE, generator: "untyped", retyr: {} }, /^retyr: .* Did you mean `retry`/),
    createCase({ ...GENERATE, generator: "untyped", "run.seed": 1 }, /indented under `run`/),
    createCase(
      { ...buildProjectionConfig({}), projections: [{ name: "iq", layout: "planar" }] },
      /^projections\[0\].layout: .* name, settings/,
    ),
    createCase({ ...JOB, scene: {} }, /^scene: is not a key of this type of config/),
  ],
  "A missing key": [
    createCase(buildRunConfig({ num_samples: null }), /^run.num_samples: is missing/),
    createCase(buildAnnotationConfig({ inference: {} }), /^annotation.inference.model: is missing/),
    createCase(
      buildDataprocConfig({}, JOB, "dataproc_cluster"),
      /^executor.dataproc.cluster: is missing/,
    ),
  ],
  "A value of the wrong type, or out of range": [
    createCase(buildJobConfig({ jars: ["file:///a.jar,file:///b.jar"] }), /names several files/),
    createCase(buildRunConfig({ shard_size: 2.5 }), /not a whole number Fix: Write 2 or 3/),
    createCase(buildRunConfig({ seed: -1 }), /^run.seed: must be at least 0/),
    createCase({ ...GENERATE, retry: { shard_tries: 11 } }, /at most 10/),
    createCase({ ...GENERATE, retry: { max_batches: 101 } }, /at most 100/),
    createCase({ ...GENERATE, retry: { capacity_deadline: "8d" } }, /to 7d/),
    createCase(
      { ...GENERATE, executor: { name: "dataproc-serverles" } },
      /`dataproc_serverless`\?/,
    ),
    createCase(buildDataprocConfig({ network_tags: "one" }), /must be a list/),
    createCase(`${YAML}generator: untyped\nsnr: .inf\n`, /^snr: .inf is not a finite number/),
  ],
  "An ambiguous number or duration": [
    createCase(`${YAML}  shard_size: 1.000\n`, /ambiguous.* 1000/),
    createCase(`${YAML}  seed: 010\n`, /octal/),
    createCase(buildDataprocConfig({ ttl: 3600 }), /no unit Fix: Write 3600s/),
  ],
  "A `run_id` that cannot name a document": [
    createCase(buildRunConfig({ run_id: "a/b" }), /^run.run_id: /),
  ],
  "A label or property whose name cannot be stored, or a property with no value": [
    createCase(
      buildDataprocConfig({ labels: { __name__: "a" } }),
      /^executor.dataproc.labels: has a name/,
    ),
    createCase(
      buildDataprocConfig({ labels: { "": "a" } }),
      /^executor.dataproc.labels: has a name/,
    ),
    createCase(
      buildPropertiesConfig({ __name__: "a" }),
      /^executor.dataproc.properties: has a name/,
    ),
    createCase(buildPropertiesConfig({ "spark.a=1": null }), /`name: value`/),
    createCase(buildPropertiesConfig({ "spark.csv.nullValue": null }), /has no value/),
  ],
  "More than 1,000,000 shards": [
    createCase(buildRunConfig({ num_samples: 10_000_001 }), /Raise it to 11 or more/),
  ],
  "A credential in `properties` or `args`, or a known kind of key anywhere": [
    createCase(buildPropertiesConfig({ "spark.db.password": "hunter2" }), /contains a credential/),
    createCase(
      buildJobConfig({ args: ["--api-key", "hunter2"] }),
      /^job.args\[1\]: contains a credential/,
    ),
    createCase(`${YAML}# AIza${"a".repeat(35)}\n`, /line 6 contains a credential/),
  ],
  "A secret that is not a Secret Manager name": [
    createCase(
      buildDataprocConfig({ secret_properties: { "spark.x": "hunter2" } }),
      /not contain the secret/,
    ),
  ],
  "A directory, another scheme or `..` as a Dataproc run's output": [
    createCase(buildOutputConfig("./here"), /^storage.path: must be a gs:\/\/ URI/),
    createCase(buildOutputConfig("gs//datasets/new"), /not a Cloud Storage URI/),
    createCase(buildOutputConfig("~/new"), /`~`, which is not expanded/),
    createCase(buildOutputConfig("s3://datasets/new"), /not a Cloud Storage URI/),
    createCase(buildOutputConfig("gs://datasets/../images"), /`\.\.`/),
  ],
  "A placeholder other than `{date}` in an output, or `#`, `?` or `*` in a `gs://` prefix": [
    ...["$USER", "${USER}", "${date}", "{{date}}", "{run_id}"].map((name) =>
      createCase(buildOutputConfig(`gs://datasets/${name}`), /unknown placeholder/),
    ),
    createCase(buildOutputConfig("gs://datasets/take#2"), /^storage.path: contains `#`/),
    createCase(
      buildDataprocConfig({ staging_uri: "gs://datasets/a?b" }),
      /staging_uri: contains `#`/,
    ),
  ],
  "A relative path in an inline config": [
    createCase({ ...GENERATE, generator: "./g.py:f" }, /`config_uri`/, { inline: true }),
  ],
  "A `job` with no program or two, or with a key that its program type does not accept": [
    createCase({ ...JOB, job: { args: [] } }, /names no program/),
    createCase(buildJobConfig({ main_class: "a.B" }), /is given with `pyspark`/),
    createCase(
      { ...JOB, job: { main_class: "a.B", py_files: ["file:///a.py"] } },
      /not supported by/,
    ),
    createCase({ ...JOB, job: { sql: "file:///a.sql", args: ["x"] } }, /name=value/),
    createCase(buildJobConfig({ py_files: ["gs://datasets/a.whl"] }), /must end in .py or/),
    createCase(buildDataprocConfig({ extra_packages: ["t.whl"] }, JOB), /`job.py_files`/),
  ],
  "A backend that does not support the config's task": [
    createCase({ ...FILES_CONFIG, generator: "narrowband" }, /returns signal records/),
    createCase(buildProjectionConfig({}, FILES_CONFIG), /cannot store/),
    createCase({ ...FILES_CONFIG, annotation: { name: "a" } }, /requires a Signal Dataset/),
    createCase(
      { ...JOB, ...GENERATE, storage: { ...GENERATE.storage, backend: "signal_dataset" } },
      /must be `files`/,
    ),
  ],
  "A generation config that annotates another dataset": [
    createCase({ ...GENERATE, ...ANNOTATE }, /^annotation.dataset: is not the dataset/),
  ],
  "An unsupported runtime, or a key that the runtime or a cluster does not support": [
    createCase(buildDataprocConfig({ runtime_version: "2.0" }), /runtime 2.0 is unsupported/),
    createCase(
      buildDataprocConfig({ runtime_version: "3.0", staging_bucket: "dataproc" }),
      /runtime 3.0/,
    ),
    createCase(
      buildDataprocConfig({ cluster: "allowed", image_uri: IMAGE }, JOB, "dataproc_cluster"),
      /on a cluster/,
    ),
    createCase(
      buildDataprocConfig(
        { cluster: "allowed" },
        { ...JOB, retry: { max_cost_usd: 5 } },
        "dataproc_cluster",
      ),
      /^retry.max_cost_usd: cannot be enforced/,
    ),
    createCase(buildDataprocConfig({ cluster: "allowed" }), /not used by Dataproc Serverless/),
    createCase(buildPropertiesConfig({ "spark.executor.cores": 2 }), /4, 8 or 16/),
  ],
  "A property that exceeds `max_executors`, is repeated, or is reserved": [
    createCase(
      buildPropertiesConfig({ "spark:spark.executor.instances": 21 }),
      /max_executors, which is 20/,
    ),
    createCase(
      buildPropertiesConfig({ "spark.dynamicAllocation.maxExecutors": "1e3" }),
      /max_executors/,
    ),
    createCase(
      buildDataprocConfig({ secret_properties: { "spark.executor.instances": SECRET } }),
      /is secret/,
    ),
    createCase(
      buildDataprocConfig({ secret_properties: { "spark.executor.cores": SECRET } }),
      /is secret/,
    ),
    createCase(buildPropertiesConfig({ "spark.a": 1, "spark:spark.a": 2 }), /set twice/),
    createCase(buildPropertiesConfig({ "spark.rootlast.plan": "x" }), /set by rootlast/),
  ],
  "An image tag for a dataset run": [
    createCase(
      buildDataprocConfig({ image_uri: IMAGE.replace(/@.*/, ":v1") }),
      /`rootlast image resolve \S+:v1`/,
    ),
  ],
  "A package entry that is blank, a URI, or not `.whl` or `.zip`": [
    createCase(buildPackagesConfig(" "), /is blank/),
    createCase(buildPackagesConfig("gs://configs/t.whl"), /is a URI/),
    createCase(buildPackagesConfig("t.tar.gz"), /must end in .whl or .zip/),
  ],
  "Two files with the same staged name": [
    createCase(buildPackagesConfig("t.whl", "other/t.zip"), /staged as t.zip/, {
      files: { "t.whl": buildWheel() },
    }),
  ],
  "A path that leads out of the config's bucket": [
    createCase(buildPackagesConfig("../../images/t.whl"), /is outside the config's bucket/),
  ],
  "Projections on Dataproc without `observation_contract_version: 1`": [
    createCase(buildProjectionConfig({ observation_contract_version: null }), /is missing/),
    createCase(
      buildProjectionConfig({ observation_contract_version: 2 }),
      /is 2, but rootlast implements 1/,
    ),
  ],
  "Projections on Dataproc with an external `scene.world`": [
    createCase(
      buildProjectionConfig(
        {},
        { ...GENERATE, generator: "untyped", scene: { world: "gs://datasets/city" } },
      ),
      /^scene.world: /,
    ),
  ],
  "The same projection twice": [
    createCase(
      { ...buildProjectionConfig({}), projections: ["iq", { name: "iq" }] },
      /^projections\[1\]: repeats/,
    ),
  ],
};
