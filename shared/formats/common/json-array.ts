// Serializes a document whose one large array is never in memory as objects or as a string.
import { encodeTexts } from "../../util/byte-buffer.ts";
import { splitIntoChunks } from "../../util/collections.ts";
import { stringifySorted } from "../../util/json.ts";

/** JSON text cannot contain this character. */
const PLACEHOLDER = "\0";
const ITEMS_PER_CHUNK = 250;

/**
 * Gives the bytes of `encodeIndentedJson`, or of `encodeCompactJson` if `indent` is empty, for
 * `{ ...fields, [key]: [...items] }`. The keys of each item must be in sorted order.
 */
export function encodeJsonWithArray(
  fields: object,
  key: string,
  items: IteratorObject<object>,
  indent: string,
): Uint8Array {
  const formatLeaf = (value: unknown) => (value === items ? PLACEHOLDER : JSON.stringify(value));
  const text = stringifySorted({ ...fields, [key]: items }, { indent, formatLeaf });
  const [prefix = "", suffix = ""] = text.split(PLACEHOLDER);
  const newline = indent && "\n";
  const [opening, closing] = [`[${newline}${indent}[`, `${newline}${indent}]${newline}]`];
  function* generateTexts(): Generator<string> {
    yield `${prefix}[`;
    let isEmpty = true;
    for (const chunk of splitIntoChunks(items, ITEMS_PER_CHUNK)) {
      // The outer array gives the items the indentation that they have in the document.
      const nested = JSON.stringify([chunk], null, indent);
      if (!isEmpty) yield ",";
      yield nested.slice(opening.length, -closing.length);
      isEmpty = false;
    }
    yield `${isEmpty ? "" : newline + indent}]${suffix}${newline}`;
  }
  return encodeTexts(generateTexts());
}
