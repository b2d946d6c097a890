import protos from "@google-cloud/firestore-api/protos/protos.json" with { type: "json" };
import { type ServerWritableStream, status } from "@grpc/grpc-js";
import { afterAll, beforeEach, expect, it } from "vitest";
import { createFirestoreDocuments } from "../../shared/adapters/google/firestore.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import {
  createGrpcError,
  serveGrpc,
  createStreamHandler,
  createUnaryHandler,
} from "../servers/grpc.ts";

/** Each call fails with the next of these errors, or succeeds if there is none. */
let injectedErrors: Error[];
let callCount: number;
beforeEach(() => {
  injectedErrors = [];
  callCount = 0;
});

const time = { seconds: 1 };

const server = await serveGrpc(protos, {
  "google.firestore.v1.Firestore": {
    commit: createUnaryHandler(() => {
      callCount += 1;
      if (injectedErrors.length > 0) throw injectedErrors.shift();
      return {};
    }),
    batchGetDocuments: createStreamHandler(async ({ documents: names }) => {
      callCount += 1;
      if (injectedErrors.length > 0) throw injectedErrors[0];
      return names.map((missing) => ({ missing, readTime: time }));
    }),
    runQuery(call: ServerWritableStream<any, unknown>) {
      const { parent, structuredQuery } = call.request;
      const createResponse = (id: string) => ({
        document: { name: `${parent}/runs/${id}`, createTime: time, updateTime: time },
        readTime: time,
      });
      const error = injectedErrors.shift();
      if (!structuredQuery.startAt) call.write(createResponse("a"));
      if (error) call.emit("error", error);
      else call.write(createResponse("b"), () => call.end());
    },
  },
});
afterAll(() => server.close());
process.env.FIRESTORE_EMULATOR_HOST = server.host;

const documents = createFirestoreDocuments("demo-rootlast", "absent");
const createDocument = () => documents.commit([{ path: "runs/a", set: {}, ifRevision: null }]);

it("returns the complete result of a query whose stream was interrupted", async () => {
  injectedErrors = [createGrpcError(status.UNAVAILABLE, "reset")];
  const results = await documents.query({ collection: "runs" });
  expect(results.map(({ path }) => path)).toEqual(["runs/a", "runs/b"]);
});

it("does not retry a conditional commit that may have been applied", async () => {
  injectedErrors = [
    createGrpcError(status.UNAVAILABLE, "reset"),
    createGrpcError(status.ALREADY_EXISTS, "exists"),
  ];
  await expect(createDocument()).rejects.toThrow("reset");
  expect(callCount).toBe(1);
});

it("retries a conditional commit after ABORTED, and a merge after UNAVAILABLE", async () => {
  injectedErrors = [createGrpcError(status.ABORTED, "contention")];
  expect(await createDocument()).toBe(true);
  injectedErrors = [createGrpcError(status.UNAVAILABLE, "reset")];
  expect(await documents.commit([{ path: "runs/a", merge: { n: 1 } }])).toBe(true);
  expect(callCount).toBe(4);
});

it.each([
  [status.NOT_FOUND, "The database absent does not exist for project demo-rootlast", "Terraform"],
  [status.PERMISSION_DENIED, "Missing or insufficient permissions.", "roles/datastore.user"],
])("reports the remedy for status %i without retrying", async (code, details, remedy) => {
  for (const sendRequest of [createDocument, () => documents.get(["runs/a"])]) {
    injectedErrors = [createGrpcError(code, details)];
    const error = await sendRequest().catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(PermanentError);
    expect(error).toMatchObject({
      message: expect.stringContaining(details),
      remedy: expect.stringContaining(remedy),
    });
  }
  expect(callCount).toBe(2);
});
