import { type OutputUnit, type Schema, Validator } from "@cfworker/json-schema";
import { MAX_PROBLEMS } from "../../schema/limits.ts";
import type { InputError } from "../../util/errors.ts";
import { parseBoolean } from "../../util/scalars.ts";
import { formatList, formatSuggestion } from "../../util/suggestions.ts";
import {
  getChild,
  getScalarText,
  getSubtree,
  isList,
  listChildren,
  Literal,
  type Mapping,
  type Path,
  toJson,
  type Tree,
} from "../../util/tree.ts";

export type JsonSchema = Readonly<Record<string, unknown>>;

export interface SettingError extends InputError {
  readonly path: Path;
}

/** These keywords only wrap the errors of their subschemas. */
const WRAPPER_KEYWORDS = new Set([
  "$ref",
  "properties",
  "patternProperties",
  "additionalProperties",
  "unevaluatedProperties",
  "items",
  "prefixItems",
  "allOf",
  "anyOf",
  "oneOf",
  "if",
  "propertyNames",
]);

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  integer: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a block of keys",
  null: "null",
};

const BOUNDS: Readonly<Record<string, (limit: string) => string>> = {
  minimum: (limit) => `be at least ${limit}`,
  maximum: (limit) => `be at most ${limit}`,
  exclusiveMinimum: (limit) => `be above ${limit}`,
  exclusiveMaximum: (limit) => `be below ${limit}`,
  minItems: (limit) => `have at least ${limit} entries`,
  maxItems: (limit) => `have at most ${limit} entries`,
};

function parsePointer(pointer: string): string[] {
  return pointer
    .split("/")
    .slice(1)
    .map((segment) => decodeURI(segment).replaceAll("~1", "/").replaceAll("~0", "~"));
}

function getProperty(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? Reflect.get(value, key) : undefined;
}

/** The part of the schema at a keyword's location, which may lead through references. */
function getSubschema(root: JsonSchema, segments: readonly string[]): unknown {
  return segments.reduce<unknown>((node, key) => {
    const child = getProperty(node, key);
    return key === "$ref" && typeof child === "string"
      ? getSubschema(root, parsePointer(child))
      : child;
  }, root);
}

function resolveSettingPath(settings: Tree, pointer: string): Path {
  let node: Tree | undefined = settings;
  return parsePointer(pointer).map((segment) => {
    const key = isList(node) ? Number(segment) : segment;
    node = getChild(node, key);
    return key;
  });
}

function toStrings(value: unknown): string[] {
  return [value].flat().map((item) => (typeof item === "string" ? item : JSON.stringify(item)));
}

function describeTypeError(types: readonly string[], value: Tree | undefined): InputError {
  const cause = `must be ${types.map((type) => TYPE_NAMES[type] ?? type).join(" or ")}`;
  if (value instanceof Literal && types.includes("string")) {
    return { cause, fix: `Put it in quotes: "${value.text}".` };
  }
  const expectsNumber = types.includes("number") || types.includes("integer");
  if (typeof value === "string" && expectsNumber) {
    const range = types.includes("array") ? ", or a list as [a, b]" : "";
    return { cause, fix: `Write plain digits, with no unit or comma${range}.` };
  }
  if (value === null) return { cause, fix: "Give it a value, or remove the key." };
  return { cause, fix: types.includes("array") ? "Write a list as [a, b]." : "Change the value." };
}

