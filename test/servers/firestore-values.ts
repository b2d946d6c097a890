// Converts between JSON and Firestore's protobuf values.
import type { protos } from "@google-cloud/firestore-api";
import type { Fields } from "../../shared/ports/document-store.ts";

export type Value = protos.google.firestore.v1.IValue;
type Values = Record<string, Value>;

export function isMap(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function encodeFields(fields: Fields): Values {
  return Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key, encodeValue(value)]),
  );
}

function encodeValue(value: unknown): Value {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "boolean") return { booleanValue: value };
  if (typeof value === "number") {
    return Number.isSafeInteger(value) ? { integerValue: value } : { doubleValue: value };
  }
  if (Array.isArray(value)) return { arrayValue: { values: value.map(encodeValue) } };
  return isMap(value) ? { mapValue: { fields: encodeFields(value) } } : { nullValue: 0 };
}

export function decodeFields(values: Values | null | undefined): Fields {
  return Object.fromEntries(
    Object.entries(values ?? {}).map(([key, value]) => [key, decodeValue(value)]),
  );
}

/** Returns undefined for a value type that JSON does not have. */
export function decodeValue(value: Value): unknown {
  if (value.mapValue) return decodeFields(value.mapValue.fields);
  if (value.arrayValue) return (value.arrayValue.values ?? []).map(decodeValue);
  if (value.integerValue != null) return Number(value.integerValue);
  if (value.nullValue != null) return null;
  return value.stringValue ?? value.booleanValue ?? value.doubleValue ?? undefined;
}
