import { parseBatchRunKey } from "../domain/run/identity.ts";
import { parseReceiptUri, parseWorkId } from "../domain/run/locations.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { InboundEvent } from "../schema/messages.ts";
import { findRunByKey } from "../store/runs.ts";
import { PermanentError } from "../util/errors.ts";
import { recordInvalidReceipts, recordReceipt } from "./execute/record-receipts.ts";

/** Dispatches an event, and is the only function that chooses between acknowledging and retrying. */
export async function handleEvent(
  event: InboundEvent,
  context: ServiceContext,
): Promise<"ack" | "retry"> {
  try {
    await dispatchEvent(event, context);
    return "ack";
  } catch (error) {
    // Retries slow a whole subscription, so a permanent error is not retried, nor is a sweep, which
    // the next one repeats. A request is always retried, because it is not stored anywhere else.
    const isPermanent = error instanceof PermanentError;
    const isRetryable = !isPermanent && event.type !== "sweep";
    const message = isPermanent ? `${error.message} ${error.remedy}` : String(error);
    const fields = { event_id: event.id, ...getLogFields(event) };
    context.log(isRetryable ? "WARNING" : "ERROR", message, fields);
    return isRetryable || event.type === "request" ? "retry" : "ack";
  }
}

/** Most events are receipts, so every other handler is imported on demand. */
async function dispatchEvent(event: InboundEvent, context: ServiceContext): Promise<void> {
  const reconcileById = async (runId: string | undefined): Promise<void> => {
    if (runId === undefined) return;
    await (await import("./execute/reconcile.ts")).reconcileRun(runId, context);
  };
  switch (event.type) {
    case "receipt":
      return handleReceipt(event.uri, context);
    case "batch": {
      const runKey = parseBatchRunKey(event.batchId);
      return reconcileById(runKey && (await findRunByKey(runKey, context))?.run_id);
    }
    case "reconcile":
      return reconcileById(event.runId);
    case "config":
      return (await import("./config-upload.ts")).handleConfigUpload(
        event.uri,
        event.generation,
        context,
      );
    case "request":
      return (await import("./request.ts")).handleRequest(
        event.id,
        event.data,
        event.sentAt,
        context,
      );
    case "sweep":
      return (await import("./sweep.ts")).runSweep(context);
  }
}

async function handleReceipt(uri: string, context: ServiceContext): Promise<void> {
  const name = parseReceiptUri(uri);
  if (name === undefined) {
    const isDirectoryMarker = uri.endsWith("/");
    const reason = "its name is not receipts/<run key>/<work_id>/<attempt>.json";
    return recordInvalidReceipts(null, isDirectoryMarker ? [] : [{ uri, reason }], context);
  }
  if ("attempt" in name) return recordReceipt(uri, name.runKey, name, context);
  const run = await findRunByKey(name.runKey, context);
  if (run?.owes) await context.bus.requestReconcile(run.run_id);
}

function getLogFields(event: InboundEvent): Record<string, string | undefined> {
  if (event.type === "reconcile") return { run_id: event.runId };
  if (event.type === "batch") return { batch_id: event.batchId };
  if (event.type === "config") return { config: event.uri };
  if (event.type !== "receipt") return {};
  return { run_key: parseReceiptUri(event.uri)?.runKey, work_id: parseWorkId(event.uri) };
}
