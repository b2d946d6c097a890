// The test servers, and the built functions, which reach them only through the latency proxies.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import topology from "../functions/topology.json" with { type: "json" };
import type { FunctionName } from "../functions/entries.ts";
import { runCommand } from "../scripts/tools/install.ts";
import { getTopicPath } from "../shared/adapters/google/pubsub.ts";
import { prepareWorkerPython } from "../shared/adapters/python/environment.ts";
import { createDeploymentContext } from "../shared/app/deployment-context.ts";
import { deleteObjects, listObjects } from "../shared/ports/object-operations.ts";
import { sha256 } from "../shared/util/hash.ts";
import { BUCKETS, DEPLOYMENT, qualifyImage } from "../test/cloud/deployment.ts";
import type { ModelBatch } from "../test/servers/batch-model.ts";
import { findFreePort } from "../test/servers/child-server.ts";
import { startDataproc } from "../test/servers/dataproc.ts";
import { startFirestore } from "../test/servers/firestore.ts";
import { installFunctions, startFunction } from "../test/servers/functions.ts";
import { type Push, startPubsub } from "../test/servers/pubsub.ts";
import { startStorage } from "../test/servers/storage.ts";
import type { Bench } from "./harness.ts";
import {
  LATENCY_MS,
  type RequestTiming,
  startGrpcLatencyProxy,
  startHttpLatencyProxy,
} from "./latency.ts";
import { NODE_OPTIONS, startRun } from "./runs.ts";
import { startIndexedStorage } from "./storage.ts";

export const TEST_SERVERS_NOTE = `On test servers, with ${LATENCY_MS} ms added to every request.`;

/** Closes idle connections before the functions' server does. */
const agent = new Agent({ keepAlive: true, timeout: 2000 });

/** Resolves when the function acknowledges `body`. `fetch` would use as much CPU as the function. */
export async function sendPush(host: string, body: Push): Promise<void> {
  const options = { method: "POST", agent, headers: { "content-type": "application/json" } };
  const status = await new Promise((resolve, reject) => {
    request(`http://${host}/`, options, (response) => resolve(response.resume().statusCode))
      .on("error", reject)
      .end(JSON.stringify(body));
  });
  assert.equal(status, 204);
}

function buildEndpointEnv(storage: string, pubsub: string, firestore: string, dataproc: string) {
  return {
    STORAGE_EMULATOR_HOST: `http://${storage}`,
    CLOUD_STORAGE_EMULATOR_ENDPOINT: `http://${storage}`,
    PUBSUB_EMULATOR_HOST: pubsub,
    FIRESTORE_EMULATOR_HOST: firestore,
    DATAPROC_EMULATOR_HOST: dataproc,
    METADATA_SERVER_DETECTION: "none",
  };
}

