// Runs a complete deployment on loopback for manual testing, until Ctrl-C.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { quoteShellWord } from "../shared/util/shell.ts";
import { BUCKETS } from "../test/cloud/deployment.ts";
import { startStack } from "../test/cloud/stack.ts";

/** Shorter than Cloud Scheduler's 60 s, for interactive use. */
const SWEEP_INTERVAL_MS = 10_000;

const CONFIG = `executor:
  name: dataproc_serverless
storage:
  path: gs://${BUCKETS.datasets}/first
run:
  run_id: first
  num_samples: 200
  shard_size: 25
`;

// The stack stops its servers and deletes its directory when this process exits.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());

const stack = await startStack({ onLog: (name, line) => console.error(`${name}: ${line}`) });
const [envFile, configFile] = [join(stack.directory, "env"), join(stack.directory, "first.yaml")];
const variables = Object.entries(stack.env).map(
  ([name, value]) => `export ${name}=${quoteShellWord(value)}\n`,
);
await writeFile(envFile, variables.join(""));
await writeFile(configFile, CONFIG);

const uploadUrl = `${stack.storage.url}/upload/storage/v1/b/${stack.deployment.config_bucket}/o`;
console.log(`The stack is running. It keeps everything in memory, and Ctrl-C stops it.

In another terminal, in this directory:

  . ${envFile}
  npx rootlast run ${configFile} --wait
  npx rootlast status first
  npx rootlast show gs://${BUCKETS.datasets}/first

Or start the run by uploading its config to the bucket:

  curl --data-binary @${configFile} '${uploadUrl}?uploadType=media&name=first.yaml'

The functions' logs follow.`);

setInterval(() => void stack.runSweep(), SWEEP_INTERVAL_MS);
