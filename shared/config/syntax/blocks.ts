import * as z from "zod";
import type { Diagnostics } from "../../extension/config.ts";
import { MAX_PROBLEMS } from "../../schema/limits.ts";
import { findClosestMatch, formatSuggestion } from "../../util/suggestions.ts";
import {
  getScalarText,
  isList,
  isMapping,
  type Mapping,
  type Path,
  type Tree,
} from "../../util/tree.ts";

const EXPECTED: Readonly<Record<string, readonly [string, string]>> = {
  string: [
    "a single value",
    "Write one value, in quotes if it is `null`, contains `: ` or starts with `{` or `[`.",
  ],
  array: ["a list", "Write it as [a, b], or start each item's line with `- `."],
};
const EXPECTED_BLOCK = ["a block of keys", "Write `key: value` lines, indented under it."];

/** Replaces each scalar with its literal text, and omits null values and the skippedPaths paths. */
function toLiteralText(tree: Tree, skippedPaths: ReadonlySet<string>, path: Path = []): unknown {
  if (isList(tree))
    return tree.map((item, index) => toLiteralText(item, skippedPaths, [...path, index]));
  if (!isMapping(tree)) return getScalarText(tree) ?? null;
  const entries = Object.entries(tree).filter(
    ([key, value]) => value !== null && !skippedPaths.has(JSON.stringify([...path, key])),
  );
  return Object.fromEntries(
    entries.map(([key, value]) => [key, toLiteralText(value, skippedPaths, [...path, key])]),
  );
}

function getChildSchema(schema: unknown, key: string | number): unknown {
  const child: unknown = schema instanceof z.ZodObject ? schema.shape[key] : undefined;
  if (child instanceof z.ZodOptional) return child.unwrap();
  if (!(schema instanceof z.ZodArray)) return child;
  return schema.element instanceof z.ZodPipe ? schema.element.out : schema.element;
}

function listKeys(schema: unknown): string[] {
  return schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
}

/** Returns the path of `key` in `schema`, for a key that is indented under the wrong block. */
export function findKeyPath(key: string, schema: unknown): string | undefined {
  const keys = listKeys(schema);
  if (keys.includes(key)) return key;
  return keys.flatMap((block) => {
    const keyPath = findKeyPath(key, getChildSchema(schema, block));
    return keyPath === undefined ? [] : [`${block}.${keyPath}`];
  })[0];
}

/** Rejects `keys` of the block at `path`, and suppresses "is missing" for the suggested keys. */
export function rejectUnknownKeys(
  keys: readonly string[],
  path: Path,
  cause: string,
  schema: z.ZodObject,
  diagnostics: Diagnostics,
): void {
  const known = listKeys(path.reduce(getChildSchema, schema));
  for (const key of keys.slice(0, MAX_PROBLEMS)) {
    const closestKey = findClosestMatch(key, known);
    const keyPath = closestKey === undefined ? findKeyPath(key, schema) : undefined;
    diagnostics.markInvalid(keyPath ?? [...path, closestKey ?? key]);
    const fix = keyPath === undefined ? formatSuggestion(key, known) : `Move it to \`${keyPath}\`.`;
    diagnostics.reject([...path, key], cause, fix);
  }
}

/** Reports `issue`, and returns the paths to omit so that the rest of the tree parses. */
function reportIssue(
  issue: z.core.$ZodIssue,
  schema: z.ZodObject,
  diagnostics: Diagnostics,
): Path[] {
  const path = issue.path.map((key) => (typeof key === "number" ? key : String(key)));
  if (issue.code === "unrecognized_keys") {
    rejectUnknownKeys(issue.keys, path, "is not a known key", schema, diagnostics);
    return issue.keys.map((key) => [...path, key]);
  }
  if (issue.code === "invalid_type") {
    const [expectedType, fix] = EXPECTED[issue.expected] ?? EXPECTED_BLOCK;
    diagnostics.reject(path, `must be ${expectedType}`, fix);
  } else if (issue.code === "too_big") {
    diagnostics.reject(path, `has more than ${issue.maximum} entries`, "Use fewer.");
  } else {
    const fix: unknown = issue.code === "custom" ? issue.params?.["fix"] : undefined;
    diagnostics.reject(path, issue.message, typeof fix === "string" ? fix : "See docs/config.md.");
  }
  const keyDepth = path.findLastIndex((key) => typeof key === "string");
  return [path.slice(0, keyDepth + 1)];
}

/** Parses the blocks of `schema`. An invalid key is rejected, then treated as absent. */
export function parseBlocks<Schema extends z.ZodObject>(
  schema: Schema,
  tree: Mapping,
  diagnostics: Diagnostics,
): z.output<Schema> {
  // Compiling a parser takes longer than the one parse that follows.
  const options = { jitless: true };
  const result = schema.safeParse(toLiteralText(tree, new Set()), options);
  if (result.success) return result.data;
  const invalidPaths = result.error.issues.flatMap((issue) =>
    reportIssue(issue, schema, diagnostics),
  );
  return schema.parse(
    toLiteralText(tree, new Set(invalidPaths.map((path) => JSON.stringify(path)))),
    options,
  );
}
