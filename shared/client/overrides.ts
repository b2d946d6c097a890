import { parseAssignment } from "../config/assignments.ts";
import { mergeDeep, type PlainObject } from "../util/json.ts";
import { createValidationError } from "./errors.ts";

/** Merges `KEY=VALUE` assignments, of which a later one takes precedence. */
export function parseOverrides(assignments: readonly string[]): PlainObject {
  return assignments.reduce<PlainObject>((overrides, text) => {
    const result = parseAssignment(text);
    if ("overrides" in result) return mergeDeep(overrides, result.overrides);
    // The value is omitted, since it may be a credential.
    throw createValidationError(`--set ${text.split("=", 1)[0]}: ${result.cause}.`, result.fix);
  }, {});
}
