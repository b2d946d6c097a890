import { rmSync } from "node:fs";
import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import topology from "../../functions/topology.json" with { type: "json" };
import type { FunctionName } from "../../functions/entries.ts";
import { installSpark } from "../../scripts/tools/cloud.ts";
import { getTopicPath } from "../../shared/adapters/google/pubsub.ts";
import { createDeploymentContext } from "../../shared/app/deployment-context.ts";
import type { Deployment } from "../../shared/schema/deployment.ts";
import { findFreePort } from "../servers/child-server.ts";
import { startDataproc } from "../servers/dataproc.ts";
import { startFirestore } from "../servers/firestore.ts";
import { installFunctions, startFunction } from "../servers/functions.ts";
import { createIamEnforcer } from "../servers/iam/enforcer.ts";
import { type Push, startPubsub } from "../servers/pubsub.ts";
import { createPushBridge, type PushBridge } from "../servers/push-bridge.ts";
import { startSecretManager } from "../servers/secret-manager.ts";
import { startStorage } from "../servers/storage.ts";
import { BUCKETS, DEPLOYMENT, qualifyImage } from "./deployment.ts";
import { getIndexConfig, loadTerraformPlan, SUBMITTER } from "./terraform-plan.ts";

export interface StackOptions {
  /** Replaces these values of the default deployment. */
  readonly deployment?: Partial<Deployment>;
  /** Added to the environment of Spark's driver and workers. */
  readonly sparkEnv?: Readonly<Record<string, string>>;
  readonly onLog?: (name: FunctionName, line: string) => void;
}

type Cleanups = (() => unknown)[];

/**
 * A complete deployment on loopback, from dist/functions as last built. It points this process's
 * environment at its servers, so a process can have one stack at a time. The sweep runs only on `runSweep`.
 * The functions and Spark run under the Terraform module's grants, and `close` throws if a call was denied.
 */
export async function startStack(options: StackOptions = {}) {
  const cleanups: Cleanups = [];
  async function close(): Promise<void> {
    for (const cleanup of cleanups.splice(0).toReversed()) await cleanup();
  }
  try {
    const servers = await startServers(options, cleanups);
    return {
      ...servers,
      close: async (): Promise<void> => {
        await close();
        const violations = [...new Set(servers.iam.violations)];
        if (violations.length > 0) throw new Error(`IAM denied:\n${violations.join("\n")}`);
      },
    };
  } catch (error) {
    await close();
    throw error;
  }
}
export type Stack = Awaited<ReturnType<typeof startStack>>;

