import { strToU8, zipSync } from "fflate";
import type { Environment, ServiceContext } from "../../shared/extension/context.ts";
import { formatProblem } from "../../shared/schema/problem.ts";
import type { ConfigSource } from "../../shared/schema/run.ts";
import type { WorkerDescription } from "../../shared/schema/worker.ts";
import { validateConfig } from "../../shared/services/submit/validate-config.ts";
import { DEPLOYMENT } from "../cloud/deployment.ts";
import {
  createMemoryDeployment,
  type MemoryDeployment,
  WORKER_DESCRIPTION,
} from "../simulation/memory-ports.ts";

export const CONFIG_URI = "gs://configs/team/config.yaml";
export const SECRET = "projects/demo-rootlast/secrets/key";

const createStrictSchema = (properties: object) => ({
  type: "object",
  additionalProperties: false,
  properties,
});

/** The plugin schemas have the structure that pydantic generates. */
const WORKER: WorkerDescription = {
  ...WORKER_DESCRIPTION,
  packages: { numpy: "2.1.0" },
  plugins: [
    {
      kind: "generators",
      name: "narrowband",
      source_sha256: null,
      schema: {
        $defs: {
          Channel: createStrictSchema({
            drifts: { type: "boolean" },
            fading: { enum: ["none", "rayleigh"], type: "string" },
            snr_db: { anyOf: [{ type: "number" }, { type: "array", items: { type: "number" } }] },
          }),
          Scene: createStrictSchema({
            samples: { type: "integer", minimum: 16 },
            site: { type: "string" },
          }),
        },
        ...createStrictSchema({
          channel: { anyOf: [{ $ref: "#/$defs/Channel" }, { type: "null" }] },
          scene: { $ref: "#/$defs/Scene" },
        }),
      },
    },
    { kind: "generators", name: "untyped", source_sha256: null, schema: null },
    { kind: "projections", name: "iq", source_sha256: null, schema: createStrictSchema({}) },
    {
      kind: "annotators",
      name: "caption.declared.v1",
      source_sha256: null,
      schema: createStrictSchema({
        quantities: {
          type: "array",
          items: {
            enum: [
              "frequency_offset_hz",
              "occupied_bandwidth_hz",
              "sinr_db",
              "snr_db",
              "time_interval_s",
            ],
          },
        },
      }),
    },
  ],
};

export function createDeployment(
  description: Partial<WorkerDescription> = {},
  policy = {},
): MemoryDeployment {
  return createMemoryDeployment({
    description: { ...WORKER, ...description },
    deployment: {
      policy: { ...DEPLOYMENT.policy, secrets: [SECRET], clusters: ["allowed"], ...policy },
    },
  });
}

export function createSource(
  config: string | object,
  rest: Partial<ConfigSource> = {},
): ConfigSource {
  const text = typeof config === "string" ? config : JSON.stringify(config, null, 1);
  return {
    text,
    uri: CONFIG_URI,
    overrides: null,
    requested_at: "2027-01-02T23:59:59.000Z",
    ...rest,
  };
}

export function createContextIn(
  environment: Environment,
  memory = createDeployment(),
): ServiceContext {
  return { ...memory.context, environment };
}

export async function expectValid(
  source: ConfigSource,
  context = createDeployment().context,
  offline = false,
) {
  const result = await validateConfig(source, context, { offline });
  if ("problems" in result) throw new Error(result.problems.map(formatProblem).join("\n"));
  return result;
}

export async function listProblems(
  source: ConfigSource,
  context = createDeployment().context,
  offline = false,
) {
  const result = await validateConfig(source, context, { offline });
  return "problems" in result ? result.problems : [];
}

export const GENERATE = {
  storage: { path: "gs://datasets/new" },
  run: { run_id: "new", num_samples: 100, shard_size: 10 },
};
export const JOB = { job: { pyspark: "file:///opt/job.py" }, run: { run_id: "job" } };
export const ANNOTATE = { annotation: { dataset: "gs://datasets/old", name: "captions" } };

export function buildDataprocConfig(
  keys: object,
  base: object = GENERATE,
  name = "dataproc_serverless",
) {
  return { ...base, executor: { name, dataproc: keys } };
}

export function buildWheel(files: Record<string, string> = {}): Uint8Array {
  const all = {
    "tones.py": "",
    "tones-1.dist-info/METADATA": "Name: tones\nRequires-Dist: numpy>=2\n",
    "tones-1.dist-info/entry_points.txt": "[rootlast.generators]\ntones = tones:generate\n",
    ...files,
  };
  return zipSync(
    Object.fromEntries(Object.entries(all).map(([name, text]) => [name, strToU8(text)])),
  );
}

/** Writes the root and the snapshot of a minimal Signal Dataset. */
export function putDataset({ objects }: MemoryDeployment, uri: string, record_count: number): void {
  const snapshot = {
    snapshot_id: "s1",
    record_count,
    shard_count: 1,
    stored_bytes: 1,
    manifests: [],
  };
  const root = { format: "signal-dataset.dataset", snapshot: { path: "s.json", stored_bytes: 1 } };
  objects.put(`${uri}/s.json`, JSON.stringify(snapshot));
  objects.put(`${uri}/root.json`, JSON.stringify(root));
}
