import { isDeepStrictEqual } from "node:util";
import { isMap } from "./firestore-values.ts";
import type {
  DocumentStore,
  Fields,
  DocumentQuery,
  StoredDocument,
  DocumentWrite,
} from "../../shared/ports/document-store.ts";
import { PermanentError } from "../../shared/util/errors.ts";

// From Firestore's pages on quotas and on storage size.
const MAX_DOCUMENT_BYTES = 1024 * 1024;
const MAX_COMMIT_BYTES = 10 * 1024 * 1024;
const MAX_NAME_BYTES = 1500;
const MAX_DEPTH = 20;
const MAX_INDEX_ENTRIES = 40_000;
const RESERVED = /^__.*__$/s;

interface DocumentSize {
  bytes: number;
  indexEntries: number;
}

function throwInvalid(message: string): never {
  throw new PermanentError(message, "Keep within Firestore's limits.");
}

function checkName(name: string): number {
  const bytes = Buffer.byteLength(name);
  if (bytes === 0 || bytes > MAX_NAME_BYTES || RESERVED.test(name)) {
    throwInvalid(
      `"${name.slice(0, 50)}" is not a valid name: expected 1 to ${MAX_NAME_BYTES} bytes, not matching __*__`,
    );
  }
  return bytes + 1;
}

function checkPath(path: string, kind: "document" | "collection"): void {
  const segments = path.split("/");
  if (segments.length % 2 !== (kind === "document" ? 0 : 1))
    throwInvalid(`${path} is not a ${kind} path`);
  for (const segment of segments) {
    if (segment === "." || segment === "..")
      throwInvalid(`${path} is not a valid path: it has the segment "${segment}"`);
    checkName(segment);
  }
}

/** Returns a validated, frozen copy that reads can share. Sorts keys: Firestore does not keep order. */
function copyMap(map: Fields, size: DocumentSize, depth: number, indexed: boolean): Fields {
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(map).toSorted()) {
    if (map[key] === undefined) continue;
    size.bytes += checkName(key);
    // By default each field is indexed twice, ascending and descending.
    if (indexed) size.indexEntries += 2;
    copy[key] = copyValue(map[key], size, depth, indexed);
  }
  return Object.freeze(copy);
}

function copyValue(value: unknown, size: DocumentSize, depth: number, indexed: boolean): unknown {
  if (typeof value === "string") size.bytes += Buffer.byteLength(value) + 1;
  else if (typeof value === "number") size.bytes += 8;
  else if (typeof value === "boolean" || value === null) size.bytes += 1;
  else if (depth >= MAX_DEPTH) throwInvalid(`Maps and arrays nest deeper than ${MAX_DEPTH}`);
  else if (isMap(value)) return copyMap(value, size, depth + 1, indexed);
  else if (Array.isArray(value)) {
    if (value.some(Array.isArray)) throwInvalid("An array cannot contain an array");
    if (indexed) size.indexEntries += value.length;
    return Object.freeze(value.map((item) => copyValue(item, size, depth + 1, false)));
  } else throwInvalid(`A document cannot contain a value of type ${typeof value}`);
  return value;
}

function mergeFields(old: unknown, patch: Fields): Fields {
  const result: Record<string, unknown> = isMap(old) ? { ...old } : {};
  for (const [key, value] of Object.entries(patch)) {
    checkName(key);
    const next = isMap(value) ? mergeFields(result[key], value) : value;
    // A map with no leaves sets nothing.
    if (isMap(next) ? Object.keys(next).length > 0 : next !== undefined) result[key] = next;
  }
  return result;
}

export function getFieldValue(fields: Fields, keys: readonly string[]): unknown {
  let value: unknown = fields;
  for (const key of keys)
    value = isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value;
}

/** Firestore orders strings by UTF-8 bytes, which differs from `<` only beyond U+D7FF. */
function compareStrings(a: string, b: string): number {
  if (/[\ud800-\uffff]/.test(a)) return Buffer.compare(Buffer.from(a), Buffer.from(b));
  return a < b ? -1 : Number(a > b);
}

