import { cancelChecksumPrefetch } from "../adapters/local/checksums.ts";
import { createLocalBus, createLocalQueue } from "../adapters/local/queue.ts";
import { createSqliteStore } from "../adapters/local/sqlite-store.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { RunEvent } from "../schema/messages.ts";
import { memoizeAsync } from "../util/concurrency.ts";
import { createBatchRouter } from "./batch-router.ts";
import { registry } from "./registry.ts";

/** The whole control plane in this process. No file is created until the first write. */
export function createInProcessContext(
  dependencies: Pick<ServiceContext, "environment" | "objects" | "inspector" | "log">,
  databasePath: string,
  onRunEvent?: (event: RunEvent) => void,
): ServiceContext & { close(): Promise<void> } {
  const loadHandler = memoizeAsync(() => import("../services/handle-event.ts"));
  const queue = createLocalQueue(async (event) =>
    (await loadHandler()).handleEvent(event, context),
  );
  const batches = createBatchRouter({
    environment: dependencies.environment,
    pushEvent: queue.push,
  });
  const documents = createSqliteStore(databasePath);
  const context = {
    ...dependencies,
    registry,
    documents,
    batches,
    bus: createLocalBus(queue.push, onRunEvent),
    clock: Date,
    async close() {
      // The queue closes first, so that stopping a batch does not start another.
      await Promise.all([queue.close(), batches.close()]);
      cancelChecksumPrefetch();
      await documents.close();
    },
  };
  return context;
}
