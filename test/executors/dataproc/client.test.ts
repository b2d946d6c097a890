import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { createSecretManagerStore, getAccessUrl } from "../../../shared/adapters/google/secrets.ts";
import { createDataprocBatchClient } from "../../../shared/executors/dataproc/connect.ts";
import { CREATE_WINDOW_MS } from "../../../shared/executors/dataproc/limits.ts";
import { buildDataprocRequest } from "../../../shared/executors/dataproc/request.ts";
import type { BatchSpec } from "../../../shared/schema/batch.ts";
import { PermanentError } from "../../../shared/util/errors.ts";
import { testBatchesContract } from "../../ports/batches.ts";
import { FAILURES, CREATE_ERRORS } from "../../servers/batch-model.ts";
import { createBatchSpec } from "../../servers/batch-spec.ts";
import { formatProgramFailure } from "../../servers/dataproc-texts.ts";
import { type DataprocServer, startDataproc } from "../../servers/dataproc.ts";
import { type SecretManagerServer, startSecretManager } from "../../servers/secret-manager.ts";

const batches = createDataprocBatchClient(createSecretManagerStore());
const createBatch = (spec: BatchSpec) => batches.create(spec, Date.now() + CREATE_WINDOW_MS);
const findBatches = ({ ref }: BatchSpec) =>
  dataproc.model.batches.filter(({ id }) => id === ref.id);

let dataproc: DataprocServer;
let secrets: SecretManagerServer;

/** Fakes Spark: a batch's first argument selects its terminal state. */
function simulateSpark() {
  for (const batch of dataproc.model.listLiveBatches()) {
    const { request } = batch;
    const program = "job" in request ? request.job.pysparkJob : request.batch.pysparkBatch;
    const behaviour = program?.args?.[0];
    dataproc.model.start(batch);
    if (behaviour === "succeeds") dataproc.model.end(batch);
    if (behaviour === "fails") dataproc.model.end(batch, FAILURES.program);
  }
}

beforeAll(async () => {
  dataproc = await startDataproc({ onAudit: () => setImmediate(simulateSpark) });
  secrets = await startSecretManager();
  vi.stubEnv("DATAPROC_EMULATOR_HOST", dataproc.host);
  vi.stubEnv("SECRET_MANAGER_EMULATOR_HOST", secrets.host);
});

afterAll(() => Promise.all([dataproc.close(), secrets.close()]));

for (const name of ["dataproc_serverless", "dataproc_cluster"] as const) {
  testBatchesContract(name, () => ({
    batches,
    createSpec: (behaviour) =>
      createBatchSpec({ executor: { name }, program: { args: [behaviour] } }),
  }));

  it(`${name}: adopts the batch when the create response is lost`, async () => {
    const spec = createBatchSpec({ executor: { name } });
    dataproc.dropCreateResponses(1);
    expect(await createBatch(spec)).toBeUndefined();
    expect(findBatches(spec)).toHaveLength(1);
  });
}

describe("Google's client", () => {
  it("sends exactly the request that `plan` prints", async () => {
    const spec = createBatchSpec({
      workCount: 100,
      labels: { team: "radio" },
      program: { args: ["a b", "#,"], jars: ["gs://code/a.jar"], archives: ["gs://code/a.zip"] },
      executor: {
        subnet: "private",
        network_tags: ["spark"],
        kms_key: "key",
        metastore_service: "metastore",
        history_server: "history",
        staging_bucket: "bucket",
      },
    });
    await createBatch(spec);
    expect(findBatches(spec)[0]?.request).toEqual(buildDataprocRequest(spec));
  });

  it("reads live usage, then the total", async () => {
    const spec = createBatchSpec();
    await createBatch(spec);
    await expect
      .poll(() => batches.get(spec.ref))
      .toMatchObject({ usage: null, usagePerSecond: { dcu_seconds: 12 } });
    dataproc.model.end(findBatches(spec)[0]!);
    expect(await batches.get(spec.ref)).toMatchObject({
      usage: { dcu_seconds: 720, shuffle_gb_seconds: 72_000 },
      usagePerSecond: null,
    });
  });

  it("returns a rejection with the service's message", async () => {
    dataproc.model.createErrors.push(CREATE_ERRORS.quota);
    expect(await createBatch(createBatchSpec())).toMatchObject({
      kind: "capacity",
      message: FAILURES.quota,
    });
    const invalidCoresSpec = createBatchSpec({
      executor: { properties: { "spark.executor.cores": "3" } },
    });
    expect(await createBatch(invalidCoresSpec)).toMatchObject({
      kind: "permanent",
      message: "spark.executor.cores must be 4, 8 or 16",
    });
  });
});

describe("secret properties", () => {
  const version = "projects/p/secrets/otlp/versions/1";
  const value = "Authorization=Basic hünter2";
  const buildSpecWithSecret = (secret: string) =>
    createBatchSpec({ executor: { secret_properties: { "spark.executorEnv.HEADERS": secret } } });

  beforeAll(() => void secrets.secrets.set(version, value));

  it("are sent in the batch, and redacted from its error messages", async () => {
    const spec = buildSpecWithSecret(version);
    await createBatch(spec);
    const batch = findBatches(spec)[0]!;
    expect(batch.properties["spark.executorEnv.HEADERS"]).toBe(value);
    dataproc.model.end(batch, formatProgramFailure(`ValueError: bad header ${value}`));
    expect((await batches.get(spec.ref))?.failure?.message).toContain("bad header [secret]");

    dataproc.model.createErrors.push({ code: 3, details: `Bad property: ${value}` });
    expect((await createBatch(buildSpecWithSecret(version)))?.message).toBe(
      "Bad property: [secret]",
    );
  });

  it("are read again when the checksum is wrong", async () => {
    secrets.corruptResponseCount = 1;
    expect(await createSecretManagerStore().read(version)).toBe(value);
    expect(secrets.corruptResponseCount).toBe(0);
  });

  it("fail the batch permanently when they cannot be read", async () => {
    const spec = buildSpecWithSecret("projects/p/secrets/absent/versions/1");
    expect(await createBatch(spec)).toMatchObject({
      kind: "permanent",
      message: expect.stringContaining("secrets/absent"),
      remedy: expect.stringContaining("secretAccessor"),
    });
    expect(findBatches(spec)).toEqual([]);
  });

  it("are read from their regional endpoint, which a secret name cannot redirect", () => {
    vi.stubEnv("SECRET_MANAGER_EMULATOR_HOST", "");
    expect(getAccessUrl(version).href).toBe(
      `https://secretmanager.googleapis.com/v1/${version}:access`,
    );
    expect(getAccessUrl("projects/p/locations/europe-west1/secrets/s/versions/latest").host).toBe(
      "secretmanager.europe-west1.rep.googleapis.com",
    );
    expect(() => getAccessUrl("projects/p/locations/a.b#/secrets/s/versions/1")).toThrow(
      PermanentError,
    );
    vi.stubEnv("SECRET_MANAGER_EMULATOR_HOST", secrets.host);
  });
});