async function startServers(
  { deployment: overrides, sparkEnv, onLog }: StackOptions,
  cleanups: Cleanups,
) {
  async function registerServer<Server extends { close(): unknown }>(
    pendingServer: Server | Promise<Server>,
  ) {
    const server = await pendingServer;
    cleanups.push(() => server.close());
    return server;
  }

  const deployment: Deployment = { ...DEPLOYMENT, ...overrides };
  const getFunctionTopic = (name: FunctionName) =>
    getTopicPath(deployment, topology.functions[name].topic);
  const { python } = installSpark();
  const directory = await mkdtemp(join(tmpdir(), "rootlast-stack-"));
  const removeDirectory = () => rmSync(directory, { recursive: true, force: true });
  cleanups.push(removeDirectory);
  // Each server and each Spark driver adds a listener too.
  process.setMaxListeners(0).on("exit", removeDirectory);

  const resources = await loadTerraformPlan(deployment);
  const pubsub = await registerServer(startPubsub(deployment.project));
  const storage = await registerServer(startStorage(pubsub.host));
  const firestore = await registerServer(startFirestore(getIndexConfig(resources)));
  const secretManager = await registerServer(startSecretManager());
  const iam = await registerServer(createIamEnforcer(resources));
  const workerEnv = await iam
    .addPrincipal("worker", `serviceAccount:${deployment.service_account}`)
    .startHttpGateways(storage.url, secretManager.host);
  const dataproc = await registerServer(
    startDataproc({
      spark: {
        python,
        env: { ...workerEnv, ...sparkEnv },
        storage: workerEnv.STORAGE_EMULATOR_HOST,
        outputBucket: BUCKETS.dataproc,
      },
      onAudit: (entry) =>
        void pubsub.publish(getFunctionTopic("on-batch"), entry).catch(console.error),
    }),
  );

  const env = {
    STORAGE_EMULATOR_HOST: storage.url,
    CLOUD_STORAGE_EMULATOR_ENDPOINT: storage.url,
    PUBSUB_EMULATOR_HOST: pubsub.host,
    FIRESTORE_EMULATOR_HOST: firestore.host,
    DATAPROC_EMULATOR_HOST: dataproc.host,
    SECRET_MANAGER_EMULATOR_HOST: secretManager.host,
    METADATA_SERVER_DETECTION: "none",
    NO_GCE_CHECK: "true",
    ROOTLAST_DEPLOYMENT: join(directory, "deployment.json"),
    ROOTLAST_PYTHON: python,
  };
  async function startPrincipalGateways(name: string, member: string) {
    const principal = iam.addPrincipal(name, member);
    return {
      ...env,
      ...(await principal.startHttpGateways(storage.url, secretManager.host)),
      ...(await principal.startGrpcGateways(env)),
    };
  }
  const controlAccount = `${deployment.prefix}-control@${deployment.project}.iam.gserviceaccount.com`;
  const controlEnv = await startPrincipalGateways("control", `serviceAccount:${controlAccount}`);
  const submitterEnv = await startPrincipalGateways("submitter", SUBMITTER);
  Object.assign(process.env, env);
  await writeFile(env.ROOTLAST_DEPLOYMENT, JSON.stringify(deployment, null, 2));
  const context = createDeploymentContext(deployment, () => {});

  const [, stagingBucket = "", ...stagingPath] = deployment.staging_uri.split(/\/+/);
  await Promise.all(Object.values(BUCKETS).map(storage.createBucket));
  await storage.createNotification(deployment.config_bucket, "", getFunctionTopic("on-config"));
  await storage.createNotification(
    stagingBucket,
    [...stagingPath, topology.receipts_prefix].join("/"),
    getFunctionTopic("on-receipt"),
  );

  const logs: string[] = [];
  const runEvents: Push[] = [];
  await pubsub.createTopic(getTopicPath(deployment, topology.events_topic), (push) =>
    runEvents.push(push),
  );

  const source = join(directory, "functions");
  await installFunctions(source);

  async function deployFunction(name: FunctionName): Promise<PushBridge> {
    const instance = await registerServer(
      startFunction(topology.functions[name].entry_point, {
        source,
        port: await findFreePort(),
        env: { ...controlEnv, ROOTLAST_DEPLOYMENT_JSON: JSON.stringify(deployment) },
        onLine(line) {
          logs.push(line);
          onLog?.(name, line);
        },
      }),
    );
    const bridge = await registerServer(createPushBridge(`http://${instance.host}/`));
    await pubsub.createTopic(getFunctionTopic(name), bridge.receive);
    return bridge;
  }
  const bridges = {} as Record<FunctionName, PushBridge>;
  async function deployAll(): Promise<void> {
    for (const name of Object.keys(topology.functions) as FunctionName[])
      bridges[name] = await deployFunction(name);
  }
  await Promise.all([deployAll(), qualifyImage(python, deployment, context.objects)]);

  return {
    deployment,
    /** The environment variables that point a command at this stack, with every permission. */
    env,
    /** These variables limit a caller to the grants of one principal. */
    controlEnv,
    workerEnv,
    submitterEnv,
    iam,
    /** The real adapters, in this process. */
    context,
    python,
    /** Removed with the stack. */
    directory,
    storage,
    pubsub,
    firestore,
    dataproc,
    secretManager,
    /** Each function's push subscription. */
    bridges,
    /** Every line that the functions have written. */
    logs,
    /** Every message published to the events topic. */
    runEvents,

    /** Writes an object whether or not it exists, as `gcloud storage cp` does. Returns its generation. */
    async putObject(uri: string, content: string | Uint8Array): Promise<string> {
      const existing = await context.objects.stat(uri);
      const generation = await context.objects.write(
        uri,
        Buffer.from(content),
        existing?.generation ?? null,
      );
      if (generation === undefined) throw new Error(`${uri} was modified concurrently`);
      return generation;
    },

    async readText(uri: string): Promise<string | undefined> {
      const content = await context.objects.read(uri);
      return content && new TextDecoder().decode(content.bytes);
    },

    /** Publishes to the requests topic, and returns the message's ID. */
    sendRequest: (message: unknown) => pubsub.publish(getFunctionTopic("on-request"), message),

    /** Publishes a sweep message as Cloud Scheduler does, and resolves when it has been handled. */
    async runSweep(): Promise<void> {
      const id = await pubsub.publish(getFunctionTopic("sweep"), {});
      const { acknowledged, deadLetters } = bridges.sweep;
      const isSweepMessage = ({ message }: Push) => message.messageId === id;
      while (!acknowledged.some(isSweepMessage) && !deadLetters.some(isSweepMessage))
        await setTimeout(10);
    },
  };
}
