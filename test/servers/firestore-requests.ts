import type { protos } from "@google-cloud/firestore-api";
import { status } from "@grpc/grpc-js";
import { decodeFields, decodeValue, isMap, type Value } from "./firestore-values.ts";
import type { Fields, DocumentQuery } from "../../shared/ports/document-store.ts";
import { createGrpcError } from "./grpc.ts";
import { getFieldValue } from "./memory-documents.ts";

type Filter = protos.google.firestore.v1.StructuredQuery.IFilter;

interface Index {
  readonly collection: string;
  /** Pairs of field name and direction. */
  readonly fields: readonly (readonly string[])[];
}

/** The index definitions, in the format of topology.json. */
export interface IndexConfig {
  readonly indexes: readonly Index[];
  /** By collection, the fields exempt from indexing (with their subfields), or `*` for all. */
  readonly unindexed?: Readonly<Record<string, readonly string[]>>;
}

export function throwUnimplemented(feature: string): never {
  throw createGrpcError(status.UNIMPLEMENTED, `This test server does not implement ${feature}`);
}

/** Rejects other fields: ignoring one could pass a test that would fail on Firestore. */
export function requireKnownFields(message: object, ...knownFields: string[]): void {
  for (const [key, value] of Object.entries(message)) {
    // The loader adds the name of each oneof, whose value names the field that is set.
    const isOneof = typeof value === "string" && Object.hasOwn(message, value);
    if (!knownFields.includes(key) && !isOneof) throwUnimplemented(key);
  }
}

export function parseDocumentPath(name: string | null | undefined): string {
  const match = /^projects\/[^/]+\/databases\/[^/]+\/documents(?:\/(.*))?$/s.exec(name ?? "");
  if (!match)
    throw createGrpcError(
      status.INVALID_ARGUMENT,
      `${name} is not a resource name under projects/P/databases/D/documents`,
    );
  return match[1] ?? "";
}

function parseFieldPath(fieldPath: string | null | undefined): string[] {
  const keys: string[] = fieldPath?.match(/`(?:\\.|[^`\\])+`|[A-Za-z_]\w*/gs) ?? [];
  if (keys.join(".") !== fieldPath) {
    throw createGrpcError(status.INVALID_ARGUMENT, `Invalid property path "${fieldPath}"`);
  }
  return keys.map((key) => key.replaceAll(/^`|`$/g, "").replaceAll(/\\(.)/gs, "$1"));
}

function requireJson(value: Value): void {
  requireKnownFields(
    value,
    "nullValue",
    "booleanValue",
    "integerValue",
    "doubleValue",
    "stringValue",
    "arrayValue",
    "mapValue",
  );
  (value.arrayValue?.values ?? Object.values(value.mapValue?.fields ?? {})).forEach(requireJson);
}

/** Returns the updated fields. A path that is in `updateMask` but not in `update` is deleted. */
export function applyUpdate(
  old: Fields | undefined,
  { update, updateMask }: protos.google.firestore.v1.IWrite,
): Fields {
  Object.values(update?.fields ?? {}).forEach(requireJson);
  const requestFields = decodeFields(update?.fields);
  if (!updateMask) return requestFields;

  const result: Record<string, unknown> = { ...old };
  for (const keys of (updateMask.fieldPaths ?? []).map(parseFieldPath)) {
    let map = result;
    for (const key of keys.slice(0, -1)) {
      // Stored maps are frozen, so each is copied once however many of its keys change.
      const inner = getFieldValue(map, [key]);
      map = map[key] =
        isMap(inner) && !Object.isFrozen(inner) ? inner : { ...(isMap(inner) && inner) };
    }
    map[keys.at(-1)!] = getFieldValue(requestFields, keys);
  }
  return result;
}

function decodeFilter({
  compositeFilter,
  fieldFilter,
}: Filter): NonNullable<DocumentQuery["where"]> {
  if (compositeFilter?.op === "AND") return (compositeFilter.filters ?? []).flatMap(decodeFilter);
  if (fieldFilter?.op !== "EQUAL") throwUnimplemented("filters other than equality");
  const equals = decodeValue(fieldFilter.value ?? {});
  if (typeof equals !== "string" && typeof equals !== "number" && typeof equals !== "boolean") {
    throwUnimplemented("filter values other than strings, numbers and booleans");
  }
  return [{ field: parseFieldPath(fieldFilter.field?.fieldPath), equals }];
}

export function decodeQuery({
  parent,
  structuredQuery,
}: protos.google.firestore.v1.IRunQueryRequest): DocumentQuery {
  requireKnownFields(structuredQuery ?? {}, "from", "where", "orderBy", "startAt", "limit");
  const { from, where, orderBy: orders, startAt, limit } = structuredQuery ?? {};
  if (from?.length !== 1 || from[0]?.allDescendants) throwUnimplemented("collection groups");

  const descending = (orders ?? []).map((order) => order.direction === "DESCENDING");
  const ordered = (orders ?? []).map((order) => parseFieldPath(order.field?.fieldPath));
  const [field, ...others] = ordered.flat().filter((key) => key !== "__name__");
  if (others.length > 0 || new Set(descending).size > 1 || (!field && descending[0])) {
    throwUnimplemented(
      "ordering by several fields, in mixed directions, or by descending name only",
    );
  }
  const cursor = startAt?.values ?? [];
  if (startAt && (startAt.before || cursor.length !== (field ? 2 : 1)))
    throwUnimplemented("cursors other than startAfter with a value for each orderBy field");

  return {
    collection: [parseDocumentPath(parent), from[0]?.collectionId].filter(Boolean).join("/"),
    where: where ? decodeFilter(where) : [],
    orderBy: field ? { field, direction: descending[0] ? "desc" : "asc" } : undefined,
    after: startAt
      ? {
          path: parseDocumentPath(cursor.at(-1)?.referenceValue),
          value: cursor.at(-2)?.stringValue ?? undefined,
        }
      : undefined,
    limit: limit ? (limit.value ?? 0) : undefined,
  };
}

/** Equality filters with `orderBy` need composite indexes that cover them and end in that order. */
export function requireIndex(
  { collection, where = [], orderBy }: DocumentQuery,
  { indexes, unindexed = {} }: IndexConfig,
): void {
  const id = collection.split("/").at(-1) ?? "";
  const fieldNames = [...where.map(({ field }) => field[0]), ...(orderBy ? [orderBy.field] : [])];
  if (
    fieldNames.some((field) => unindexed[id]?.some((exempt) => exempt === "*" || exempt === field))
  ) {
    throw createGrpcError(
      status.FAILED_PRECONDITION,
      "The query requires an index that is exempted.",
    );
  }
  if (!orderBy) return;
  const filtered = where.map(({ field }) => field.join(".")).filter((f) => f !== orderBy.field);
  const covered = indexes
    .filter((index) => index.collection === id)
    .filter(({ fields }) => fields.at(-1)?.join() === `${orderBy.field},${orderBy.direction}`)
    .map(({ fields }) => fields.slice(0, -1).map(([field]) => field ?? ""))
    .filter((fields) => fields.every((field) => filtered.includes(field)))
    .flat();
  if (!filtered.every((field) => covered.includes(field))) {
    throw createGrpcError(status.FAILED_PRECONDITION, "The query requires an index.");
  }
}
