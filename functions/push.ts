import * as z from "zod";
import type { InboundEvent } from "../shared/app/functions.ts";

/** A Pub/Sub message, decoded from a push request body. */
export interface PubsubMessage {
  readonly id: string;
  readonly data: Buffer;
  readonly attributes: Readonly<Record<string, string>>;
  /** The publish time, in milliseconds since the epoch. */
  readonly sentAt: number;
}

/** A malformed message, which is acknowledged without retry. `dropped` is the reason. */
export interface DroppedMessage {
  readonly dropped: string;
  readonly id?: string;
}

export type EventParser = (message: PubsubMessage) => InboundEvent | DroppedMessage;

const PushBody = z.object({
  message: z.object({
    messageId: z.string(),
    publishTime: z.iso.datetime(),
    // Pub/Sub omits `data` and `attributes` when they are empty.
    data: z.string().default(""),
    attributes: z.record(z.string(), z.string()).default({}),
  }),
});

/** Parses the body of a push request into an event. Never throws. */
export function parsePush(body: unknown, parse: EventParser): InboundEvent | DroppedMessage {
  const push = PushBody.safeParse(body);
  if (!push.success) return { dropped: "the request body is not a Pub/Sub push message" };
  const { messageId: id, publishTime, data, attributes } = push.data.message;
  const sentAt = Date.parse(publishTime);
  return { ...parse({ id, data: Buffer.from(data, "base64"), attributes, sentAt }), id };
}

/** Returns undefined if `data` is not valid JSON. */
export function parseJsonData({ data }: PubsubMessage): unknown {
  try {
    return JSON.parse(data.toString());
  } catch {
    return undefined;
  }
}

const FinalizeAttributes = z.object({
  eventType: z.literal("OBJECT_FINALIZE"),
  bucketId: z.string().regex(/^[^/]+$/),
  objectId: z.string().min(1),
  objectGeneration: z.string().regex(/^\d+$/),
});

/** Reads the attributes, which a Cloud Storage notification has in every payload format. */
export function parseObjectNotification({
  attributes,
}: PubsubMessage): { uri: string; generation: string } | DroppedMessage {
  const notification = FinalizeAttributes.safeParse(attributes);
  if (!notification.success)
    return { dropped: "the attributes are not a valid OBJECT_FINALIZE notification" };
  const { bucketId, objectId, objectGeneration } = notification.data;
  return { uri: `gs://${bucketId}/${objectId}`, generation: objectGeneration };
}
