import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import type { DocumentStore, Fields, DocumentQuery } from "../../shared/ports/document-store.ts";

/** `createDocuments` is called before each test, and each test uses its own collection. */
export function testDocumentsContract(
  name: string,
  createDocuments: () => DocumentStore | Promise<DocumentStore>,
) {
  describe(`documents: ${name}`, () => {
    let documents: DocumentStore;
    let collection: string;
    let path: string;

    beforeEach(async () => {
      documents = await createDocuments();
      collection = `c${randomUUID()}`;
      path = `${collection}/a`;
    });

    const readDocument = async (documentPath: string) => (await documents.get([documentPath]))[0];

    const writeDocuments = (byId: Record<string, Fields>) =>
      documents.commit(
        Object.entries(byId).map(([id, set]) => ({ path: `${collection}/${id}`, set })),
      );

    async function queryIds(query: Partial<DocumentQuery>) {
      const results = await documents.query({ collection, ...query });
      return results.map((document) => document.path.slice(collection.length + 1));
    }

    it("returns one result per path, in order", async () => {
      await writeDocuments({ a: { n: 1 }, b: { n: 2 } });
      const results = await documents.get(
        ["b", "none", "a", "b"].map((id) => `${collection}/${id}`),
      );
      expect(results.map((document) => document?.fields.n)).toEqual([2, undefined, 1, 2]);
      expect(await documents.get([])).toEqual([]);
    });

    it("returns every document of a large read and a large query", async () => {
      const ids = Array.from({ length: 500 }, (_, index) => String(1000 + index));
      await writeDocuments(Object.fromEntries(ids.map((id) => [id, { id }])));
      const results = await documents.get(ids.map((id) => `${collection}/${id}`));
      expect(results.map((document) => document?.fields.id)).toEqual(ids);
      expect(await queryIds({})).toEqual(ids);
    });

    it("round-trips JSON values and omits undefined ones", async () => {
      const fields = {
        text: "é\n'\"\u{1F4E1}",
        numbers: [0, -1.5, Number.MAX_SAFE_INTEGER],
        nested: { yes: true, nothing: null, empty: {}, list: [{ inner: [] }] },
      };
      await writeDocuments({ "é 'x'.y": { ...fields, absent: undefined } });
      expect((await readDocument(`${collection}/é 'x'.y`))?.fields).toStrictEqual(fields);
    });

    it("applies exactly one of several concurrent creates", async () => {
      const results = await Promise.all(
        [0, 1, 2, 3].map((n) => documents.commit([{ path, set: { n }, ifRevision: null }])),
      );
      expect([0, 1, 2, 3].filter((n) => results[n])).toEqual([
        (await readDocument(path))?.fields.n,
      ]);
    });

    it("replaces only the revision that was read", async () => {
      await writeDocuments({ a: { old: 1, map: { old: 1 } } });
      const ifRevision = (await readDocument(path))!.revision;
      expect(await documents.commit([{ path, set: { map: { n: 2 } }, ifRevision }])).toBe(true);
      expect(await documents.commit([{ path, set: { n: 3 }, ifRevision }])).toBe(false);
      expect((await readDocument(path))?.fields).toEqual({ map: { n: 2 } });
    });

    it("replaces conditionally with null, undefined, dotted and no fields", async () => {
      await writeDocuments({ a: { "x.y": 1, x: { y: 1 }, removed: 1, cleared: 1 } });
      const replacements = [{ "x.z": 2, x: {}, removed: undefined, cleared: null }, {}, {}];
      for (const set of replacements) {
        const ifRevision = (await readDocument(path))!.revision;
        expect(await documents.commit([{ path, set, ifRevision }])).toBe(true);
        expect((await readDocument(path))?.fields).toEqual(set);
      }
    });

    it("keeps a stored map when a merge has no leaves under its key", async () => {
      await writeDocuments({ a: { map: { n: 1 } } });
      await documents.commit([{ path, merge: { map: { absent: undefined }, version: 1 } }]);
      await documents.commit([{ path, merge: { map: {} } }]);
      expect((await readDocument(path))?.fields).toEqual({ map: { n: 1 }, version: 1 });
    });

    it("does not reuse a revision after a delete", async () => {
      await writeDocuments({ a: { n: 1 } });
      const ifRevision = (await readDocument(path))!.revision;
      await documents.commit([{ path, delete: true }]);
      expect(await readDocument(path)).toBeUndefined();
      expect(await documents.commit([{ path, set: { n: 2 }, ifRevision }])).toBe(false);
      expect(await documents.commit([{ path, delete: true }])).toBe(true);
      await writeDocuments({ a: { n: 3 } });
      expect(await documents.commit([{ path, set: { n: 4 }, ifRevision }])).toBe(false);
    });

    it("applies a commit atomically", async () => {
      await writeDocuments({ a: { n: 1 }, b: { n: 1 } });
      const applied = await documents.commit([
        { path: `${collection}/b`, delete: true },
        { path: `${collection}/c`, merge: { n: 2 } },
        { path, set: { n: 2 }, ifRevision: null },
      ]);
      expect(applied).toBe(false);
      expect(await queryIds({})).toEqual(["a", "b"]);
    });

    it("merges leaves, treating arrays and null as leaves and a dot as part of a key", async () => {
      await documents.commit([{ path, merge: { map: { "001": { x: 1 }, n: 1 }, list: [1, 2] } }]);
      const before = (await readDocument(path))!.revision;
      await documents.commit([
        { path, merge: { map: { "001": { "y.z": 2 }, n: null }, list: [3] } },
      ]);
      const after = await readDocument(path);
      expect(after?.fields).toEqual({ map: { "001": { x: 1, "y.z": 2 }, n: null }, list: [3] });
      expect(after?.revision).not.toBe(before);
    });

    it("applies every one of many concurrent merges", async () => {
      const keys = Array.from({ length: 20 }, (_, index) => `k${index}`);
      await Promise.all(
        keys.map((key) => documents.commit([{ path, merge: { map: { [key]: 1 } } }])),
      );
      expect((await readDocument(path))?.fields.map).toEqual(
        Object.fromEntries(keys.map((k) => [k, 1])),
      );
    });

    it("keeps a collection separate from its subcollections", async () => {
      await writeDocuments({ a: {}, "a/blocks/1": {}, "a/blocks/0": {}, "ab/blocks/2": {} });
      expect(await queryIds({})).toEqual(["a"]);
      await documents.commit([{ path, delete: true }]);
      expect(await queryIds({ collection: `${path}/blocks` })).toEqual([
        "a/blocks/0",
        "a/blocks/1",
      ]);
    });

    it("filters by value and type, on every condition", async () => {
      await writeDocuments({
        a: { v: true, labels: { "x.y": "z" } },
        b: { v: 1, labels: { x: { y: "z" } } },
        c: { v: "1", labels: { "x.y": "z", 'q"\\': "z" } },
        d: { v: false },
      });
      const label = { field: ["labels", "x.y"], equals: "z" };
      expect(await queryIds({ where: [{ field: ["v"], equals: true }] })).toEqual(["a"]);
      expect(await queryIds({ where: [{ field: ["v"], equals: 1 }] })).toEqual(["b"]);
      expect(await queryIds({ where: [{ field: ["v"], equals: false }] })).toEqual(["d"]);
      expect(await queryIds({ where: [label] })).toEqual(["a", "c"]);
      expect(await queryIds({ where: [label, { field: ["v"], equals: "1" }] })).toEqual(["c"]);
      expect(await queryIds({ where: [{ field: ["labels", 'q"\\'], equals: "z" }] })).toEqual([
        "c",
      ]);
    });

    it("orders and paginates, breaks ties by path, and omits documents without the field", async () => {
      await writeDocuments({
        a: { at: "2" },
        b: { at: "1" },
        c: { at: "2" },
        d: { at: "3" },
        e: {},
      });
      const asc = { field: "at", direction: "asc" } as const;
      const desc = { field: "at", direction: "desc" } as const;
      const after = { path: `${collection}/c`, value: "2" };
      expect(await queryIds({ orderBy: asc })).toEqual(["b", "a", "c", "d"]);
      expect(await queryIds({ orderBy: desc, limit: 2 })).toEqual(["d", "c"]);
      expect(await queryIds({ orderBy: desc, after })).toEqual(["a", "b"]);
      expect(await queryIds({ orderBy: asc, after })).toEqual(["d"]);
      expect(await queryIds({ after: { path }, limit: 2 })).toEqual(["b", "c"]);
    });
  });
}
