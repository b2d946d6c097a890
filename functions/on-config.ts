import { parseObjectNotification, type EventParser } from "./push.ts";

/** Triggered by every new object in the config bucket; the handler ignores non-config objects. */
export const parseConfigEvent: EventParser = (message) => {
  const object = parseObjectNotification(message);
  return "dropped" in object ? object : { type: "config", id: message.id, ...object };
};
