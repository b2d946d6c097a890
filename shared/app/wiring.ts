// Every implementation is imported on demand, so that a command loads only what it uses.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Registry, ServiceContext } from "../extension/context.ts";
import type { CodeInspector } from "../ports/code-inspector.ts";
import type { Log } from "../ports/log.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import type { Deployment } from "../schema/deployment.ts";
import { isGcsUri } from "../util/uri.ts";
import { createDirectEnvironment, createLocalEnvironment } from "./environments.ts";

export type ClosableContext = ServiceContext & { close(): Promise<void> };

/** Separate databases, so that a run made with `--local` can have the ID of a Dataproc run. */
const LOCAL_DATABASE = "local.sqlite";
const DIRECT_DATABASE = "dataproc.sqlite";

const loadProjectFiles = () => import("../adapters/local/project-files.ts");

export const inspector: CodeInspector = {
  findLocalModules: async (script) =>
    (await import("../adapters/python/local-modules.ts")).findLocalModules(script),
  findFiles: async (path, shouldEnter) => (await loadProjectFiles()).findFiles(path, shouldEnter),
  hashPath: async (path) => (await loadProjectFiles()).hashPath(path),
  getLock: async (request) => (await loadRequirementsResolver()).getLock(request),
  async inspect(files, plugins, options) {
    const { inspectCode } = await import("../adapters/python/inspector.ts");
    return inspectCode(files, plugins, options);
  },
};

/** `onRunEvent` is called when a run ends in this process. */
export async function openLocalContext(
  stateDirectory: string,
  log: Log,
  onRunEvent?: () => void,
): Promise<ClosableContext> {
  const [{ createInProcessContext }, { createFileStore }] = await Promise.all([
    import("./in-process-context.ts"),
    import("../adapters/local/file-store.ts"),
  ]);
  const environment = createLocalEnvironment(stateDirectory);
  const dependencies = { environment, objects: createFileStore(), inspector, log };
  return createInProcessContext(dependencies, join(stateDirectory, LOCAL_DATABASE), onRunEvent);
}

/** Dataproc without a deployment: this process handles the events instead of the functions. */
export async function openDirectContext(
  stateDirectory: string,
  log: Log,
): Promise<ClosableContext> {
  const [{ createInProcessContext }, objects] = await Promise.all([
    import("./in-process-context.ts"),
    createClientObjectStore(),
  ]);
  const dependencies = {
    environment: createDirectEnvironment(stateDirectory),
    objects,
    inspector,
    log,
  };
  return createInProcessContext(dependencies, join(stateDirectory, DIRECT_DATABASE));
}

/** Unlike a function, a client can also read the user's disk and import their code. */
export async function openDeploymentContext(
  deployment: Deployment,
  log: Log,
): Promise<ClosableContext> {
  const [{ createDeploymentContext }, objects] = await Promise.all([
    import("./deployment-context.ts"),
    createClientObjectStore(),
  ]);
  return { ...createDeploymentContext(deployment, log), objects, inspector, close: async () => {} };
}

/** Lets queries of local runs skip loading Google's adapters. */
export function hasDirectRuns(stateDirectory: string): boolean {
  return existsSync(join(stateDirectory, DIRECT_DATABASE));
}

// Modules that the client calls directly, because no service uses them.
export const loadRegistry = async (): Promise<Registry> => (await import("./registry.ts")).registry;
export const loadLocalWorker = () => import("../adapters/python/worker.ts");
export const loadRequirementsResolver = () => import("../adapters/python/locks.ts");
export const loadLocalDoctor = () => import("../adapters/python/doctor.ts");
export const loadDeploymentDoctor = () => import("../adapters/google/doctor.ts");
export const loadTopicObserver = () => import("../adapters/google/doctor-topics.ts");
export const loadImageRegistry = () => import("../adapters/google/registry.ts");
export const loadImageBuilds = () => import("../adapters/google/registry-builds.ts");

async function createClientObjectStore(): Promise<ObjectStore> {
  const [{ createCloudStorageStore }, { createFileStore }] = await Promise.all([
    import("../adapters/google/storage.ts"),
    import("../adapters/local/file-store.ts"),
  ]);
  const [storage, disk] = [createCloudStorageStore(), createFileStore()];
  const selectStore = (uri: string): ObjectStore => (isGcsUri(uri) ? storage : disk);
  return {
    stat: (uri) => selectStore(uri).stat(uri),
    read: (uri, options) => selectStore(uri).read(uri, options),
    write: (uri, bytes, ifGeneration) => selectStore(uri).write(uri, bytes, ifGeneration),
    copy: (...args) => storage.copy(...args),
    list: (prefix) => selectStore(prefix).list(prefix),
    move: (sourceUri, destinationUri) => selectStore(sourceUri).move(sourceUri, destinationUri),
    delete: (uri, generation) => selectStore(uri).delete(uri, generation),
  };
}
