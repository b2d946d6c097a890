import topology from "../../../functions/topology.json" with { type: "json" };
import type { MessageBus } from "../../ports/message-bus.ts";
import type { Deployment } from "../../schema/deployment.ts";
import { memoizeAsync } from "../../util/concurrency.ts";
import { PermanentError } from "../../util/errors.ts";
import { Grpc, hasCode, toAccessError, withRetries } from "./calls.ts";
import { getAuthClient } from "./credentials.ts";
import { getEmulatorUrl } from "./emulator.ts";

type TopicScope = Pick<Deployment, "project" | "prefix">;

const PUBLISH_OPTIONS = {
  // By default the client delays each message by 10 ms to batch it.
  batching: { maxMessages: 1 },
  // `withRetries` replaces the client's retries, which last up to ten minutes.
  gaxOpts: { timeout: 15_000, retry: null },
};

/** `name` is a topic name from topology.json. */
export function getTopicPath({ project, prefix }: TopicScope, name: string): string {
  return `projects/${project}/topics/${prefix}-${name}`;
}

function toPermanentError(error: Error, topic: string): PermanentError | undefined {
  const createError = (remedy: string) =>
    new PermanentError(`Cannot publish to ${topic}: ${error.message}`, remedy, { cause: error });
  if (hasCode(error, Grpc.NOT_FOUND)) return createError("Apply the deployment's Terraform.");
  if (hasCode(error, Grpc.INVALID_ARGUMENT)) return createError("Keep the message under 10 MB.");
  return toAccessError(error, topic, "roles/pubsub.publisher");
}

const encodeJson = (value: unknown): Buffer => Buffer.from(JSON.stringify(value));

export async function createPubsubClient(projectId: string) {
  const { PubSub } = await import("@google-cloud/pubsub");
  const emulator = getEmulatorUrl("PUBSUB_EMULATOR_HOST");
  return new PubSub({
    projectId,
    authClient: await getAuthClient(emulator),
    ...(emulator && { apiEndpoint: emulator.host, emulatorMode: true }),
  });
}

/** The Pub/Sub adapter. The first call imports the client library. */
export function createPubsubBus(deployment: TopicScope): MessageBus {
  const getClient = memoizeAsync(() => createPubsubClient(deployment.project));

  async function publishMessage(
    name: string,
    data: Uint8Array,
    attributes: Record<string, string> = {},
  ): Promise<void> {
    const topic = getTopicPath(deployment, name);
    const message = { data: Buffer.from(data), attributes };
    await withRetries(
      async () => (await getClient()).topic(topic, PUBLISH_OPTIONS).publishMessage(message),
      { convertError: (error) => toPermanentError(error, topic) },
    );
  }

  return {
    sendRequest: (data) => publishMessage(topology.functions["on-request"].topic, data),
    requestReconcile: (runId) =>
      publishMessage(topology.functions.publish.topic, encodeJson({ run_id: runId })),
    publishEvent(runEvent) {
      const { run_id, state } = runEvent;
      const attributes = { state, ...(run_id !== null && { run_id }) };
      return publishMessage(topology.events_topic, encodeJson(runEvent), attributes);
    },
  };
}
