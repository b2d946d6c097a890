// Builds small wheels, and serves them from a package index on loopback.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { strToU8, zipSync } from "fflate";
import { onTestFinished } from "vitest";

/** A wheel of the module `private_library`, which defines `EDITION`. */
export function buildWheel(version: string, edition: number) {
  const info = `private_library-${version}.dist-info`;
  const bytes = zipSync(
    {
      "private_library.py": strToU8(`EDITION = ${edition}\n`),
      [`${info}/METADATA`]: strToU8(
        `Metadata-Version: 2.1\nName: private-library\nVersion: ${version}\n`,
      ),
      [`${info}/WHEEL`]: strToU8("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
      [`${info}/RECORD`]: strToU8(""),
    },
    { mtime: "2020-01-01" },
  );
  return { name: `private_library-${version}-py3-none-any.whl`, bytes };
}

export const INDEX_PASSWORD = "index-password-1";

/** An index that has only private-library, and requires the credentials in its `url`. */
export async function startPrivateIndex() {
  const wheels = new Map<string, Uint8Array>();
  const requestedPaths: string[] = [];
  const server = createServer(({ url, headers }, response) => {
    requestedPaths.push(url!);
    const wheel = wheels.get(url!.replace("/files/", ""));
    if (headers.authorization !== `Basic ${btoa(`reader:${INDEX_PASSWORD}`)}`) {
      response.writeHead(401).end();
    } else if (url === "/simple/private-library/") {
      const links = [...wheels].map(([name, bytes]) => {
        const sha256 = createHash("sha256").update(bytes).digest("hex");
        return `<a href="/files/${name}#sha256=${sha256}">${name}</a>`;
      });
      const responseHeaders = { "content-type": "text/html", "cache-control": "no-store" };
      response.writeHead(200, responseHeaders).end(links.join("\n"));
    } else {
      response.writeHead(wheel ? 200 : 404).end(wheel);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return {
    url: `http://reader:${INDEX_PASSWORD}@127.0.0.1:${server.address().port}/simple`,
    requestedPaths,
    publish(version: string, edition: number) {
      const { name, bytes } = buildWheel(version, edition);
      wheels.set(name, bytes);
    },
  };
}