function selectDocuments(
  documents: Iterable<StoredDocument>,
  query: DocumentQuery,
): StoredDocument[] {
  const { where = [], orderBy, after, limit } = query;
  const sign = orderBy?.direction === "desc" ? -1 : 1;
  type Position = NonNullable<DocumentQuery["after"]>;
  const comparePositions = (a: Position, b: Position) =>
    sign * (compareStrings(a.value ?? "", b.value ?? "") || compareStrings(a.path, b.path));

  const matches = [];
  for (const document of documents) {
    if (!where.every(({ field, equals }) => getFieldValue(document.fields, field) === equals))
      continue;
    const value = orderBy ? document.fields[orderBy.field] : "";
    // An ordered query omits documents without the `orderBy` field.
    if (value === undefined) continue;
    if (typeof value !== "string")
      throwInvalid(
        `${document.path} has a ${typeof value} in the orderBy field, expected a string`,
      );
    const position = { path: document.path, value, document };
    if (after === undefined || comparePositions(position, after) > 0) matches.push(position);
  }
  return matches
    .toSorted(comparePositions)
    .slice(0, limit)
    .map(({ document }) => document);
}

/** The synchronous form of `createMemoryDocuments`. A revision is a commit number, starting at 1. */
export function createMemoryStore() {
  const collections = new Map<string, Map<string, StoredDocument>>();
  let commitCount = 0;

  const getCollectionPath = (path: string) => path.slice(0, path.lastIndexOf("/"));

  function get(path: string): StoredDocument | undefined {
    const document = collections.get(getCollectionPath(path))?.get(path);
    if (document === undefined) checkPath(path, "document");
    return document;
  }

  function commit(writes: readonly DocumentWrite[]): boolean {
    const revision = String(commitCount + 1);
    const results = new Map<string, StoredDocument | undefined>();
    let requestBytes = 0;
    for (const write of writes) {
      const { path } = write;
      const old = results.has(path) ? results.get(path) : get(path);
      if ("delete" in write) {
        results.set(path, undefined);
        continue;
      }
      if ("set" in write && write.ifRevision !== undefined) {
        if (write.ifRevision !== (old?.revision ?? null)) return false;
      }
      const size = { bytes: Buffer.byteLength(path) + 1 + 16 + 32, indexEntries: 0 };
      const newFields = "set" in write ? write.set : mergeFields(old?.fields, write.merge);
      const fields = copyMap(newFields, size, 0, true);
      if (size.bytes > MAX_DOCUMENT_BYTES)
        throwInvalid(
          `${path} would be ${size.bytes} bytes, over the limit of ${MAX_DOCUMENT_BYTES}`,
        );
      if (size.indexEntries > MAX_INDEX_ENTRIES)
        throwInvalid(
          `${path} has ${size.indexEntries} index entries, over the limit of ${MAX_INDEX_ENTRIES}`,
        );
      requestBytes += "set" in write ? size.bytes : JSON.stringify(write.merge).length;
      if (requestBytes > MAX_COMMIT_BYTES)
        throwInvalid(`A commit is limited to ${MAX_COMMIT_BYTES} bytes`);
      // A write that changes nothing keeps the old update time.
      const unchanged = old !== undefined && isDeepStrictEqual(old.fields, fields);
      results.set(path, unchanged ? old : Object.freeze({ path, fields, revision }));
    }

    commitCount += 1;
    for (const [path, document] of results) {
      const collection =
        collections.get(getCollectionPath(path)) ?? new Map<string, StoredDocument>();
      collections.set(getCollectionPath(path), collection);
      if (document === undefined) collection.delete(path);
      else collection.set(path, document);
    }
    return true;
  }

  function query(request: DocumentQuery): StoredDocument[] {
    checkPath(request.collection, "collection");
    return selectDocuments(collections.get(request.collection)?.values() ?? [], request);
  }

  return { get, commit, query, getLatestRevision: () => String(commitCount) };
}
export type MemoryStore = ReturnType<typeof createMemoryStore>;

/** Firestore's semantics and limits in memory. The fields that it returns are frozen. */
export function createMemoryDocuments(store: MemoryStore = createMemoryStore()): DocumentStore {
  return {
    get: async (paths) => paths.map((path) => store.get(path)),
    commit: async (writes) => store.commit(writes),
    query: async (query) => store.query(query),
  };
}
