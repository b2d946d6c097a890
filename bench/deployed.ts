// The commands, the client and the status page against a deployment, on a small and a large run.
import { writeFile } from "node:fs/promises";
import pMap from "p-map";
import { createClient } from "../shared/client/index.ts";
import { REQUEST_CONCURRENCY } from "../shared/ports/object-operations.ts";
import { listIndices } from "../shared/util/collections.ts";
import { DEPLOYMENT } from "../test/cloud/deployment.ts";
import { TEST_SERVERS_NOTE, startCloud } from "./cloud.ts";
import { copyRun, prepareInProcessQueries } from "./commands.ts";
import {
  type Bench,
  type Benchmark,
  createLibraryCaller,
  readCommandOutput,
  type Result,
  measureDuration,
} from "./harness.ts";
import { startImageServices } from "./images.ts";
import { countTraffic } from "./latency.ts";
import { ROOTLAST_BIN } from "./local.ts";
import { buildDatasetConfig, deliverEvent, recordReceipts } from "./runs.ts";

export const benchmarkDeployed: Benchmark = async function* (bench) {
  yield* measureDeployment(bench, "small", 10, 0);
  await bench.close();
  yield* measureDeployment(bench, "large", bench.scaleCount(10_000), bench.scaleCount(2000));
  await bench.close();
  yield* measureShow(bench);
};

async function startDeployment(bench: Bench, shardCount: number) {
  const cloud = await startCloud(bench, shardCount);
  const directory = await bench.createTemporaryDirectory();
  const deployment = `${directory}/deployment.json`;
  await writeFile(deployment, JSON.stringify(DEPLOYMENT));
  const env: NodeJS.ProcessEnv = {
    ...process.env,
    ...cloud.env,
    ROOTLAST_HOME: directory,
    ROOTLAST_DEPLOYMENT: deployment,
  };

  async function measureRepeatedly(name: string, work: (run: number) => unknown): Promise<Result> {
    async function measureRootlast(run: number) {
      const start = Date.now();
      return { ...(await measureDuration(() => work(run))), ...countTraffic(cloud.log, start) };
    }
    return {
      name: `deployed/${name}`,
      note: TEST_SERVERS_NOTE,
      ...(await bench.measure({ rootlast: measureRootlast })),
    };
  }

  /** In `args`, `#` is a placeholder for the index of the repetition. */
  const measureCommand = (size: string, label: string, ...args: string[]) =>
    measureRepeatedly(`${size}/${label}`, (run) => {
      const argv = [...label.split(" "), ...args].map((argument) =>
        argument.replace("#", String(run)),
      );
      return readCommandOutput(process.execPath, [ROOTLAST_BIN, ...argv], { env });
    });

  return { cloud, directory, env, measureRepeatedly, measureCommand };
}

async function* measureDeployment(
  bench: Bench,
  size: string,
  shardCount: number,
  otherRunCount: number,
) {
  const { cloud, directory, env, measureRepeatedly, ...deployment } = await startDeployment(
    bench,
    shardCount,
  );
  const measureCommand = (label: string, ...args: string[]) =>
    deployment.measureCommand(size, label, ...args);
  const { context, model } = cloud;

  const { storeShardWithReceipt, batch } = await cloud.startRun(
    buildDatasetConfig("a", shardCount),
  );
  const [lastReceipt, ...receipts] = await pMap(listIndices(shardCount), storeShardWithReceipt, {
    concurrency: REQUEST_CONCURRENCY,
  });
  await recordReceipts(receipts, context);
  batch.outputUri = `gs://${DEPLOYMENT.staging_bucket}/a/driveroutput`;
  const driverOutput = Buffer.from(receipts.map((uri) => `rootlast: wrote ${uri}\n`).join(""));
  await context.objects.write(`${batch.outputUri}.000000000`, driverOutput, null);
  await deliverEvent({ type: "batch", batchId: batch.id }, context);
  await copyRun(context.documents, otherRunCount);
  yield await measureCommand("status", "a");
  yield await measureCommand("logs", "a");
  yield await measureCommand("replay", "a", "1");

  // The client's adapters read these variables when they are first used.
  Object.assign(process.env, cloud.env);
  const client = await bench.registerResource(
    createClient({ home: directory, deployment: DEPLOYMENT }),
  );
  for (const [label, query] of await prepareInProcessQueries(bench, client, env)) {
    yield await measureRepeatedly(`${size}/${label}`, query);
  }

  await recordReceipts([lastReceipt!], context);
  model.end(batch);
  await deliverEvent({ type: "batch", batchId: batch.id }, context);
  yield await measureCommand("list");
  yield await measureCommand("wait", "a");
  yield await measureCommand("gc", "a");
  yield await measureCommand("verify", "gs://datasets/a");

  await cloud.subscribeSubmissionFunctions();
  for (const run of listIndices(bench.runs)) {
    const executor = { name: "dataproc_serverless" };
    const config = JSON.stringify({ executor, ...buildDatasetConfig(`b${run}`, shardCount) });
    await writeFile(`${directory}/b${run}.yaml`, config);
  }
  yield await measureCommand("plan", `${directory}/b#.yaml`);
  yield await measureCommand("run", `${directory}/b#.yaml`);
  yield await measureCommand("cancel", "b#");
  for (const cancelled of model.batches.slice(1)) {
    model.end(cancelled);
    await deliverEvent({ type: "batch", batchId: cancelled.id }, context);
  }
  yield await measureCommand("resume", "b#");

  const services = await startImageServices(bench, cloud, bench.runs + otherRunCount);
  env.GOOGLE_APIS_EMULATOR_HOST = services.host;
  yield await measureCommand("image list");
  yield await measureCommand("image resolve", "tag-#");
  yield await measureCommand("image qualify", "tag-#", "--default");
  yield await measureCommand("image build", services.config);
  await deliverEvent({ type: "sweep" }, context);
  yield await measureCommand("doctor");
}

/** `show` opens shards, which only fake-gcs-server can serve with range requests. */
async function* measureShow(bench: Bench) {
  const { measureCommand } = await startDeployment(bench, 100);
  const callLibrary = await createLibraryCaller(["gcs"]);
  for (const [size, shardCount] of Object.entries({ small: 10, large: bench.scaleCount(100) })) {
    const uri = `gs://datasets/${size}`;
    await callLibrary("generate_dataset", {
      uri,
      num_samples: shardCount * shardCount,
      shard_size: shardCount,
    });
    yield await measureCommand(size, "show", uri);
  }
}
