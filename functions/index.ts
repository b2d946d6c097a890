import { AsyncLocalStorage } from "node:async_hooks";
import type { Domain } from "node:domain";
import { globalAgent as httpAgent } from "node:http";
import { globalAgent as httpsAgent } from "node:https";
import { http } from "@google-cloud/functions-framework";
import { createEventHandler } from "../shared/app/functions.ts";
import type { Log } from "../shared/app/functions.ts";
import type { InboundEvent } from "../shared/app/functions.ts";
import { EVENT_PARSERS } from "./entries.ts";
import { type DroppedMessage, parsePush } from "./push.ts";

/** Pub/Sub treats 204 as an acknowledgement, and redelivers after a 503. */
const HTTP_STATUS = { ack: 204, retry: 503 };

// One commit completes hundreds of receipts together. With Node's default limit of 256 idle sockets,
// half of the next receipts would each open a new connection to Cloud Storage.
for (const agent of [httpAgent, httpsAgent]) agent.maxFreeSockets = Infinity;

/** An instance handles events concurrently. Coalesced work is logged with one event's ID. */
const eventId = new AsyncLocalStorage<string>();

/** Cloud Logging parses each JSON line as one structured entry, including its `severity`. */
const log: Log = (severity, message, fields) => {
  const entry = { severity, message, event_id: eventId.getStore(), ...fields };
  process.stdout.write(`${JSON.stringify(entry)}\n`);
};

const deploymentJson = process.env.ROOTLAST_DEPLOYMENT_JSON;
if (!deploymentJson)
  throw new Error(
    "ROOTLAST_DEPLOYMENT_JSON is unset or empty; expected Terraform's deployment output.",
  );

const handle = createEventHandler(deploymentJson, log);

async function dispatchEvent(event: InboundEvent | DroppedMessage): Promise<"ack" | "retry"> {
  if (!("dropped" in event)) return eventId.run(event.id, () => handle(event));
  log("WARNING", `Dropped a message: ${event.dropped}`, { event_id: event.id });
  return "ack";
}

/**
 * The framework runs each request in a `node:domain`, which slows every promise and socket that it
 * creates. Requests share both, so an uncaught error must end the process and not one request.
 */
function exitRequestDomain(): void {
  const domain: Domain | undefined = Reflect.get(process, "domain");
  domain?.exit();
}

for (const [name, parse] of Object.entries(EVENT_PARSERS)) {
  // No function is public, so Cloud Run has already authenticated the push request.
  http(name, async (request, response) => {
    exitRequestDomain();
    response.status(HTTP_STATUS[await dispatchEvent(parsePush(request.body, parse))]).end();
  });
}
