import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { afterAll, beforeEach, expect, it } from "vitest";
import { createCloudStorageStore } from "../../shared/adapters/google/storage.ts";
import { PermanentError, TooLargeError } from "../../shared/util/errors.ts";

type Responder = (response: ServerResponse) => void;

/** Each request is handled by the next of these. */
let responders: Responder[];
let requests: { url: URL; port: number | undefined; range: string | undefined }[];
beforeEach(() => {
  requests = [];
});

const server = createServer((request, response) => {
  requests.push({
    url: new URL(request.url!, "http://127.0.0.1"),
    port: request.socket.remotePort,
    range: request.headers.range,
  });
  request.resume().on("end", () => responders.shift()!(response));
});
await once(server.listen(0, "127.0.0.1"), "listening");
afterAll(() => void server.close().closeAllConnections());
process.env.STORAGE_EMULATOR_HOST = `127.0.0.1:${(server.address() as AddressInfo).port}`;

const respondJson =
  (body: object, status = 200): Responder =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
const respondError = (code: number, message: string) =>
  respondJson({ error: { code, message } }, code);
const respondContent =
  (body: string | Buffer, headers = {}): Responder =>
  (response) =>
    response.writeHead(200, { "x-goog-generation": "7", ...headers }).end(body);

const objects = createCloudStorageStore();
const uri = "gs://bucket/a.json";
const bytes = Buffer.from("whole");

it("sends one request for each read or write, all on one connection", async () => {
  responders = [
    respondJson({ generation: "7" }),
    respondContent(bytes),
    respondError(404, "No such object"),
    respondContent(bytes),
  ];
  await objects.write(uri, bytes, null);
  await objects.read(uri);
  await objects.read(uri);
  await objects.read(uri);
  expect(requests).toHaveLength(4);
  expect(new Set(requests.map(({ port }) => port)).size).toBe(1);
});

it("retries a write with the same precondition after status 429 or a checksum mismatch", async () => {
  responders = [
    respondError(429, "The object exceeded the rate limit"),
    respondError(400, 'Provided CRC32C "a" doesn\'t match calculated CRC32C "b".'),
    respondJson({ generation: "8" }),
  ];
  expect(await objects.write(uri, bytes, "7")).toBe("8");
  expect(requests.map(({ url }) => url.searchParams.get("ifGenerationMatch"))).toEqual([
    "7",
    "7",
    "7",
  ]);
});

it("retries a read whose connection closes during the body", async () => {
  const respondTruncated: Responder = (response) =>
    response.writeHead(200, { "content-length": 5 }).write("wh", () => response.destroy());
  responders = [respondTruncated, respondContent(bytes)];
  expect(await objects.read(uri)).toEqual({ bytes, generation: "7" });
});

it("deletes with ifGenerationMatch and without generation, so that versioning applies", async () => {
  responders = [
    (response) => response.writeHead(204).end(),
    respondError(412, "Precondition failed"),
  ];
  expect(await objects.delete(uri, "7")).toBe(true);
  expect(await objects.delete(uri, "7")).toBe(false);
  expect(requests).toHaveLength(2);
  for (const { url } of requests) {
    expect(url.searchParams.get("ifGenerationMatch")).toBe("7");
    expect(url.searchParams.has("generation")).toBe(false);
  }
});

it("requests a suffix range for tailBytes", async () => {
  responders = [respondContent("le")];
  expect(await objects.read(uri, { tailBytes: 2 })).toEqual({
    bytes: Buffer.from("le"),
    generation: "7",
  });
  expect(requests.map(({ range }) => range)).toEqual(["bytes=-2"]);
});

it("reads the tail of an empty object, whose range request has status 416", async () => {
  responders = [respondError(416, "The requested range cannot be satisfied"), respondContent("")];
  expect(await objects.read(uri, { tailBytes: 2 })).toEqual({
    bytes: Buffer.of(),
    generation: "7",
  });
});

it("applies maxBytes to the decompressed size of a gzip object", async () => {
  responders = [respondContent(gzipSync(Buffer.alloc(1_000_000)), { "content-encoding": "gzip" })];
  await expect(objects.read(uri, { maxBytes: 10_000 })).rejects.toBeInstanceOf(TooLargeError);
});

it("follows a listing past an empty page, and requests only the fields that it uses", async () => {
  responders = [
    respondJson({ nextPageToken: "next" }),
    respondJson({ items: [{ name: "a/b", size: "1" }] }),
  ];
  const infos = [];
  for await (const page of objects.list("gs://bucket/a/")) infos.push(...page);
  expect(infos).toMatchObject([{ uri: "gs://bucket/a/b", size: 1 }]);
  expect(Object.fromEntries(requests[1]!.url.searchParams)).toMatchObject({
    pageToken: "next",
    fields: "nextPageToken,items(name,size,generation,updated,crc32c)",
  });
});

it.each([
  ["read", () => objects.read(uri)],
  ["stat", () => objects.stat(uri)],
  ["write", () => objects.write(uri, bytes, null)],
])("reports the principal and the missing permission for %s without retrying", async (_, call) => {
  const cause = "ann@example.com does not have storage.objects.get access";
  responders = [respondError(403, cause)];
  await expect(call()).rejects.toMatchObject({
    message: expect.stringContaining(cause),
    remedy: expect.stringContaining("gs://bucket"),
  });
  expect(requests).toHaveLength(1);
});

it.each(["/a/directory", "gs://", "gs://bucket", "gs://bucket/..", "gs://a?b/c"])(
  "rejects %s without a request",
  async (invalidUri) => {
    await expect(objects.read(invalidUri)).rejects.toBeInstanceOf(PermanentError);
    expect(requests).toEqual([]);
  },
);

it("treats a denied overwrite as a failed precondition only for a create-only write", async () => {
  const respondDenied = respondError(
    403,
    "ann@example.com does not have storage.objects.delete access",
  );
  responders = [respondDenied, respondDenied];
  expect(await objects.write(uri, bytes, null)).toBeUndefined();
  await expect(objects.write(uri, bytes, "7")).rejects.toBeInstanceOf(PermanentError);
});

it("treats a denied overwrite as an existing destination of a copy or a move", async () => {
  const respondDenied = (permission: string) =>
    respondError(403, `ann@example.com does not have storage.objects.${permission} access`);
  const destination = "gs://bucket/b.json";
  responders = [respondDenied("delete"), respondDenied("create")];
  expect(await objects.copy(uri, "7", destination)).toBe(true);
  await expect(objects.copy(uri, "7", destination)).rejects.toBeInstanceOf(PermanentError);

  responders = [respondDenied("delete"), respondJson({ generation: "8" })];
  expect(await objects.move(uri, destination)).toBe(false);
  responders = [respondDenied("delete"), respondError(404, "No such object")];
  await expect(objects.move(uri, destination)).rejects.toBeInstanceOf(PermanentError);
});
