import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import pLimit from "p-limit";

const MOVE_URL =
  /^\/storage\/v1\/(b\/[^/]+)\/(o\/[^/]+)\/moveTo\/(o\/[^?]+)\?.*ifGenerationMatch=0/;

/**
 * Enforces `ifGenerationMatch` on deletes, which fake-gcs-server ignores, by forwarding it as
 * `generation`. In a bucket without versioning, that deletes the object only if the live generation
 * matches. A mismatch has status 404 here, and 412 in Cloud Storage. It also implements
 * `objects.move`, which fake-gcs-server does not implement, as a copy and a delete.
 */
export async function startStorageProxy(upstreamOrigin: string) {
  async function forwardRequest(incoming: IncomingMessage, outgoing: ServerResponse) {
    const { method } = incoming;
    const headers = { ...incoming.headers, host: new URL(upstreamOrigin).host };
    const path =
      method === "DELETE"
        ? incoming.url?.replace(/(?<=[?&])ifGenerationMatch=/, "generation=")
        : incoming.url;
    const upstream = request(upstreamOrigin, { method, path, headers });
    const [[response]] = await Promise.all([
      once(upstream, "response") as Promise<[IncomingMessage]>,
      pipeline(incoming, upstream),
    ]);
    await pipeline(response, outgoing.writeHead(response.statusCode!, response.headers));
  }

  const limitMoves = pLimit(1);
  async function moveObject(sourcePath: string, destinationPath: string): Promise<Response> {
    const getUrl = (path: string) => `${upstreamOrigin}/storage/v1/${path}`;
    if ((await fetch(getUrl(destinationPath))).ok) {
      return Response.json(
        { error: { code: 412, message: "Precondition failed" } },
        { status: 412 },
      );
    }
    const copy = await fetch(getUrl(`${sourcePath}/copyTo/${destinationPath}`), { method: "POST" });
    if (copy.ok) await fetch(getUrl(sourcePath), { method: "DELETE" });
    return copy;
  }

  async function handleRequest(incoming: IncomingMessage, outgoing: ServerResponse) {
    const [, bucket, source, destination] = MOVE_URL.exec(incoming.url ?? "") ?? [];
    if (bucket === undefined) return forwardRequest(incoming, outgoing);
    const response = await limitMoves(
      moveObject,
      `${bucket}/${source}`,
      `${bucket}/${destination}`,
    );
    outgoing.writeHead(response.status, { "content-type": "application/json" });
    outgoing.end(await response.text());
  }

  const server = createServer({ keepAliveTimeout: 0 }, (incoming, outgoing) => {
    handleRequest(incoming, outgoing).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    close: () => server.close().closeAllConnections(),
  };
}
