// An indexed server for the Cloud Storage calls of the large benchmarks. fake-gcs-server scans
// its whole bucket for each request, so with 20,000 objects it would dominate the measurement.
import { createServer, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { crc32c } from "node:zlib";
import type { ObjectStore } from "../shared/ports/object-store.ts";
import type { startPubsub } from "../test/servers/pubsub.ts";
import { listenOnLoopback } from "./latency.ts";

type StorageResponse = [status: number, body: object, headers?: Record<string, string>];

const PAGE_SIZE = 1000;
const buildErrorResponse = (code: number): StorageResponse => [
  code,
  { error: { code, message: String(code) } },
];

export function buildFinalizeAttributes(uri: string, objectGeneration = "1") {
  const [, bucketId = "", objectId = ""] = /^gs:\/\/([^/]+)\/(.+)$/.exec(uri) ?? [];
  return { eventType: "OBJECT_FINALIZE", bucketId, objectId, objectGeneration };
}

/** Returns the index of the first text that is not less than `minimum`. */
export function findFirstIndex(sortedTexts: readonly string[], minimum: string): number {
  let [low, high] = [0, sortedTexts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sortedTexts[middle]! < minimum) low = middle + 1;
    else high = middle;
  }
  return low;
}

export async function startIndexedStorage(pubsub: Awaited<ReturnType<typeof startPubsub>>) {
  const objects = new Map<string, { bytes: Buffer; resource: Record<string, string> }>();
  let sortedUris: string[] | undefined;
  let lastGeneration = 0;
  let notificationConfig: { prefix: string; topic: string } | undefined;

  /** Handles a multipart upload, which must have an `ifGenerationMatch` precondition. */
  function handleUpload(bucket: string, body: Buffer, query: URLSearchParams): StorageResponse {
    const end = body.indexOf("\r\n--");
    const bytes = body.subarray(body.indexOf("\r\n\r\n", end) + 4, body.lastIndexOf("\r\n--"));
    // Python's client sends the name only in the first part, and Node's only in the query.
    const metadata = JSON.parse(body.toString("utf8", body.indexOf("\r\n\r\n"), end));
    const uri = `gs://${bucket}/${query.get("name") ?? metadata.name}`;
    const resource = writeObject(uri, bytes, query.get("ifGenerationMatch"));
    return resource ? [200, resource] : buildErrorResponse(412);
  }

  function writeObject(uri: string, bytes: Buffer, ifGeneration: string | null) {
    if ((objects.get(uri)?.resource.generation ?? "0") !== ifGeneration) return undefined;
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32c(bytes));
    const resource = {
      name: buildFinalizeAttributes(uri).objectId,
      size: String(bytes.length),
      generation: String(++lastGeneration),
      updated: new Date().toISOString(),
      crc32c: checksum.toString("base64"),
    };
    objects.set(uri, { bytes, resource });
    sortedUris = undefined;
    if (notificationConfig && uri.startsWith(notificationConfig.prefix)) {
      void pubsub.publish(
        notificationConfig.topic,
        resource,
        buildFinalizeAttributes(uri, resource.generation),
      );
    }
    return resource;
  }

  function listObjects(prefix: string, from: string): StorageResponse {
    sortedUris ??= [...objects.keys()].sort();
    const start = findFirstIndex(sortedUris, from);
    const uris = sortedUris
      .slice(start, start + PAGE_SIZE + 1)
      .filter((uri) => uri.startsWith(prefix));
    const items = uris.slice(0, PAGE_SIZE).map((uri) => objects.get(uri)?.resource);
    return [200, { items, nextPageToken: uris[PAGE_SIZE] }];
  }

  async function handleRequest(request: IncomingMessage): Promise<StorageResponse> {
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://localhost");
    const [, bucket = "", name] = /\/b\/([^/]+)\/o(?:\/(.+))?$/.exec(pathname) ?? [];
    if (request.method === "POST") return handleUpload(bucket, await buffer(request), query);
    if (name === undefined) {
      const prefix = `gs://${bucket}/${query.get("prefix")}`;
      return listObjects(prefix, query.get("pageToken") ?? prefix);
    }
    const uri = `gs://${bucket}/${decodeURIComponent(name)}`;
    const { bytes, resource } = objects.get(uri) ?? {};
    if (!bytes || !resource) return buildErrorResponse(404);
    if (request.method === "DELETE") {
      objects.delete(uri);
      sortedUris = undefined;
    }
    if (query.get("alt") !== "media") return [200, resource];
    const hash = `crc32c=${resource.crc32c}`;
    return [200, bytes, { "x-goog-generation": resource.generation!, "x-goog-hash": hash }];
  }

  const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
    const [status, body, headers = { "content-type": "application/json" }] =
      await handleRequest(request);
    response.writeHead(status, headers).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
  });
  return {
    ...(await listenOnLoopback(server)),
    /** For setup, which would otherwise spend minutes in HTTP requests. */
    directAccess: {
      write: async (uri, bytes, ifGeneration) =>
        writeObject(uri, Buffer.from(bytes), ifGeneration ?? "0")?.generation,
      async read(uri) {
        const object = objects.get(uri);
        return object && { bytes: object.bytes, generation: object.resource.generation! };
      },
    } satisfies Pick<ObjectStore, "read" | "write">,
    createBucket: async (_name: string) => {},
    async createNotification(bucket: string, prefix: string, topic: string) {
      notificationConfig = { prefix: `gs://${bucket}/${prefix}`, topic };
    },
  };
}
