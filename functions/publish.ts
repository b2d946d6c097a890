import * as z from "zod";
import { RunId } from "../shared/app/functions.ts";
import { parseJsonData, type EventParser } from "./push.ts";

const ReconcileRequest = z.object({ run_id: RunId });

/** Deployed separately, so only publication needs a high memory limit and a long timeout. */
export const parsePublishEvent: EventParser = (message) => {
  const request = ReconcileRequest.safeParse(parseJsonData(message));
  if (!request.success) return { dropped: "the message data has no valid run_id" };
  return { type: "reconcile", id: message.id, runId: request.data.run_id };
};
