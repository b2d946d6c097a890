import { parseObjectNotification, type EventParser } from "./push.ts";

export const parseReceiptEvent: EventParser = (message) => {
  const object = parseObjectNotification(message);
  return "dropped" in object ? object : { type: "receipt", id: message.id, uri: object.uri };
};
