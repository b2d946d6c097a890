import type { EventParser } from "./push.ts";

/** Passes `data` through unparsed, because a malformed request must also get a response. */
export const parseRequestEvent: EventParser = ({ id, data, sentAt }) => ({
  type: "request",
  id,
  data,
  sentAt,
});
