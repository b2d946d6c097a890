import { join } from "node:path";

const EXECUTOR = "executor: {name: dataproc_serverless}\n";
const STORAGE = "storage: {path: gs://datasets/new}\n";
const RUN = "run: {run_id: a, num_samples: 10, shard_size: 3}\n";
const GENERATE = EXECUTOR + STORAGE + RUN;
const CUSTOM = `${GENERATE}generator: ./gen.py:generate\n`;
const ANNOTATE = `${EXECUTOR}annotation:\n  dataset: gs://datasets/old\n  name: captions\n`;
const JOB = `${EXECUTOR}run: {run_id: job}\njob:\n`;

const withRun = (keys: string) => `${EXECUTOR}${STORAGE}run: {num_samples: 10, ${keys}}\n`;

const CONFIGS = {
  "generate: defaults": withRun("run_id: a"),
  "generate: explicit shard size": GENERATE,
  "generate: seed above 2^53": withRun("run_id: a, seed: 9007199254740993"),
  "generate: largest seed": withRun("run_id: a, seed: 18446744073709551615"),
  "generate: non-ASCII run ID": withRun("run_id: データ é"),
  "generate: long run ID": withRun(`run_id: 9_${"Long-".repeat(10)}name`),
  "generate: date in the run ID": withRun("run_id: 'daily-{date}'"),
  "generate: trailing slash": `${EXECUTOR}${RUN}storage: {path: gs://datasets/new/}\n`,
  "generate: narrowband settings": `${GENERATE}channel: {snr_db: [3.0, 20], fading: rician}\n`,
  "generate: projections": `executor:
  name: dataproc_serverless
  dataproc: {observation_contract_version: 1}
${STORAGE}${RUN}projections: [{name: spectrogram, settings: {fft_size: 16.0}}, iq]\n`,
  "generate: follow-up annotation": `${GENERATE}annotation: {name: captions}\n`,
  "generate: custom generator": CUSTOM,
  "generate: files backend": `${EXECUTOR}${RUN}generator: ./gen.py:generate
storage: {backend: files, path: gs://datasets/new}\n`,
  "generate: 3": `${CUSTOM}gain: 3\n`,
  "generate: 3.0": `${CUSTOM}gain: 3.0\n`,
  "generate: the string 3": `${CUSTOM}gain: "3"\n`,
  "generate: 1e3": `${CUSTOM}gain: 1e3\n`,
  "generate: 1000": `${CUSTOM}gain: 1000\n`,
  "generate: 2^53": `${CUSTOM}gain: 9007199254740992\n`,
  "generate: 2^53 + 1": `${CUSTOM}gain: 9007199254740993\n`,
  "generate: large numbers": `${CUSTOM}gain: [1e21, 1.5e300, -123456789012345678901234567890]\n`,
  "generate: fractions": `${CUSTOM}gain: [0.1, 2.50, 1e-7, .5, 0.1234567890123456789012]\n`,
  "generate: zeros and signs": `${CUSTOM}gain: [0, -0, 0.0, -0.0, +1, -1.0]\n`,
  "generate: hexadecimal and octal": `${CUSTOM}gain: [0x1F, 0o17]\n`,
  "generate: integer-like keys": `${CUSTOM}map: {"10": a, b: b, "2": c, "-1": d, "01": e, "1.5": f}\n`,
  "generate: non-ASCII keys": `${CUSTOM}map: {é: 1, z: 2, Z: 3, "～": 4, "😀": 5, 鍵: 値}\n`,
  "generate: escaped strings": `${CUSTOM}text: "a\\"b\\\\c\\n\\t\\u0001\\u2028/<"\n`,
  "generate: nested settings": `${CUSTOM}z: {y: [{b: 1.0, a: null}, [], {}], x: {w: true}}\na: ""\n`,
  "generate: anchors and merge keys": `${CUSTOM}base: &base {b: 1, a: 2.0}\nmore: {<<: *base, b: 3}\n`,
  "generate: JSON syntax": `{"executor": {"name": "dataproc_serverless"}, "gain": 3.0,
"storage": {"path": "gs://datasets/new"}, "generator": "./gen.py:generate",
"run": {"run_id": "a", "num_samples": 10, "shard_size": 3}}`,
  "annotate: defaults": ANNOTATE,
  "annotate: run ID and shard size": `${ANNOTATE}run: {run_id: légendes, shard_size: 4}\n`,
  "annotate: settings": `${ANNOTATE}  settings: {"10": 3.0, "2": 1e3, é: {n: 9007199254740993}}\n`,
  "annotate: custom template": `${ANNOTATE}  template: ./gen.py:annotate\n`,
  "annotate: inference": `${ANNOTATE}  inference: {model: gemini-3.8-flash, concurrency: 4}\n`,
  "job: main class": `${JOB}  main_class: a.B\n`,
  "job: PySpark with arguments": `${JOB}  pyspark: gs://datasets/job.py
  args: ["3.0", "1e3", "9007199254740993", é]
  jars: [gs://datasets/b.jar, gs://datasets/a.jar]
  files: [gs://datasets/words.txt]\n`,
  "job: unquoted arguments": `${JOB}  main_class: a.B\n  args: [3.0, 1e3, 9007199254740993]\n`,
  "job: files output": `${EXECUTOR}${RUN}job: {pyspark: gs://datasets/job.py}
storage: {backend: files, path: gs://datasets/new}\n`,
};

/** The objects that the configs refer to. */
const OBJECTS = {
  "gs://configs/gen.py": "pass",
  "gs://datasets/job.py": "pass",
  "gs://datasets/a.jar": "a",
  "gs://datasets/b.jar": "b",
  "gs://datasets/words.txt": "word",
  "gs://datasets/old/root.json": JSON.stringify({
    format: "signal-dataset.dataset",
    snapshot: { path: "snapshot.json", stored_bytes: 1 },
  }),
  "gs://datasets/old/snapshot.json": JSON.stringify({
    snapshot_id: "first",
    record_count: 10,
    shard_count: 1,
    stored_bytes: 1,
    manifests: [],
  }),
};

/** Submits each config to the released control plane, and records the key of the run it creates. */
export async function computeRunKeyVectors(checkout: string) {
  const released = await import(join(checkout, "test/unit/flows/deployment.ts"));
  const { DESCRIPTION } = await import(join(checkout, "test/simulation/memory-ports.ts"));
  const projections = ["iq", "spectrogram"].map((name) => ({
    kind: "projections",
    name,
    schema: null,
    source_sha256: null,
  }));
  const description = { ...DESCRIPTION, plugins: [...DESCRIPTION.plugins, ...projections] };

  const vectors = [];
  for (const [name, config] of Object.entries(CONFIGS)) {
    const deployment = released.deployment({ description });
    const config_uri = "gs://configs/config.yaml";
    for (const [uri, text] of Object.entries({ ...OBJECTS, [config_uri]: config })) {
      deployment.objects.put(uri, text);
    }
    const { problems } = await deployment.send({ action: "run", config_uri });
    if (problems.length > 0) throw new Error(`"${name}" was rejected: ${JSON.stringify(problems)}`);
    const [run] = deployment.documents.query({ collection: "runs" });
    vectors.push({ name, config, run_key: run.fields.run_key });
  }
  return { description, objects: OBJECTS, vectors };
}
