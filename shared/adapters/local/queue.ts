import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { MessageBus } from "../../ports/message-bus.ts";
import type { InboundEvent, RunEvent } from "../../schema/messages.ts";

/** Enough for concurrent receipts to share commits. */
const MAX_CONCURRENT_DELIVERIES = 256;

/** After the last retry the event is discarded, and the next reconcile recovers its effect. */
const RETRY_DELAYS_MS = [100, 300, 1000, 3000, 10_000];

export interface Queue {
  readonly push: (event: InboundEvent) => void;
  /** Discards the queued events, and waits for the running handlers. */
  close(): Promise<void>;
}

/** The in-process equivalent of Pub/Sub and the functions. `handle` returns `retry` instead of throwing. */
export function createLocalQueue(handle: (event: InboundEvent) => Promise<"ack" | "retry">): Queue {
  const limit = pLimit(MAX_CONCURRENT_DELIVERIES);
  const deliveries = new Set<Promise<void>>();
  let closed = false;

  function deliverEvent(event: InboundEvent, retryCount: number): void {
    const delivery = limit(async () => {
      if (closed || (await handle(event)) === "ack") return;
      const delayMs = RETRY_DELAYS_MS[retryCount];
      if (delayMs === undefined) return;
      void sleep(delayMs, undefined, { ref: false }).then(() =>
        deliverEvent(event, retryCount + 1),
      );
    }).finally(() => deliveries.delete(delivery));
    deliveries.add(delivery);
  }

  return {
    push: (event) => deliverEvent(event, 0),
    async close() {
      closed = true;
      await Promise.all(deliveries);
    },
  };
}

/** Delivers requests and reconcile events to `push`, and run events to `listener`. */
export function createLocalBus(
  push: (event: InboundEvent) => void,
  listener?: (event: RunEvent) => void,
): MessageBus {
  return {
    sendRequest: async (data) =>
      push({ id: randomUUID(), type: "request", data, sentAt: Date.now() }),
    requestReconcile: async (runId) => push({ id: randomUUID(), type: "reconcile", runId }),
    publishEvent: async (event) => listener?.(event),
  };
}
