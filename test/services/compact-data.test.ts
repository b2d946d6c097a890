// The compact structures of publication, each against the plain one that it replaces.
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { ListedObjects } from "../../shared/domain/shards/listed-objects.ts";
import { compareByPath } from "../../shared/domain/shards/receipts.ts";
import { encodeJsonWithArray } from "../../shared/formats/common/json-array.ts";
import { encodeTexts, splitLines } from "../../shared/util/byte-buffer.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { encodeCompactJson, encodeIndentedJson } from "../../shared/util/json.ts";
import { StringTable } from "../../shared/util/string-table.ts";

const OPTIONS = { seed: 1, numRuns: 30 };
const text = fc.string({ unit: "grapheme", maxLength: 3 });
const decodeText = (bytes: Uint8Array) => new TextDecoder().decode(bytes);

it("a string table finds the last ID of each text", async () => {
  const property = fc.asyncProperty(fc.array(text, { size: "large" }), async (others) => {
    // The first two have the same CRC-32.
    const texts = ["plumless", "buckeroo", ...others];
    const table = new StringTable();
    expect(texts.map((item) => table.append(item))).toEqual(listIndices(texts.length));
    expect(texts.map((_, id) => table.getText(id))).toEqual(texts);
    expect(texts.map((item) => table.findId(item))).toEqual(
      texts.map((item) => texts.lastIndexOf(item)),
    );
    expect(table.findId("never appended")).toBeUndefined();
  });
  await fc.assert(property, OPTIONS);
});

it("a listing keeps the last object of each path, with its exact size and checksum", async () => {
  const owners = ["00000000/1", "00000001/1", "00000002/1"];
  const update = fc.record({
    ownerId: fc.nat(owners.length - 1),
    name: fc.constantFrom("a", "é$&", ...owners),
    size: fc.maxSafeNat(),
    crc32c: fc.nat(0xffff_ffff),
  });
  const property = fc.asyncProperty(fc.array(update, { size: "large" }), async (updates) => {
    const listed = new ListedObjects(owners.length);
    for (const owner of owners) listed.addOwner(owner);
    const expected = owners.map(() => new Map());
    for (const { ownerId, name, size, crc32c } of updates) {
      const object = { path: `data/${owners[ownerId]}/${name}`, size, crc32c };
      listed.setObject(ownerId, owners[ownerId]!, object);
      expected[ownerId]!.set(object.path, object);
    }
    expect(owners.map((owner) => listed.getObjects(listed.findOwnerId(owner)!))).toEqual(
      expected.map((objects) => [...objects.values()].sort(compareByPath)),
    );
  });
  await fc.assert(property, OPTIONS);
});

it.each([0, 1, 250, 501])("a streamed array of %i items has the plain encoding", (count) => {
  const items = listIndices(count).map((index) => ({ a: { b: `é\0"${index}` }, c: index }));
  const fields = { z: "\0", a: { items: [] } };
  expect(decodeText(encodeJsonWithArray(fields, "items", items.values(), "  "))).toBe(
    decodeText(encodeIndentedJson({ ...fields, items })),
  );
  expect(decodeText(encodeJsonWithArray(fields, "items", items.values(), ""))).toBe(
    decodeText(encodeCompactJson({ ...fields, items })),
  );
});

it("lines survive a buffer's growth and chunked decoding", () => {
  const lines = listIndices(20_000).map((index) => `é😀${index}`);
  expect([...splitLines(encodeTexts(lines.map((line) => `${line}\n`)))]).toEqual(lines);
});
