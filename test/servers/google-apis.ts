import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export class ErrorResponse {
  readonly status: number;
  readonly message: string;

  constructor(status: number, message: string) {
    this.status = status;
    this.message = message;
  }
}

export type Routes = Map<string, unknown>;

/**
 * Google's REST APIs, for GOOGLE_APIS_EMULATOR_HOST. `routes` maps `METHOD service/path` to a response body,
 * a `ErrorResponse`, or a function of the query and body that returns either. Any other request gets status 404.
 */
export async function startGoogleApis() {
  const routes: Routes = new Map();
  const requests: string[] = [];
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, "http://localhost");
    const key = `${request.method} ${pathname.slice(1)}`;
    requests.push(key);
    const body = JSON.parse((await text(request)) || "null");
    const route = routes.get(key) ?? new ErrorResponse(404, "Requested entity was not found.");
    const result = typeof route === "function" ? await route(searchParams, body) : route;
    const isError = result instanceof ErrorResponse;
    response.writeHead(isError ? result.status : 200, { "content-type": "application/json" });
    const error = { code: result.status, message: result.message };
    response.end(JSON.stringify(isError ? { error } : result));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    routes,
    requests,
    close: () => server.close(),
  };
}
