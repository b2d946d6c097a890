import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { crc32c } from "node:zlib";

export interface SecretManagerServer {
  readonly host: string;
  /** The payload of each secret version, by resource name. */
  readonly secrets: Map<string, string>;
  /** The number of upcoming responses whose payload will not match its checksum. */
  corruptResponseCount: number;
  close(): Promise<void>;
}

/** Secret Manager's `versions.access`, over REST. */
export async function startSecretManager(): Promise<SecretManagerServer> {
  const http = createServer((request, response) => {
    const name = /^\/v1\/(.+):access(\?|$)/.exec(request.url ?? "")?.[1] ?? "";
    const text = server.secrets.get(name);
    response.writeHead(text === undefined ? 404 : 200, { "content-type": "application/json" });
    if (text === undefined) {
      const message = `Secret [${name}] not found or has no versions.`;
      response.end(JSON.stringify({ error: { code: 404, message, status: "NOT_FOUND" } }));
      return;
    }
    const payload = server.corruptResponseCount > 0 ? `${text}?` : text;
    server.corruptResponseCount = Math.max(0, server.corruptResponseCount - 1);
    const data = Buffer.from(payload).toString("base64");
    response.end(JSON.stringify({ name, payload: { data, dataCrc32c: String(crc32c(text)) } }));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const server: SecretManagerServer = {
    host: `127.0.0.1:${(http.address() as AddressInfo).port}`,
    secrets: new Map(),
    corruptResponseCount: 0,
    async close() {
      http.closeAllConnections();
      await once(http.close(), "close");
    },
  };
  return server;
}
