// Usage: node run.ts CONFIG SPARK_SUBMIT_ARGUMENT...
// `rootlast run`, except that each batch runs the Dataproc driver with spark-submit.
import assert from "node:assert/strict";
import { join } from "node:path";
import { Client } from "../../shared/client/index.ts";
import { Session } from "../../shared/client/session.ts";
import { createProcessBatchClient } from "../../shared/executors/process-pool/batch-client.ts";
import type { InboundEvent } from "../../shared/schema/messages.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";

const [config = "", ...submitArgs] = process.argv.slice(2);
const session = new Session({});
const context = await session.openLocal();
const pushEvent = (event: InboundEvent) => void handleEvent(event, context);
const batches = createProcessBatchClient(
  join(session.stateDirectory, "batches"),
  pushEvent,
  async ({ plan }) => ({
    command: "spark-submit",
    args: [...submitArgs, join(import.meta.dirname, "driver.py"), plan!.uri, plan!.sha256],
  }),
);
Object.assign(context, { batches });

const client = new Client(session);
const { run_id } = await client.submit(config);
assert.equal((await client.wait(run_id)).state, "published");
await Promise.all([batches.close(), client.close()]);
