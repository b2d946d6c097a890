// Checks our Dataproc requests and our Dataproc server with Google's and Airflow's code.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { fromJSON } from "@grpc/proto-loader";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { installGoogleClients } from "../../scripts/tools/google-clients.ts";
import { createDataprocApi } from "../../shared/executors/dataproc/client.ts";
import { buildDataprocRequest } from "../../shared/executors/dataproc/request.ts";
import { loadDiscoveryValidator } from "../google-clients/discovery.ts";
import { FAILURES } from "../servers/batch-model.ts";
import { createBatchSpec } from "../servers/batch-spec.ts";
import { startDataproc } from "../servers/dataproc.ts";
import { startGrpcGateway } from "../servers/iam/gateways.ts";

const python = installGoogleClients();
const EXECUTORS = ["dataproc_serverless", "dataproc_cluster"];

function createFullSpec(name, kind = "pyspark", runtime_version = "2.3") {
  const files = ["gs://code/file.zip"];
  const spec = createBatchSpec({
    executor: {
      name,
      runtime_version,
      subnet: "projects/my-project/regions/us-central1/subnetworks/spark",
      network_tags: ["spark"],
      kms_key: "projects/my-project/locations/us-central1/keyRings/ring/cryptoKeys/key",
      metastore_service: "projects/my-project/locations/us-central1/services/metastore",
      history_server: "projects/my-project/regions/us-central1/clusters/history",
      staging_bucket: "staging",
      properties: { "spark.sql.shuffle.partitions": "8" },
      secret_properties: { "spark.token": "projects/my-project/secrets/token/versions/1" },
    },
    program: { kind, args: ["a=b"], jars: files, files, py_files: files, archives: files },
    labels: { team: "data" },
    workCount: 10,
  });
  return { ...spec, code: { ...spec.code, image: "us-docker.pkg.dev/my-project/images/worker:1" } };
}

describe("Google's discovery document", () => {
  const findRequestErrors = loadDiscoveryValidator(python);

  function findCreateErrors({ batch, job, requestId, ...parameters }) {
    return batch
      ? findRequestErrors("locations.batches.create", { ...parameters, requestId }, batch)
      : findRequestErrors("regions.jobs.submit", parameters, { job, requestId });
  }

  it.for(EXECUTORS)("accepts each create request for %s", (name) => {
    const specs = ["pyspark", "main_class", "main_jar", "sql"].flatMap((kind) => [
      createBatchSpec({ executor: { name }, program: { kind } }),
      createFullSpec(name, kind),
      createFullSpec(name, kind, "3.0"),
    ]);
    expect(specs.flatMap((spec) => findCreateErrors(buildDataprocRequest(spec)))).toEqual([]);
  });

  it("rejects an invalid create request", () => {
    const executionConfig = {
      ttl: "4h",
      authenticationConfig: { userWorkloadAuthenticationType: "USER" },
    };
    const batch = {
      state: "PENDING",
      label: {},
      labels: { a: 1 },
      environmentConfig: { executionConfig },
    };
    const errors = findCreateErrors({ parent: "projects/p", batch, requestId: "1" });
    expect(errors.map((error) => error.split(" ")[0].split(".").at(-1))).toEqual([
      "parent",
      "state",
      "label",
      "a",
      "ttl",
      "userWorkloadAuthenticationType",
    ]);
  });

  it("accepts each get, cancel and delete request that the client sends", async () => {
    const restMethods = {
      GetBatch: "locations.batches.get",
      DeleteBatch: "locations.batches.delete",
      CancelOperation: "regions.operations.cancel",
      GetJob: "regions.jobs.get",
      CancelJob: "regions.jobs.cancel",
      DeleteJob: "regions.jobs.delete",
    };
    const errorsByMethod = {};
    const definitions = fromJSON(
      createRequire(import.meta.url)("@google-cloud/dataproc/build/protos/protos.json"),
    );
    const services = [
      "cloud.dataproc.v1.BatchController",
      "cloud.dataproc.v1.JobController",
      "longrunning.Operations",
    ].map((name) => definitions[`google.${name}`]);
    const server = await startDataproc();
    const gateway = await startGrpcGateway(server.host, services, (name, request) => {
      if (name in restMethods) errorsByMethod[name] = findRequestErrors(restMethods[name], request);
    });
    onTestFinished(() => Promise.all([server.close(), gateway.close()]));
    vi.stubEnv("DATAPROC_EMULATOR_HOST", gateway.host);
    const api = createDataprocApi();
    for (const name of EXECUTORS) {
      const spec = createFullSpec(name);
      const { ref } = spec;
      await api.submit(ref, buildDataprocRequest(spec), 120_000);
      if (name === "dataproc_cluster") await api.getJob(ref).then(() => api.cancelJob(ref));
      else await api.cancelOperation(ref, (await api.getBatch(ref)).operation);
      await expect.poll(() => server.model.listLiveBatches()).toEqual([]);
      await api.delete(ref);
    }
    expect(errorsByMethod).toEqual(
      Object.fromEntries(Object.keys(restMethods).map((name) => [name, []])),
    );
  });
});

describe("the Dataproc test server", () => {
  async function runDriver(driverName, server) {
    const home = mkdtempSync(join(tmpdir(), "rootlast-airflow-"));
    onTestFinished(() => server.close().then(() => rmSync(home, { recursive: true })));
    const script = join(import.meta.dirname, "../google-clients/call_dataproc.py");
    const env = {
      ...process.env,
      AIRFLOW_HOME: home,
      AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT: "google-cloud-platform://",
    };
    const execution = promisify(execFile)(python, [script, driverName, server.host], { env });
    const [batch, job] = EXECUTORS.map((name) => buildDataprocRequest(createFullSpec(name)));
    execution.child.stdin.end(JSON.stringify({ batch, job }));
    return JSON.parse((await execution).stdout.trim().split("\n").at(-1));
  }

  it("serves Google's Python client", async () => {
    expect(await runDriver("client", await startDataproc())).toEqual({
      state: "PENDING",
      operation_matches: true,
      duplicate_create: "AlreadyExists",
      delete_while_live: "FailedPrecondition",
      history: ["PENDING", "CANCELLING", "CANCELLED"],
      get_after_delete: "NotFound",
      job_state: "CANCEL_PENDING",
    });
  });

  it("serves Airflow's DataprocHook", async () => {
    function endLiveBatches() {
      for (const batch of server.model.listLiveBatches()) {
        server.model.start(batch);
        server.model.end(batch, batch.id === "fails" ? FAILURES.subnetNotReady : undefined);
      }
    }
    const server = await startDataproc({ onAudit: () => void setTimeout(endLiveBatches, 50) });
    expect(await runDriver("airflow", server)).toEqual({
      succeeds: { state: "SUCCEEDED", milli_dcu_seconds: 720_000, is_not_ready: false },
      fails: { state: "FAILED", milli_dcu_seconds: 720_000, is_not_ready: true },
      job_state: "DONE",
    });
  });
});