export async function startCloud(bench: Bench, shardCount: number) {
  runCommand(process.execPath, ["scripts/build-functions.ts"]);
  const functionsDirectory = await bench.createTemporaryDirectory();
  await installFunctions(functionsDirectory);

  const pubsub = await bench.registerResource(startPubsub(DEPLOYMENT.project));
  const indexedStorage = shardCount > 100 ? await startIndexedStorage(pubsub) : undefined;
  const storage = await bench.registerResource(indexedStorage ?? (await startStorage(pubsub.host)));
  const firestore = await bench.registerResource(startFirestore({ indexes: topology.indexes }));
  const dataproc = await bench.registerResource(startDataproc({}));
  const log: RequestTiming[] = [];
  const addLatency = async (proxy: typeof startHttpLatencyProxy, { host }: { host: string }) =>
    (await bench.registerResource(proxy(host, log))).host;
  /** Proxy endpoints, for measured code. Setup and assertions use `ports`, which bypass the proxies. */
  const env = buildEndpointEnv(
    await addLatency(startHttpLatencyProxy, storage),
    await addLatency(startGrpcLatencyProxy, pubsub),
    await addLatency(startGrpcLatencyProxy, firestore),
    await addLatency(startGrpcLatencyProxy, dataproc),
  );
  Object.assign(
    process.env,
    buildEndpointEnv(storage.host, pubsub.host, firestore.host, dataproc.host),
  );
  const clients = createDeploymentContext(DEPLOYMENT, () => {});
  const context = { ...clients, objects: { ...clients.objects, ...indexedStorage?.directAccess } };

  await Promise.all(Object.values(BUCKETS).map(storage.createBucket));
  const python = await prepareWorkerPython({ extras: ["gcs"], requirements: "" });
  process.env.PYTHONPATH = python.env.PYTHONPATH;
  await qualifyImage(python.executable, DEPLOYMENT, context.objects);

  const getFunctionTopic = (name: FunctionName) =>
    getTopicPath(DEPLOYMENT, topology.functions[name].topic);
  const subscribers: Partial<Record<FunctionName, string>> = {};
  const deliveries: Promise<void>[] = [];
  await pubsub.createTopic(getTopicPath(DEPLOYMENT, topology.events_topic), () => {});
  for (const name of ["on-config", "on-request", "on-receipt", "publish"] as const) {
    await pubsub.createTopic(getFunctionTopic(name), (body) => {
      if (subscribers[name]) deliveries.push(sendPush(subscribers[name], body));
    });
  }

  async function startInstance(entryPoint: string, source = functionsDirectory) {
    const variables = {
      ...env,
      NODE_OPTIONS,
      ROOTLAST_DEPLOYMENT_JSON: JSON.stringify(DEPLOYMENT),
    };
    const onLine = (line: string) => void (line.includes('"INFO"') || console.error(line));
    const port = await findFreePort();
    return bench.registerResource(
      startFunction(entryPoint, { source, port, env: variables, onLine }),
    );
  }

  async function subscribeFunction(name: FunctionName): Promise<void> {
    subscribers[name] = await addLatency(startHttpLatencyProxy, await startInstance(name));
  }

  return {
    context,
    env,
    log,
    python,
    firestore,
    addLatency,
    model: dataproc.model,
    startInstance,
    startRun: (config: object) => startRun(config, context, dataproc.model),

    /** Returns a function that runs the batch's plan in a process pool, without Spark. */
    async prepareWorker(batch: ModelBatch, processes: number): Promise<() => Promise<void>> {
      const planUri = batch.properties["spark.rootlast.plan"]!;
      const plan = [planUri, sha256((await context.objects.read(planUri))!.bytes)];
      const args = ["-m", "rootlast_worker", "pool", ...plan, `--processes=${processes}`];
      return async () => {
        const pool = spawn(python.executable, args, {
          env: { ...python.env, ...env },
          stdio: ["pipe", "ignore", 2],
        });
        assert.deepEqual(await once(pool, "exit"), [0, null]);
      };
    },

    /** Subscribes the functions that handle config uploads and requests, as in a deployment. */
    async subscribeSubmissionFunctions(): Promise<void> {
      for (const name of ["on-config", "on-request", "publish"] as const)
        await subscribeFunction(name);
      await storage.createNotification(BUCKETS.configs, "", getFunctionTopic("on-config"));
    },

    /** Subscribes the functions that record receipts and publish, as in a deployment. */
    async subscribeReceiptFunctions(): Promise<void> {
      await subscribeFunction("on-receipt");
      await subscribeFunction("publish");
      await storage.createNotification(
        BUCKETS.staging,
        "rootlast/receipts/",
        getFunctionTopic("on-receipt"),
      );
    },

    /** Waits until the run is published and the functions are idle. */
    async waitUntilPublished(runId: string): Promise<void> {
      const deadline = Date.now() + 120_000;
      while (firestore.store.get(`runs/${runId}`)?.fields.state !== "published") {
        assert(Date.now() < deadline, `Run ${runId} was not published within 120 s`);
        await sleep(20);
      }
      while (deliveries.length > 0) await Promise.all(deliveries.splice(0));
    },

    /** The time at which the server stored the object, in epoch milliseconds. */
    getStoredTime: async (uri: string) => (await context.objects.stat(uri))!.updatedAt,

    deletePrefixes: async (...prefixes: string[]) =>
      deleteObjects(context.objects, await listObjects(context.objects, prefixes)),

    /** Returns a function that restores `collections` to their current contents. */
    snapshotDocuments(...collections: string[]): () => void {
      const queryAll = () =>
        collections.flatMap((collection) => firestore.store.query({ collection }));
      const snapshot = queryAll();
      return () => {
        for (const { path } of queryAll()) firestore.store.commit([{ path, delete: true }]);
        for (const { path, fields } of snapshot) firestore.store.commit([{ path, set: fields }]);
      };
    },
  };
}
