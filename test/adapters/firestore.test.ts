// To test the adapter against Google's emulator instead, start it and set FIRESTORE_EMULATOR_HOST.
import { randomUUID } from "node:crypto";
import { FieldValue, Firestore } from "@google-cloud/firestore";
import { afterAll, describe, expect, it } from "vitest";
import { createAnonymousAuthClient } from "../../shared/adapters/google/emulator.ts";
import { createFirestoreDocuments } from "../../shared/adapters/google/firestore.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { startFirestore } from "../servers/firestore.ts";
import { createMemoryDocuments } from "../servers/memory-documents.ts";
import { testDocumentsContract } from "../ports/documents.ts";

const fakeServer = process.env.FIRESTORE_EMULATOR_HOST
  ? undefined
  : await startFirestore({
      unindexed: { indexed: ["large"] },
      indexes: [
        {
          collection: "indexed",
          fields: [
            ["state", "asc"],
            ["at", "desc"],
          ],
        },
      ],
    });
process.env.FIRESTORE_EMULATOR_HOST ||= fakeServer!.host;
afterAll(() => fakeServer?.close());

const documents = createFirestoreDocuments("demo-rootlast", "(default)");

testDocumentsContract("memory", () => createMemoryDocuments());
testDocumentsContract("Firestore", () => documents);

it.each([
  ["a document over 1 MiB", { a: "x".repeat(600_000), b: "x".repeat(600_000) }],
  ["maps nested 25 deep", Array.from({ length: 25 }).reduce((inner) => ({ a: inner }), 1)],
  ["an array in an array", { a: [[1]] }],
  ["a reserved field name", { __name__: 1 }],
])("rejects %s with a PermanentError", async (_, set) => {
  const commit = documents.commit([{ path: `limits/${randomUUID()}`, set }]);
  await expect(commit).rejects.toBeInstanceOf(PermanentError);
});

it("keeps the revision when a write changes nothing", async () => {
  const path = `same/${randomUUID()}`;
  await documents.commit([{ path, set: { a: 1, map: { b: 2 } } }]);
  const before = await documents.get([path]);
  await documents.commit([{ path, merge: { map: { b: 2 } } }]);
  expect(await documents.get([path])).toEqual(before);
});

describe.runIf(fakeServer)("the fake Firestore server", async () => {
  const client = new Firestore({
    projectId: "demo-rootlast",
    authClient: await createAnonymousAuthClient(),
  });
  afterAll(() => client.terminate());

  it("receives one request for a read of many documents, and one for a commit", async () => {
    const before = { ...fakeServer!.counts };
    const paths = ["counted/a", "counted/b", "counted/c"];
    await documents.commit(paths.map((path) => ({ path, merge: { n: 1 } })));
    await documents.get(paths);
    const { requests, commits, reads, writes } = before;
    expect(fakeServer!.counts).toMatchObject({
      requests: requests + 2,
      commits: commits + 1,
      reads: reads + 3,
      writes: writes + 3,
    });
  });

  it("requires an index where Firestore would", async () => {
    const orderBy = { field: "at", direction: "desc" } as const;
    const runQuery = (key: string) =>
      documents.query({ collection: "indexed", where: [{ field: [key], equals: "x" }], orderBy });
    expect(await runQuery("state")).toEqual([]);
    await expect(runQuery("other")).rejects.toMatchObject({
      message: expect.stringContaining("requires an index"),
      remedy: expect.stringContaining("Terraform"),
    });
    const where = [{ field: ["large", "key"], equals: "x" }];
    await expect(documents.query({ collection: "indexed", where })).rejects.toThrow("exempted");
  });

  it("rejects a document with more than 40,000 index entries", async () => {
    const set = { list: Array.from({ length: 40_001 }, (_, index) => index) };
    await expect(documents.commit([{ path: "limits/entries", set }])).rejects.toThrow(
      "index entries",
    );
  });

  it("loses no update among transactions, and releases the locks of one that fails", async () => {
    const counter = client.doc("counters/one");
    await counter.set({ n: 0 });
    const incrementCounter = (shouldFail: boolean) =>
      client.runTransaction(async (transaction) => {
        const n = (await transaction.get(counter)).get("n");
        if (shouldFail) throw new Error("injected error");
        transaction.update(counter, { n: n + 1 });
      });
    await Promise.allSettled(
      Array.from({ length: 20 }, (_, index) => incrementCounter(index % 4 === 0)),
    );
    expect((await counter.get()).data()).toEqual({ n: 15 });
  });

  it("rejects features that it does not implement", async () => {
    const unimplemented = { code: 12 };
    await expect(client.doc("a/b").set({ n: FieldValue.increment(1) })).rejects.toMatchObject(
      unimplemented,
    );
    await expect(client.listCollections()).rejects.toMatchObject(unimplemented);
    await expect(client.doc("a/b").set({ at: new Date() })).rejects.toMatchObject(unimplemented);
  });
});
