// Reads a deployment's topics through temporary subscriptions, without affecting its own.
import { randomUUID } from "node:crypto";
import type { Deployment } from "../../schema/deployment.ts";
import { DAY_S, HOUR_S } from "../../util/time.ts";
import { toAccessError } from "./calls.ts";
import { createPubsubClient, getTopicPath } from "./pubsub.ts";

/** Pub/Sub deletes the subscription after its minimum TTL if this process is killed. */
const SUBSCRIPTION_OPTIONS = {
  expirationPolicy: { ttl: { seconds: DAY_S } },
  messageRetentionDuration: HOUR_S,
  streamingOptions: { maxStreams: 1 },
  gaxOpts: { timeout: 20_000 },
};

export interface TopicObserver {
  /** The data of each retained message. Throws if the subscription has failed. */
  listMessages(): readonly string[];
  /** Deletes the subscription. */
  close(): Promise<void>;
}

/** Retains the messages of `topicName` whose data contains `substring`. `listMessages` throws any error. */
export async function observeTopic(
  deployment: Deployment,
  topicName: string,
  substring: string,
): Promise<TopicObserver> {
  const topic = getTopicPath(deployment, topicName);
  const client = await createPubsubClient(deployment.project);
  const name = `${deployment.prefix}-smoke-${randomUUID()}`;
  const messages: string[] = [];
  let failure: Error | undefined;
  const recordFailure = (error: Error): undefined => {
    failure = toAccessError(error, topic, "roles/pubsub.editor") ?? error;
  };
  const [subscription] =
    (await client.createSubscription(topic, name, SUBSCRIPTION_OPTIONS).catch(recordFailure)) ?? [];
  subscription?.on("error", recordFailure).on("message", (message) => {
    message.ack();
    const text = message.data.toString();
    if (text.includes(substring)) messages.push(text);
  });
  return {
    listMessages() {
      if (failure) throw failure;
      return messages;
    },
    async close() {
      try {
        await subscription?.close();
        await subscription?.delete();
      } finally {
        await client.close();
      }
    },
  };
}
