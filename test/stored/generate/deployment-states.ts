import { join } from "node:path";

const COLLECTIONS = ["runs", "runs/a/blocks", "answers", "rejections", "bad_receipts", "system"];
const CONFIG_URI = "gs://configs/a.json";
const CANCEL = { action: "cancel", run_id: "a" };

/** The test harness of the released commit, which has no type declarations in this checkout. */
type ReleasedDeployment = any;

/** Uses its own message ID: a test's request with a stored ID would get the stored response. */
async function sendRequest({ clock, outbox, drain }: ReleasedDeployment, request: object) {
  const data = Buffer.from(JSON.stringify(request));
  outbox.push({ type: "request", id: "released-request", data, sentAt: ++clock.time });
  await drain();
}

function captureSnapshot({ clock, documents, objects, model }: ReleasedDeployment) {
  return {
    time: clock.time,
    documents: Object.fromEntries(
      COLLECTIONS.flatMap((collection) => documents.query({ collection })).map(
        ({ path, fields }) => [path, fields],
      ),
    ),
    objects: Object.fromEntries(
      objects.listUris("gs://").map((uri: string) => [uri, objects.text(uri)]),
    ),
    batches: model.batches,
  };
}

/** Drives the run `a` into each state with the released flows, and captures all that is stored. */
export async function captureDeploymentStates(checkout: string) {
  const released = await import(join(checkout, "test/unit/flows/deployment.ts"));
  const { intercept } = await import(join(checkout, "test/simulation/intercept.ts"));
  const { FAILURES, REFUSALS } = await import(join(checkout, "test/servers/batch-model.ts"));

  /** Four shards, from a custom generator. */
  async function submitRun(deployment: ReleasedDeployment) {
    const config = released.config("a", 4, { generator: "./gen.py:generate", gain: 3 });
    deployment.objects.put("gs://configs/gen.py", "pass");
    const generation = deployment.objects.put(CONFIG_URI, JSON.stringify(config));
    deployment.outbox.push({ type: "config", id: "upload", uri: CONFIG_URI, generation });
    await deployment.drain();
  }

  /** Shards 0 and 1 are recorded, shard 2 has a malformed receipt, and the batch is running. */
  async function startRun(deployment: ReleasedDeployment) {
    await submitRun(deployment);
    deployment.model.start(deployment.batch());
    const { finish, storeShard, storeReceipt } = await deployment.worker();
    await finish([0, 1]);
    await storeReceipt(await storeShard(2, 9), "{");
    await deployment.sweep(3 * released.MINUTE);
  }

  const scenarios: Record<string, (deployment: ReleasedDeployment) => Promise<void>> = {
    async queued(deployment) {
      deployment.model.refusals.push(REFUSALS.quota);
      await submitRun(deployment);
    },
    running: startRun,
    async publishing(deployment) {
      await startRun(deployment);
      await (await deployment.worker()).finish([2, 3]);
      deployment.model.end(deployment.batch());
      const failingPorts = intercept(deployment.ports, async ({ name, args, perform }: any) => {
        if (name === "objects.write" && args[0].endsWith("/root.json")) throw new Error("503");
        return perform();
      });
      await deployment.sweep(released.MINUTE, failingPorts);
    },
    async cancelling(deployment) {
      await startRun(deployment);
      await sendRequest(deployment, CANCEL);
    },
    async cancelled(deployment) {
      await startRun(deployment);
      await sendRequest(deployment, CANCEL);
      await deployment.finish([]);
    },
    /** Shard 1 was deleted after its receipt was recorded, so its attempt is invalidated. */
    async failed(deployment) {
      await startRun(deployment);
      const { objects } = await (await deployment.worker()).storeShard(1);
      deployment.objects.all.delete(`gs://datasets/a/${objects[0].path}`);
      await deployment.finish([2, 3]);
      await deployment.finish([], FAILURES.imagePull);
    },
    async succeeded(deployment) {
      const executor = { name: "dataproc_serverless" };
      const config = { executor, run: { run_id: "a" }, job: { main_class: "a.B" } };
      deployment.objects.put(CONFIG_URI, JSON.stringify(config));
      await sendRequest(deployment, { action: "run", config_uri: CONFIG_URI });
      deployment.model.start(deployment.batch());
      deployment.model.end(deployment.batch());
      await deployment.sweep();
    },
  };

  const snapshots: Record<string, unknown> = {};
  for (const [state, executeScenario] of Object.entries(scenarios)) {
    const deployment = released.deployment();
    await executeScenario(deployment);
    const actual = deployment.run().state;
    if (actual !== state) throw new Error(`The run's state is ${actual}; expected ${state}.`);
    snapshots[state] = captureSnapshot(deployment);
  }
  return snapshots;
}
