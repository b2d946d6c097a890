import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import { TooLargeError } from "../../shared/util/errors.ts";
import type { ObjectStore } from "../../shared/ports/object-store.ts";

interface Fixture {
  objects: ObjectStore;
  /** A bucket or directory, without a trailing slash. Each test uses its own prefix in it. */
  root: string;
}

const encodeText = (text: string) => new TextEncoder().encode(text);

/** `createFixture` is called before each test. */
export function testObjectsContract(name: string, createFixture: () => Fixture | Promise<Fixture>) {
  describe(`objects: ${name}`, () => {
    let objects: ObjectStore;
    let base: string;
    let uri: string;

    beforeEach(async () => {
      const fixture = await createFixture();
      objects = fixture.objects;
      base = `${fixture.root}/${randomUUID()}`;
      uri = `${base}/deep/in/a.json`;
    });

    async function readText(objectUri: string) {
      const content = await objects.read(objectUri);
      return content && new TextDecoder().decode(content.bytes);
    }

    async function createObject(objectUri: string, text: string) {
      const generation = await objects.write(objectUri, encodeText(text), null);
      expect(generation).toBeTypeOf("string");
      return generation!;
    }

    async function listObjects(prefix: string) {
      const infos = [];
      for await (const page of objects.list(prefix)) infos.push(...page);
      return infos.toSorted((a, b) => (a.uri < b.uri ? -1 : 1));
    }

    it("returns no result for an object that does not exist", async () => {
      expect(await objects.stat(uri)).toBeUndefined();
      expect(await objects.read(uri)).toBeUndefined();
      expect(await listObjects(`${base}/`)).toEqual([]);
    });

    it("returns the same size, generation and CRC32C from stat and from a listing", async () => {
      const generation = await createObject(uri, "123456789");
      for (const info of [await objects.stat(uri), ...(await listObjects(`${base}/`))]) {
        expect(info).toMatchObject({ uri, size: 9, generation });
        expect(await info!.crc32c()).toBe(0xe3069283);
        expect(info!.updatedAt).toBeGreaterThan(0);
      }
      expect((await objects.read(uri))?.generation).toBe(generation);
    });

    it("round-trips every byte value, and an empty object", async () => {
      const bytes = Uint8Array.from({ length: 256 }, (_, index) => index);
      await objects.write(uri, bytes, null);
      await createObject(`${base}/empty`, "");
      expect([...(await objects.read(uri))!.bytes]).toEqual([...bytes]);
      expect(await readText(`${base}/empty`)).toBe("");
      expect(await (await objects.stat(`${base}/empty`))!.crc32c()).toBe(0);
    });

    it("accepts special characters in a name", async () => {
      const specialUri = `${base}/é 100%+a&b=c.json`;
      await createObject(specialUri, "content");
      expect(await readText(specialUri)).toBe("content");
      expect((await listObjects(`${base}/`)).map((info) => info.uri)).toEqual([specialUri]);
    });

    it("applies exactly one of several concurrent create-only writes", async () => {
      const texts = ["a", "b", "c", "d", "e", "f"];
      const results = await Promise.all(
        texts.map((text) => objects.write(uri, encodeText(text), null)),
      );
      expect(texts.filter((_, index) => results[index])).toEqual([await readText(uri)]);
    });

    it("applies exactly one of several concurrent writes to one generation", async () => {
      const first = await createObject(uri, "0");
      const texts = ["a", "b", "c", "d", "e", "f"];
      const results = await Promise.all(
        texts.map((text) => objects.write(uri, encodeText(text), first)),
      );
      expect(texts.filter((_, index) => results[index])).toEqual([await readText(uri)]);
    });

    it("gives each write its own generation, even for the same bytes", async () => {
      const generations = [await createObject(uri, "same")];
      for (let count = 0; count < 10; count++) {
        generations.push((await objects.write(uri, encodeText("same"), generations.at(-1)!))!);
      }
      await objects.delete(uri, generations.at(-1)!);
      generations.push(await createObject(uri, "same"));
      expect(new Set(generations).size).toBe(12);
    });

    it("neither reads nor replaces a superseded generation", async () => {
      const old = await createObject(uri, "old");
      const generation = await objects.write(uri, encodeText("new"), old);
      expect(await objects.read(uri, { generation: old })).toBeUndefined();
      expect(await objects.read(uri, { generation })).toMatchObject({ generation });
      expect(await objects.write(uri, encodeText("late"), old)).toBeUndefined();
      expect(await objects.write(`${base}/absent`, encodeText("late"), old)).toBeUndefined();
      expect(await readText(uri)).toBe("new");
    });

    it("deletes only the live generation", async () => {
      const old = await createObject(uri, "old");
      const live = (await objects.write(uri, encodeText("new"), old))!;
      expect(await objects.delete(uri, old)).toBe(false);
      expect(await readText(uri)).toBe("new");
      expect(await objects.delete(uri, live)).toBe(true);
      expect(await objects.delete(uri, live)).toBe(false);
      expect(await listObjects(`${base}/`)).toEqual([]);
    });

    it("moves an object once, and never replaces the destination", async () => {
      const destination = `${base}/data/é 100%.parquet`;
      await createObject(uri, "123456789");
      const results = await Promise.all([1, 2, 3].map(() => objects.move(uri, destination)));
      expect(results.filter(Boolean)).toHaveLength(1);
      const infos = await listObjects(`${base}/`);
      expect(infos).toMatchObject([{ uri: destination, size: 9 }]);
      expect(await infos[0]!.crc32c()).toBe(0xe3069283);
      expect(await objects.move(uri, `${base}/other`)).toBe(false);

      await createObject(uri, "late");
      expect(await objects.move(uri, destination)).toBe(false);
      expect([await readText(uri), await readText(destination)]).toEqual(["late", "123456789"]);
    });

    it("rejects an object larger than maxBytes", async () => {
      await createObject(uri, "12345");
      expect((await objects.read(uri, { maxBytes: 5 }))?.bytes).toHaveLength(5);
      await expect(objects.read(uri, { maxBytes: 4 })).rejects.toBeInstanceOf(TooLargeError);
    });

    it.each([
      ["123456789", 4, "6789"],
      ["123456789", 9, "123456789"],
      ["123456789", 100, "123456789"],
      ["", 4, ""],
    ])("reads the tail of %j with tailBytes=%i", async (text, tailBytes, expected) => {
      const generation = await createObject(uri, text);
      const content = await objects.read(uri, { tailBytes });
      expect(new TextDecoder().decode(content!.bytes)).toBe(expected);
      expect(content!.generation).toBe(generation);
      expect(await objects.read(`${base}/absent`, { tailBytes })).toBeUndefined();
    });

    it("lists by string prefix at any depth, and has no directory objects", async () => {
      for (const path of ["a/1", "a/b/.2", "ab", "abc/3", "b/4"])
        await createObject(`${base}/${path}`, "");
      const listNames = async (prefix: string) =>
        (await listObjects(`${base}/${prefix}`)).map((info) => info.uri.slice(base.length + 1));
      expect(await listNames("a/")).toEqual(["a/1", "a/b/.2"]);
      expect(await listNames("ab")).toEqual(["ab", "abc/3"]);
      expect(await listNames("ab/")).toEqual([]);
      expect(await objects.stat(`${base}/a`)).toBeUndefined();
      expect(await objects.read(`${base}/a`)).toBeUndefined();
      expect(await objects.stat(`${base}/ab/below`)).toBeUndefined();
    });
  });
}
