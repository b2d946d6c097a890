import type { Executor, ExecutorHost } from "../extension/executor.ts";
import type { BatchClient } from "../ports/batch-client.ts";
import type { BatchRef } from "../schema/batch.ts";
import { registry } from "./registry.ts";

/** A batch client that connects to each executor on first use, and dispatches by `ref.executor`. */
export function createBatchRouter(host: ExecutorHost): BatchClient & { close(): Promise<void> } {
  const clients = new Map<string, ReturnType<Executor["connect"]>>();
  let isClosed = false;

  async function getClient({ executor }: BatchRef): Promise<BatchClient> {
    const connecting = clients.get(executor) ?? registry.getExecutor(executor).connect(host);
    clients.set(executor, connecting);
    const client = await connecting;
    // A service that is still running must not start a process after `close`.
    if (isClosed) await client.close?.();
    return client;
  }

  return {
    create: async (spec, deadline) => (await getClient(spec.ref)).create(spec, deadline),
    get: async (ref) => (await getClient(ref)).get(ref),
    cancel: async (ref) => (await getClient(ref)).cancel(ref),
    delete: async (ref) => (await getClient(ref)).delete(ref),
    async close() {
      isClosed = true;
      await Promise.all([...clients.values()].map(async (client) => (await client).close?.()));
    },
  };
}
