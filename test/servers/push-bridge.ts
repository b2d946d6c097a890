import { setTimeout } from "node:timers/promises";
import type { Push } from "./pubsub.ts";

const ACK_STATUSES = [200, 201, 202, 204];
const MAX_DELIVERIES = 20;
const BACKOFF_STEP_MS = 200;

/** Emulates a push subscription: redelivers each message to `url` until it is acknowledged. */
export function createPushBridge(url: string) {
  const abortController = new AbortController();
  const inFlight = new Set<Promise<void>>();
  const acknowledged: Push[] = [];
  const deadLetters: Push[] = [];
  let buffer: Push[] | undefined;

  /** Sends one request. Returns the HTTP status, or 0 if there was no response. */
  async function postBody(body: unknown): Promise<number> {
    const headers = { "content-type": "application/json" };
    try {
      const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
      await response.arrayBuffer();
      return response.status;
    } catch {
      return 0;
    }
  }

  async function deliverWithRetries(push: Push): Promise<void> {
    for (let attempt = 1; attempt <= MAX_DELIVERIES && !abortController.signal.aborted; attempt++) {
      if (ACK_STATUSES.includes(await postBody(push))) return void acknowledged.push(push);
      await setTimeout(attempt * BACKOFF_STEP_MS, undefined, { ref: false });
    }
    deadLetters.push(push);
  }

  function deliver(push: Push): Promise<void> {
    const delivery = deliverWithRetries(push).finally(() => inFlight.delete(delivery));
    inFlight.add(delivery);
    return delivery;
  }

  return {
    acknowledged,
    deadLetters,
    postBody,
    /** Resolves once the push is acknowledged, or has become a dead letter. */
    deliver,
    receive: (push: Push) => void (buffer ? buffer.push(push) : deliver(push)),
    /**
     * Until `resume`, buffers messages in the returned array instead of delivering them. The caller
     * can drop them, or `deliver` them repeatedly and in any order.
     */
    pause: (): Push[] => (buffer = []),
    resume: () => void (buffer = undefined),
    /** Resolves when the in-flight deliveries have finished. */
    waitUntilIdle: async () => void (await Promise.all(inFlight)),
    close: () => abortController.abort(),
  };
}
export type PushBridge = ReturnType<typeof createPushBridge>;
