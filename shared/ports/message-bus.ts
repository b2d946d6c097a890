import type { RunEvent } from "../schema/messages.ts";

/** Each method resolves once the topic has accepted the message. */
export interface MessageBus {
  /** Publishes to the requests topic, which delivers a `request` event. */
  sendRequest(data: Uint8Array): Promise<void>;
  /** Publishes to the publish topic, which delivers a `reconcile` event. */
  requestReconcile(runId: string): Promise<void>;
  /** Publishes to the events topic, with `state` and any `run_id` as attributes. */
  publishEvent(event: RunEvent): Promise<void>;
}
