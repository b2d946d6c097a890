import { createDeploymentEnvironment } from "../../shared/app/environments.ts";
import { registry } from "../../shared/app/registry.ts";
import type { ServiceContext } from "../../shared/extension/context.ts";
import type { Deployment } from "../../shared/schema/deployment.ts";
import type { InboundEvent, RunEvent } from "../../shared/schema/messages.ts";
import { getQualifiedImageUri, type WorkerDescription } from "../../shared/schema/worker.ts";
import { DEPLOYMENT, IMAGE } from "../cloud/deployment.ts";
import { BatchModel, createModelBatchClient, type ModelOptions } from "../servers/batch-model.ts";
import { createMemoryDocuments, createMemoryStore } from "../servers/memory-documents.ts";
import { MemoryObjects } from "./memory-objects.ts";

/** A worker with built-in plugins that have no settings schema. */
export const WORKER_DESCRIPTION: WorkerDescription = {
  version: 1,
  worker_version: "0.1.0",
  worker_build: "build",
  contract_versions: [1, 2],
  observation_contract_versions: [1],
  python_version: "3.11.7",
  packages: {},
  plugins: [
    { kind: "generators", name: "narrowband", schema: null, source_sha256: null },
    { kind: "annotators", name: "caption.declared.v1", schema: null, source_sha256: null },
  ],
};

export interface MemoryDeploymentOptions {
  deployment?: Partial<Deployment>;
  /** The worker description of the qualified default image. */
  description?: WorkerDescription;
  pageSize?: number;
  onBatchChange?: ModelOptions["onChange"];
}

/** In-memory ports. Only the caller advances `clock.time` and delivers the events in `eventQueue`. */
export function createMemoryDeployment(options: MemoryDeploymentOptions = {}) {
  const deployment = { ...DEPLOYMENT, ...options.deployment };
  const clock = { time: Date.UTC(2027, 0, 1), now: (): number => clock.time };
  const objects = new MemoryObjects(clock, options.pageSize);
  const documents = createMemoryStore();
  const model = new BatchModel(clock, { onChange: options.onBatchChange });
  const eventQueue: InboundEvent[] = [];
  const runEvents: RunEvent[] = [];
  const logs: { severity: string; message: string; fields: object }[] = [];
  let messageCount = 0;

  const description = options.description ?? WORKER_DESCRIPTION;
  const qualifiedImage = JSON.stringify({
    version: 1,
    image: IMAGE,
    qualified_at: "",
    description,
  });
  objects.put(getQualifiedImageUri(deployment.images_uri), qualifiedImage);
  objects.put(getQualifiedImageUri(deployment.images_uri, IMAGE), qualifiedImage);

  const context: ServiceContext = {
    environment: createDeploymentEnvironment(deployment),
    registry,
    objects: objects.port,
    documents: createMemoryDocuments(documents),
    batches: createModelBatchClient(model, clock),
    bus: {
      sendRequest: async (data) =>
        void eventQueue.push({
          type: "request",
          id: `m${++messageCount}`,
          data,
          sentAt: clock.time,
        }),
      requestReconcile: async (runId) =>
        void eventQueue.push({ type: "reconcile", id: `m${++messageCount}`, runId }),
      publishEvent: async (runEvent) => void runEvents.push(runEvent),
    },
    inspector: undefined,
    clock,
    log: (severity, message, fields = {}) => void logs.push({ severity, message, fields }),
  };
  return { context, deployment, clock, objects, documents, model, eventQueue, runEvents, logs };
}
export type MemoryDeployment = ReturnType<typeof createMemoryDeployment>;
