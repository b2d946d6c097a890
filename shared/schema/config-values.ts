import * as z from "zod";
import type { InputError } from "../util/errors.ts";
import { formatDuration, parseBoolean, parseDuration, parseInteger } from "../util/scalars.ts";
import { formatSuggestion } from "../util/suggestions.ts";

// Each schema parses the literal text of a scalar. Its `meta` gives editors the accepted JSON types.

function createScalarSchema<T extends string | number | boolean>(
  types: readonly string[],
  parse: (text: string) => T | InputError,
): z.ZodType<T> {
  return z
    .string()
    .transform((text, context) => {
      const value = parse(text);
      if (typeof value !== "object") return value;
      context.addIssue({ code: "custom", message: value.cause, params: { fix: value.fix } });
      return z.NEVER;
    })
    .meta({ type: types.length === 1 ? types[0] : types });
}

export const Text = createScalarSchema(["string", "number", "boolean"], (text) => text);
export const TextList = z.array(Text);
export const TextMap = z.record(z.string(), Text);

/** A block that is read from the tree, which distinguishes numbers from strings. */
export const Settings = z.record(z.string(), z.unknown());

/** The error never quotes the value, which may be a pasted credential. */
export function createPatternSchema(
  pattern: RegExp,
  description: string,
  example: string,
): z.ZodType<string> {
  return createScalarSchema<string>(["string", "number"], (text) =>
    pattern.test(text)
      ? text
      : { cause: `must be ${description}`, fix: `Write it like ${example}.` },
  );
}

export function createEnumSchema<const T extends string>(names: readonly T[]): z.ZodType<T> {
  return createScalarSchema<T>(
    ["string"],
    (text) =>
      names.find((name) => name === text) ?? {
        cause: `\`${text}\` is not known`,
        fix: formatSuggestion(text, names),
      },
  ).meta({ enum: names });
}

function parseIntegerInRange(text: string, min: bigint, max: bigint): bigint | InputError {
  const value = parseInteger(text);
  if (typeof value !== "bigint" || (value >= min && value <= max)) return value;
  if (value < min) return { cause: `must be at least ${min}, but is ${text}`, fix: "Raise it." };
  return { cause: `must be at most ${max}, but is ${text}`, fix: "Lower it." };
}

export function createIntegerSchema(
  min: number,
  max: number = Number.MAX_SAFE_INTEGER,
): z.ZodType<number> {
  return createScalarSchema(["integer", "string"], (text) => {
    const value = parseIntegerInRange(text, BigInt(min), BigInt(max));
    return typeof value === "bigint" ? Number(value) : value;
  });
}

/** Returns decimal text. NumPy generates seeds of 128 bits. */
export function parseSeed(text: string): string | InputError {
  const value = parseIntegerInRange(text, 0n, 2n ** 128n - 1n);
  return typeof value === "bigint" ? value.toString() : value;
}

export function createDurationSchema(minSeconds: number, maxSeconds: number): z.ZodType<number> {
  return createScalarSchema(["string"], (text) => {
    const seconds = parseDuration(text);
    if (typeof seconds !== "number" || (seconds >= minSeconds && seconds <= maxSeconds)) {
      return seconds;
    }
    const range = `from ${formatDuration(minSeconds)} to ${formatDuration(maxSeconds)}`;
    return { cause: `must be ${range}, but is ${text}`, fix: "Choose a duration in that range." };
  });
}

export function createDecimalSchema(min: number, max: number): z.ZodType<number> {
  return createScalarSchema<number>(["number"], (text) => {
    const value = /^[\d.][\d.e+-]*$/i.test(text) ? Number(text) : Number.NaN;
    if (value >= min && value <= max) return value;
    const fix = "Write digits, with a dot for decimals and no unit.";
    return { cause: `must be a number from ${min} to ${max}`, fix };
  });
}

export const BooleanFlag = createScalarSchema<boolean>(
  ["boolean"],
  (text) => parseBoolean(text) ?? { cause: "must be true or false", fix: "Write true or false." },
);

/** Every key is optional, so that validation continues after an error. Tasks check required keys. */
export function createBlockSchema<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ [Key in keyof Shape]: z.ZodOptional<Shape[Key]> }, z.core.$strict> {
  return z.strictObject(shape).partial();
}
