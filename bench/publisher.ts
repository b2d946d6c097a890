// Publishes one run in a child process whose ports are IPC calls to its parent, so that its peak
// memory measures publication and excludes the in-memory store.
import { registry } from "../shared/app/registry.ts";
import { handleEvent } from "../shared/services/handle-event.ts";
import type { ServiceContext } from "../shared/extension/context.ts";
import type { ObjectInfo } from "../shared/ports/object-store.ts";
import { readPeakMemoryMib } from "./memory.ts";

export type ListedObject = Omit<ObjectInfo, "crc32c"> & { crc32c: number };

const UPLOAD_CHUNK_BYTES = 256 * 1024;

export type RemoteCall = [id: number, name: string, args: readonly unknown[]];

const pendingCalls = new Map<number, (result: any) => void>();
const unsentCalls: RemoteCall[] = [];
let callCount = 0;
process.on("message", (responses: [id: number, result: unknown][]) => {
  for (const [id, result] of responses) {
    pendingCalls.get(id)?.(result);
    pendingCalls.delete(id);
  }
});

/** Concurrent calls share a message, so that IPC does not dominate the CPU time. */
function callParent(name: string, args: readonly unknown[]): Promise<any> {
  return new Promise((resolve) => {
    pendingCalls.set(++callCount, resolve);
    if (unsentCalls.length === 0) setImmediate(() => process.send?.(unsentCalls.splice(0)));
    unsentCalls.push([callCount, name, args]);
  });
}

async function* listObjects(prefix: string) {
  for (let pageIndex = 0; ; pageIndex++) {
    const page: ListedObject[] = await callParent("objects.list", [prefix, pageIndex]);
    if (page.length === 0) return;
    yield page.map((info) => ({ ...info, crc32c: () => info.crc32c }));
  }
}

/** Sends chunks, as a socket does, because the IPC channel makes two copies of each message. */
async function writeObject(uri: string, bytes: Uint8Array, ifGeneration: string | null) {
  for (let start = 0; start < bytes.length; start += UPLOAD_CHUNK_BYTES) {
    await callParent("upload", [uri, bytes.subarray(start, start + UPLOAD_CHUNK_BYTES)]);
  }
  return callParent("objects.write", [uri, undefined, ifGeneration]);
}

function createRemotePort(port: string): any {
  const createRemoteMethod =
    (name: string) =>
    (...args: unknown[]) =>
      callParent(`${port}.${name}`, args);
  const overrides: Record<string, unknown> =
    port === "objects" ? { list: listObjects, write: writeObject, directories: undefined } : {};
  return new Proxy(overrides, {
    get: (_, name: string) => (name in overrides ? overrides[name] : createRemoteMethod(name)),
  });
}

const [environment, now] = await callParent("start", []);
const context: ServiceContext = {
  environment,
  registry,
  objects: createRemotePort("objects"),
  documents: createRemotePort("documents"),
  batches: createRemotePort("batches"),
  bus: createRemotePort("bus"),
  inspector: undefined,
  clock: { now: () => now },
  log: (severity, message) => severity === "INFO" || console.error(message),
};
await handleEvent({ type: "reconcile", id: "bench", runId: "a" }, context);
const { user, system } = process.cpuUsage();
await callParent("done", [
  { value: (user + system) / 1e6, "peak MiB": await readPeakMemoryMib(process.pid) },
]);
process.disconnect?.();
