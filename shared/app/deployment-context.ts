import { createFirestoreDocuments } from "../adapters/google/firestore.ts";
import { createPubsubBus } from "../adapters/google/pubsub.ts";
import { createCloudStorageStore } from "../adapters/google/storage.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { Log } from "../ports/log.ts";
import type { Deployment } from "../schema/deployment.ts";
import { createBatchRouter } from "./batch-router.ts";
import { createDeploymentEnvironment } from "./environments.ts";
import { registry } from "./registry.ts";

/** Imports no client library: each adapter imports its own on its first call. */
export function createDeploymentContext(deployment: Deployment, log: Log): ServiceContext {
  const environment = createDeploymentEnvironment(deployment);
  return {
    environment,
    registry,
    objects: createCloudStorageStore(),
    documents: createFirestoreDocuments(deployment.project, deployment.database),
    // Remote batches report through Pub/Sub, so they push no event in this process.
    batches: createBatchRouter({ environment, pushEvent: () => {} }),
    bus: createPubsubBus(deployment),
    inspector: undefined,
    clock: { now: Date.now },
    log,
  };
}
