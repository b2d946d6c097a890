import { type Message, PubSub, type Subscription } from "@google-cloud/pubsub";
import { installGoServers } from "../../scripts/tools/cloud.ts";
import { createAnonymousAuthClient } from "../../shared/adapters/google/emulator.ts";
import { findFreePort, startChildServer } from "./child-server.ts";

/** The body of a push request. */
export interface Push {
  readonly message: {
    readonly messageId: string;
    readonly publishTime: string;
    readonly data?: string;
    readonly attributes?: Readonly<Record<string, string>>;
  };
  readonly subscription: string;
}

function toPush({ id, publishTime, data, attributes }: Message, subscription: string): Push {
  const message = {
    messageId: id,
    publishTime: publishTime.toISOString(),
    ...(data.length > 0 && { data: data.toString("base64") }),
    ...(Object.keys(attributes).length > 0 && { attributes }),
  };
  return { message, subscription };
}

export function parsePushData({ message }: Push): unknown {
  return JSON.parse(Buffer.from(message.data ?? "", "base64").toString());
}

/** Google's pstest. Topics are identified by full resource name. */
export async function startPubsub(projectId: string) {
  const port = await findFreePort();
  const server = await startChildServer(installGoServers().pstest, [String(port)], { port });
  const authClient = await createAnonymousAuthClient();
  const client = new PubSub({
    projectId,
    apiEndpoint: server.host,
    emulatorMode: true,
    authClient,
  });
  const subscriptions: Subscription[] = [];

  return {
    host: server.host,

    /** pstest has no push delivery, so this pulls each message and passes it to `onPush`. */
    async createTopic(path: string, onPush: (push: Push) => void): Promise<void> {
      const [topic] = await client.createTopic(path);
      const [subscription] = await topic.createSubscription(
        path.replace("/topics/", "/subscriptions/"),
      );
      subscription.setOptions({ streamingOptions: { maxStreams: 1 } });
      subscriptions.push(subscription);
      subscription.on("message", (message) => {
        message.ack();
        onPush(toPush(message, subscription.name));
      });
    },

    /** Sends a string unchanged, and any other `data` as JSON. Returns the message ID. */
    publish(path: string, data: unknown, attributes: Record<string, string> = {}): Promise<string> {
      const text = typeof data === "string" ? data : JSON.stringify(data);
      return client
        .topic(path, { batching: { maxMessages: 1 } })
        .publishMessage({ data: Buffer.from(text), attributes });
    },

    async listSubscriptionNames(): Promise<string[]> {
      const [all] = await client.getSubscriptions();
      return all.map(({ name }) => name);
    },

    async close(): Promise<void> {
      await Promise.all(subscriptions.map((subscription) => subscription.close()));
      await client.close();
      await server.close();
    },
  };
}