function describeError(
  error: OutputUnit,
  errors: readonly OutputUnit[],
  root: JsonSchema,
  settings: Mapping,
): SettingError[] {
  const path = resolveSettingPath(settings, error.instanceLocation);
  const value = getSubtree(settings, path);
  const location = parsePointer(error.keywordLocation);
  const rule = getSubschema(root, location);
  const bound = BOUNDS[error.keyword];
  switch (error.keyword) {
    case "additionalProperties": {
      const known = Object.keys(getSubschema(root, [...location.slice(0, -1), "properties"]) ?? {});
      const unknown = listChildren(value).filter(
        ([key]) => rule === false && !known.includes(String(key)),
      );
      return unknown.slice(0, MAX_PROBLEMS).map(([key]) => ({
        path: [...path, key],
        cause: "is not a known setting",
        fix: formatSuggestion(String(key), known),
      }));
    }
    case "required":
      return toStrings(rule)
        .filter((key) => getChild(value, key) === undefined)
        .map((key) => ({ path: [...path, key], cause: "is missing", fix: "Give it a value." }));
    case "enum":
    case "const": {
      const text = getScalarText(value);
      if (text === undefined)
        return [
          { path, cause: "must be one value", fix: `Use one of: ${formatList(toStrings(rule))}.` },
        ];
      return [
        { path, cause: `\`${text}\` is not known`, fix: formatSuggestion(text, toStrings(rule)) },
      ];
    }
    case "type": {
      // A union fails once for each getProperty. Where one has the right type, its error is the cause.
      const sameLocationErrors = errors.filter(
        (other) => other.instanceLocation === error.instanceLocation,
      );
      const hasNestedError = errors.some((other) =>
        other.instanceLocation.startsWith(`${error.instanceLocation}/`),
      );
      const hasSpecificError = sameLocationErrors.some(
        ({ keyword }) =>
          !["type", "enum", "const"].includes(keyword) &&
          (keyword === "additionalProperties" || !WRAPPER_KEYWORDS.has(keyword)),
      );
      const hasEnumError =
        typeof value === "string" && sameLocationErrors.some(({ keyword }) => keyword === "enum");
      if (hasNestedError || hasSpecificError || hasEnumError) return [];
      const types = sameLocationErrors
        .filter(({ keyword }) => keyword === "type")
        .flatMap((other) => toStrings(getSubschema(root, parsePointer(other.keywordLocation))));
      return [{ path, ...describeTypeError([...new Set(types)], value) }];
    }
    default:
      if (WRAPPER_KEYWORDS.has(error.keyword)) return [];
      return [
        {
          path,
          cause: bound ? `must ${bound(String(rule))}` : error.error,
          fix: "Change the value.",
        },
      ];
  }
}

/** Formats are left to the plugin: pydantic accepts more date formats than JSON Schema. */
function removeFormats(schema: JsonSchema): Schema {
  const text = JSON.stringify(schema, (key, value: unknown) =>
    key === "format" && typeof value === "string" ? undefined : value,
  );
  const copy: Schema = JSON.parse(text);
  return copy;
}

/** Further errors are ignored, because resolving unions is quadratic in the error count. */
const MAX_ERRORS = 500;

/** Mirrors pydantic's coercion of `text` to `type`. Undefined if pydantic rejects it. */
function coerceString(text: string, type: unknown): number | boolean | undefined {
  if (type === "boolean") return parseBoolean(text);
  if (type === "integer" && /^[-+]?\d+$/.test(text)) return Number(text);
  const isNumber = /^[-+]?[\d.][\d.e+-]*$/i.test(text) && Number.isFinite(Number(text));
  return type === "number" && isNumber ? Number(text) : undefined;
}

/** Coerces the strings that have `typeErrors`, such as `"4096"` for an integer setting. */
function coerceSettings(
  settings: Mapping,
  typeErrors: readonly OutputUnit[],
  root: JsonSchema,
): unknown {
  const values: unknown = JSON.parse(toJson(settings));
  for (const error of typeErrors) {
    const path = resolveSettingPath(settings, error.instanceLocation);
    const text = getSubtree(settings, path);
    if (typeof text !== "string") continue;
    const value = coerceString(text, getSubschema(root, parsePointer(error.keywordLocation)));
    const parent = path.slice(0, -1).map(String).reduce(getProperty, values);
    if (value !== undefined) Reflect.set(Object(parent), String(path.at(-1)), value);
  }
  return values;
}

function listErrors(validator: Validator, values: unknown): OutputUnit[] {
  // The library reports a block once for each unknown key, and the key with a `false` error.
  const errors = validator.validate(values).errors.filter(({ keyword }) => keyword !== "false");
  const distinct = new Map(
    errors.map((error) => [error.keywordLocation + error.instanceLocation, error]),
  );
  return [...distinct.values()];
}

/** Returns undefined for an unsupported schema, such as one with a Python-only regex. */
export function checkAgainstSchema(
  schema: JsonSchema,
  settings: Mapping,
): SettingError[] | undefined {
  try {
    const validator = new Validator(removeFormats(schema), { shortCircuit: false });
    const rawErrors = listErrors(validator, JSON.parse(toJson(settings)));
    const typeErrors = rawErrors.filter(({ keyword }) => keyword === "type");
    const all =
      typeErrors.length > 0
        ? listErrors(validator, coerceSettings(settings, typeErrors, schema))
        : rawErrors;
    const errors = all.slice(0, MAX_ERRORS);
    const settingErrors = errors.flatMap((error) => describeError(error, errors, schema, settings));
    const [first] = errors;
    if (first === undefined || settingErrors.length > 0) return settingErrors;
    const path = resolveSettingPath(settings, first.instanceLocation);
    return [{ path, cause: first.error, fix: "Change the value." }];
  } catch {
    return undefined;
  }
}
