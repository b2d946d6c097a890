import { installGoServers } from "../../scripts/tools/cloud.ts";
import { findFreePort, startChildServer } from "./child-server.ts";
import { startStorageProxy } from "./storage-proxy.ts";

/** fake-gcs-server, in memory. Its notifications go to the Pub/Sub server at `pubsubHost`. */
export async function startStorage(pubsubHost?: string) {
  const port = await findFreePort();
  const url = `http://127.0.0.1:${port}`;
  const proxy = await startStorageProxy(url);
  const flags = {
    scheme: "http",
    host: "127.0.0.1",
    port,
    backend: "memory",
    "public-host": `127.0.0.1:${port}`,
    "external-url": url,
    "log-level": "error",
  };
  const args = Object.entries(flags).map(([name, value]) => `-${name}=${value}`);
  const env = { PUBSUB_EMULATOR_HOST: pubsubHost };
  const server = await startChildServer(installGoServers().fakeGcsServer, args, { port, env });

  async function createResource(path: string, body: object): Promise<void> {
    const response = await fetch(`${url}/storage/v1/${path}`, {
      method: "POST",
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`Cannot create ${path}: ${text}`);
  }

  return {
    ...server,
    async close() {
      proxy.close();
      await server.close();
    },
    /** For STORAGE_EMULATOR_HOST. Unlike `host`, it goes through the proxy. */
    url: `http://127.0.0.1:${proxy.port}`,
    createBucket: (name: string) => createResource("b", { name }),
    /** Notifies `topic`, a full resource name, of each new object under `prefix`. */
    async createNotification(bucket: string, prefix: string, topic: string) {
      if (!pubsubHost)
        throw new Error(
          "createNotification requires pubsubHost: without it, the server publishes to Google",
        );
      await createResource(`b/${bucket}/notificationConfigs`, {
        topic: `//pubsub.googleapis.com/${topic}`,
        event_types: ["OBJECT_FINALIZE"],
        object_name_prefix: prefix,
        payload_format: "JSON_API_V1",
      });
    },
  };
}
