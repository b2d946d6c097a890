import type * as z from "zod";

declare global {
  interface JSON {
    rawJSON(text: string): object;
    isRawJSON(value: unknown): boolean;
  }
}

export type PlainObject = Readonly<Record<string, unknown>>;

/** False for arrays, class instances and `JSON.rawJSON` values, which are all leaves of a merge. */
export function isPlainObject(value: unknown): value is PlainObject {
  if (typeof value !== "object" || value === null || JSON.isRawJSON(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Merges plain objects recursively. Any other value of `overrides`, except undefined, replaces. */
export function mergeDeep<T extends PlainObject>(base: T, overrides: T): T {
  const entries = Object.entries(overrides).flatMap(([key, value]): [string, unknown][] => {
    if (!isPlainObject(value)) return value === undefined ? [] : [[key, value]];
    const previous = Object.hasOwn(base, key) ? base[key] : undefined;
    return [[key, mergeDeep(isPlainObject(previous) ? previous : {}, value)]];
  });
  return { ...base, ...Object.fromEntries(entries) };
}

interface StringifyOptions {
  readonly indent?: string;
  /** The default order is by UTF-16 code unit. */
  readonly sortKeys?: (keys: string[]) => string[];
  /** Serializes a value that is neither an array nor a plain object. */
  readonly formatLeaf?: (value: unknown) => string;
}

/** Serializes with sorted keys, omitting those whose value is undefined. */
export function stringifySorted(
  root: unknown,
  { indent, sortKeys = (keys) => keys.sort(), formatLeaf = JSON.stringify }: StringifyOptions = {},
): string {
  const colon = indent ? ": " : ":";
  const formatValue = (value: unknown, newline: string): string => {
    const inner = newline + (indent ?? "");
    const joinItems = (items: string[]): string =>
      items.length === 0 ? "" : inner + items.join(`,${inner}`) + newline;
    if (Array.isArray(value))
      return `[${joinItems(value.map((item) => formatValue(item, inner)))}]`;
    if (!isPlainObject(value)) return formatLeaf(value);
    const keys = sortKeys(Object.keys(value).filter((key) => value[key] !== undefined));
    return `{${joinItems(keys.map((key) => JSON.stringify(key) + colon + formatValue(value[key], inner)))}}`;
  };
  return formatValue(root, indent ? "\n" : "");
}

/** The encoding of Signal Dataset's annotation documents. */
export function encodeCompactJson(value: object): Uint8Array {
  return Buffer.from(stringifySorted(value));
}

/** The encoding of Signal Dataset's other documents. */
export function encodeIndentedJson(value: object): Uint8Array {
  return Buffer.from(`${stringifySorted(value, { indent: "  " })}\n`);
}

const STRING_OR_KEY = /"[^"\\]*(?:\\.[^"\\]*)*"\s*(:?)/g;

/**
 * Parses a JSON object, keeping each number as its literal text (`JSON.rawJSON`), so that no digit
 * is lost. Throws on a duplicate key, where `JSON.parse` alone would drop a value.
 */
export function parseExactJson(
  text: string,
  normalizeNumber: (literal: string) => string = (literal) => literal,
): PlainObject {
  // The reviver is also called for the root, which has no key in the text.
  let keyCount = -1;
  function reviveValue(this: unknown, _key: string, value: unknown, token?: { source: string }) {
    if (!Array.isArray(this)) keyCount++;
    return typeof value === "number" && token ? JSON.rawJSON(normalizeNumber(token.source)) : value;
  }
  const parsed: unknown = JSON.parse(text, reviveValue);
  for (const [, colon] of text.matchAll(STRING_OR_KEY)) if (colon) keyCount--;
  if (keyCount !== 0) throw new SyntaxError("The JSON text has a duplicate key.");
  return isPlainObject(parsed) ? parsed : {};
}

export type ParseResult<T> = { readonly value: T } | { readonly error: string };

export function parseJson<T>(schema: z.ZodType<T>, bytes: Uint8Array): ParseResult<T> {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    // The parser's message quotes the text, which may contain a credential.
    return { error: "it is not valid JSON" };
  }
  const result = schema.safeParse(json);
  if (result.success) return { value: result.data };
  const errors = result.error.issues
    .slice(0, 3)
    .map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  return { error: errors.join("; ").slice(0, 500) };
}

/** Returns undefined if `bytes` is not JSON that matches `schema`. */
export function tryParseJson<T>(schema: z.ZodType<T>, bytes: Uint8Array): T | undefined {
  const parsed = parseJson(schema, bytes);
  return "value" in parsed ? parsed.value : undefined;
}
