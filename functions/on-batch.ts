import { findAuditedBatchId } from "../shared/app/functions.ts";
import { parseJsonData, type EventParser } from "./push.ts";

/** Parses a LogEntry from the audit sink. The event only triggers a poll of the batch's state. */
export const parseBatchEvent: EventParser = (message) => {
  const batchId = findAuditedBatchId(parseJsonData(message));
  if (batchId === undefined)
    return { dropped: "the audit log entry contains no batch ID or job ID" };
  return { type: "batch", id: message.id, batchId };
};
