import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { fromJSON } from "@grpc/proto-loader";

export interface RunningServer {
  /** `127.0.0.1:port`, the format of the emulator variables. */
  readonly host: string;
  readonly close: () => Promise<void>;
}

export function createGrpcError(code: grpc.status, details: string) {
  return Object.assign(new Error(details), { code, details });
}

function toStatusError(error: unknown): Error {
  const isStatus = error instanceof Error && "code" in error && typeof error.code === "number";
  return isStatus ? error : createGrpcError(grpc.status.INTERNAL, String(error));
}

export function createUnaryHandler<Request>(handleRequest: (request: Request) => unknown) {
  return async (
    call: grpc.ServerUnaryCall<Request, unknown>,
    callback: grpc.sendUnaryData<unknown>,
  ) => {
    try {
      callback(null, await handleRequest(call.request));
    } catch (error) {
      callback(toStatusError(error));
    }
  };
}

export function createStreamHandler<Request>(
  handleRequest: (request: Request) => Promise<readonly unknown[]>,
) {
  return async (call: grpc.ServerWritableStream<Request, unknown>) => {
    try {
      for (const message of await handleRequest(call.request)) call.write(message);
      call.end();
    } catch (error) {
      call.emit("error", toStatusError(error));
    }
  };
}

/**
 * Serves on a free loopback port from a client's `protos.json`. Requests contain only the fields that
 * were sent, with 64-bit integers and enums as strings. A method with no handler is UNIMPLEMENTED.
 */
export async function serveGrpc(
  protos: Parameters<typeof fromJSON>[0],
  services: Record<string, grpc.UntypedServiceImplementation>,
): Promise<RunningServer> {
  const definitions = fromJSON(protos, { longs: String, enums: String, oneofs: true });
  const server = new grpc.Server({ "grpc.max_receive_message_length": 11 * 1024 * 1024 });
  for (const [name, handlers] of Object.entries(services)) {
    server.addService(definitions[name] as grpc.ServiceDefinition, handlers);
  }
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { host: `127.0.0.1:${port}`, close: async () => server.forceShutdown() };
}
