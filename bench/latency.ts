// Proxies that delay each request by 20 ms, and record its start and end times.
import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";

export const LATENCY_MS = 20;

/** Times are epoch milliseconds, like the Storage server's object timestamps. */
export interface RequestTiming {
  readonly start: number;
  end: number;
}

export async function listenOnLoopback(server: net.Server) {
  const sockets = new Set<net.Socket>();
  server.on("connection", (socket) => sockets.add(socket.setNoDelay()));
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 2048 }), "listening");
  return {
    host: `127.0.0.1:${(server.address() as net.AddressInfo).port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function recordRequestStart(log: RequestTiming[]): RequestTiming {
  const timing = { start: Date.now(), end: Infinity };
  log.push(timing);
  return timing;
}

/** Parses nothing: on HTTP/1.1, the first client bytes after a response start a new request. */
export function startHttpLatencyProxy(host: string, log: RequestTiming[]) {
  const port = Number(host.split(":")[1]);
  const server = net.createServer((client) => {
    const upstream = net.connect({ host: "127.0.0.1", port, noDelay: true });
    let timing: RequestTiming | undefined;
    client.on("data", (bytes) => {
      if (timing?.end !== Infinity) {
        timing = recordRequestStart(log);
        upstream.cork();
        setTimeout(() => upstream.uncork(), LATENCY_MS);
      }
      upstream.write(bytes);
    });
    upstream.on("data", () => timing && (timing.end = Date.now())).pipe(client);
    client.on("error", () => {}).on("close", () => upstream.destroy());
    upstream.on("error", () => client.destroy());
  });
  return listenOnLoopback(server);
}

export function startGrpcLatencyProxy(host: string, log: RequestTiming[]) {
  const server = http2.createServer({ maxSessionMemory: 1000 });
  server.on("session", (session) => {
    const upstream = http2.connect(`http://${host}`).on("error", () => session.destroy());
    session.on("close", () => upstream.destroy());
    session.on("stream", (client, headers) => {
      const timing = recordRequestStart(log);
      client.on("error", () => {}).on("close", () => (timing.end = Date.now()));
      setTimeout(
        () => client.destroyed || relayStream(client, upstream.request(headers)),
        LATENCY_MS,
      );
    });
  });
  return listenOnLoopback(server);
}

function relayStream(
  client: http2.ServerHttp2Stream,
  upstreamStream: http2.ClientHttp2Stream,
): void {
  let trailers = {};
  client.on("wantTrailers", () => client.sendTrailers(trailers)).pipe(upstreamStream);
  upstreamStream
    .on("error", () => client.destroy())
    .on("trailers", (receivedTrailers) => (trailers = receivedTrailers));
  upstreamStream.on("response", (headers) => {
    if (client.destroyed) return;
    const endStream = "grpc-status" in headers;
    client.respond(headers, { endStream, waitForTrailers: !endStream });
    if (!endStream) upstreamStream.pipe(client);
  });
}

/** Counts the requests started in a time range. `rounds` is their longest sequential chain. */
export function countTraffic(log: readonly RequestTiming[], startTime: number, endTime = Infinity) {
  const timings = log.filter(({ start }) => start >= startTime && start <= endTime);
  let [rounds, busyUntil] = [0, 0];
  for (const { start, end } of timings.toSorted((a, b) => a.end - b.end)) {
    // 2 ms of tolerance: a request's start can be recorded before the end of its predecessor.
    if (start + 2 >= busyUntil) [rounds, busyUntil] = [rounds + 1, end];
  }
  return { requests: timings.length, rounds };
}
