// Proxies that authorize each call before they forward it to a test server.
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { createGrpcError, type RunningServer } from "../grpc.ts";

export interface HttpCall {
  readonly method: string;
  readonly url: URL;
  readonly body: Buffer;
}

/** `authorize` resolves to the message of a denial, or to undefined to forward the call. */
export async function startHttpGateway(
  upstreamOrigin: string,
  authorize: (call: HttpCall) => Promise<string | undefined>,
): Promise<RunningServer> {
  async function handleRequest(incoming: IncomingMessage, outgoing: ServerResponse) {
    const { method = "", url: path = "", headers } = incoming;
    const body = await buffer(incoming);
    const message = await authorize({ method, url: new URL(upstreamOrigin + path), body });
    if (message !== undefined) {
      outgoing.writeHead(403, { "content-type": "application/json" });
      outgoing.end(JSON.stringify({ error: { code: 403, message, status: "PERMISSION_DENIED" } }));
      return;
    }
    const upstream = request(upstreamOrigin, { method, path, headers }).end(body);
    const [response] = (await once(upstream, "response")) as [IncomingMessage];
    await pipeline(response, outgoing.writeHead(response.statusCode!, response.headers));
  }

  const server = createServer({ keepAliveTimeout: 0 }, (incoming, outgoing) => {
    handleRequest(incoming, outgoing).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: async () => server.close().closeAllConnections(),
  };
}

const passThrough = (bytes: Buffer) => bytes;
const GRPC_OPTIONS = { "grpc.max_receive_message_length": -1, "grpc.enable_http_proxy": 0 };

/**
 * Forwards each method of `services` as a server stream, which on the wire includes a unary call.
 * Only the first message of a client stream is forwarded, so `authorize` must deny those methods.
 */
export async function startGrpcGateway(
  upstreamHost: string,
  services: readonly grpc.ServiceDefinition[],
  authorize: (methodName: string, request: never) => string | undefined,
): Promise<RunningServer> {
  const client = new grpc.Client(upstreamHost, grpc.credentials.createInsecure(), GRPC_OPTIONS);
  const server = new grpc.Server(GRPC_OPTIONS);
  for (const [name, { path, requestDeserialize }] of services.flatMap(Object.entries)) {
    const handleCall = (call: grpc.ServerDuplexStream<Buffer, Buffer>) =>
      call.once("data", (bytes: Buffer) => {
        const denial = authorize(name, requestDeserialize(bytes) as never);
        if (denial !== undefined) {
          call.emit("error", createGrpcError(grpc.status.PERMISSION_DENIED, denial));
          return;
        }
        const upstream = client.makeServerStreamRequest(path, passThrough, passThrough, bytes);
        call.on("cancelled", () => upstream.cancel());
        upstream.on("data", (message: Buffer) => call.write(message));
        upstream.on("error", ({ code, details }: grpc.ServiceError) =>
          call.emit("error", createGrpcError(code, details)),
        );
        upstream.on("end", () => call.end());
      });
    server.register(path, handleCall, passThrough, passThrough, "bidi");
  }
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return {
    host: `127.0.0.1:${port}`,
    async close() {
      server.forceShutdown();
      client.close();
    },
  };
}
