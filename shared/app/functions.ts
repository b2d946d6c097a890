// What the Cloud Functions entry points import.
import type { Log } from "../ports/log.ts";
import { Deployment } from "../schema/deployment.ts";
import type { InboundEvent } from "../schema/messages.ts";
import { handleEvent } from "../services/handle-event.ts";
import { createDeploymentContext } from "./deployment-context.ts";

export { findAuditedBatchId } from "../schema/audit-log.ts";
export { RunId } from "../schema/values.ts";
export type { InboundEvent } from "../schema/messages.ts";
export type { Log } from "../ports/log.ts";

/** Create one handler for each instance, so that its requests share connections and commits. */
export function createEventHandler(
  deploymentJson: string,
  log: Log,
): (event: InboundEvent) => Promise<"ack" | "retry"> {
  const context = createDeploymentContext(Deployment.parse(JSON.parse(deploymentJson)), log);
  return (event) => handleEvent(event, context);
}
