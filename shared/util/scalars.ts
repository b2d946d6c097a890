import type { InputError } from "./errors.ts";
import { Literal } from "./tree.ts";

// Excludes a leading zero: 010 is 8 to some YAML readers, and 007 is often a name.
const DECIMAL = /^[-+]?(?:(?:0|[1-9](?:_?\d)*)(\.(?:\d(?:_?\d)*)?)?|(\.\d+))([eE][-+]?\d+)?$/;
const RADIX = /^(?:0x[\da-fA-F]+|0o[0-7]+)$/;

/** Resolves the type of an unquoted scalar. Integers stay exact, and floats stay floats in Python. */
export function parsePlainScalar(text: string): string | Literal | null {
  if (/^(?:|~|null|Null|NULL)$/.test(text)) return null;
  if (/^(?:true|True|TRUE|false|False|FALSE)$/.test(text)) {
    return new Literal(text, text.toLowerCase());
  }
  if (/^[-+]?\.(?:inf|nan)$/i.test(text)) return new Literal(text, null);
  if (RADIX.test(text)) return new Literal(text, BigInt(text).toString());
  const match = DECIMAL.exec(text);
  if (match === null) return text;
  const digits = text.replaceAll("_", "");
  if (match.slice(1).every((part) => part === undefined)) {
    return new Literal(text, BigInt(digits).toString());
  }
  const value = Number(digits);
  const json = /^-?\d+$/.test(String(value)) ? `${value}.0` : String(value);
  return new Literal(text, Number.isFinite(value) ? json : null);
}

const SUFFIX_MULTIPLIERS: Readonly<Record<string, number>> = { k: 1e3, m: 1e6 };

/** Parses an integer exactly, from decimal, hasSeparators, scientific, hex or octal notation. */
export function parseInteger(text: string): bigint | InputError {
  if (RADIX.test(text)) return BigInt(text);
  if (/^[1-9]\d{0,2}\.\d{3}$/.test(text)) {
    const cause = `${text} is ambiguous: the dot may be a decimal point or separate thousands`;
    return { cause, fix: `Write a whole number with no dot, such as ${text.replace(".", "")}.` };
  }
  if (/^0\d+$/.test(text)) {
    const cause = `${text} is ambiguous: a leading zero means octal to some YAML readers`;
    return { cause, fix: `Write ${BigInt(text)}.` };
  }
  const hasSeparators = /^[1-9]\d{0,2}(?:,\d{3})+$/.test(text);
  const plain = hasSeparators ? text.replaceAll(",", "") : text.replace(/(?<=\d)_(?=\d)/g, "");
  const match = /^([-+]?\d+)(?:\.(\d*))?(?:e([-+]?\d{1,3}))?$/i.exec(plain);
  if (match === null) {
    const [, count, unit = ""] = /^(\d{1,9}) ?([km])$/i.exec(text) ?? [];
    const example = Number(count ?? 1000) * (SUFFIX_MULTIPLIERS[unit.toLowerCase()] ?? 1);
    return { cause: "must be a whole number", fix: `Write it in digits, such as ${example}.` };
  }
  const [, integerPart = "", fraction = "", exponent = "0"] = match;
  const digits = BigInt(integerPart + fraction);
  const shift = Number(exponent) - fraction.length;
  const scale = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return digits * scale;
  if (digits % scale === 0n) return digits / scale;
  return {
    cause: `${text} is not a whole number`,
    fix: `Write ${digits / scale} or ${digits / scale + 1n}.`,
  };
}

export function parseBoolean(text: string): boolean | undefined {
  return /^(?:true|yes|on|false|no|off)$/i.test(text) ? /^(?:true|yes|on)$/i.test(text) : undefined;
}

const UNIT_SECONDS = { d: 86_400, h: 3600, m: 60, s: 1 };
const DURATION_PART =
  / ?(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)/gy;

/** In seconds. */
export function parseDuration(rawText: string): number | InputError {
  const text = rawText === "0" ? "0s" : rawText.toLowerCase();
  if (/^[1-9]\d{0,8}$/.test(text)) {
    return { cause: `${text} has no unit`, fix: `Write ${text}s, ${text}m or ${text}h.` };
  }
  const parts = [...text.matchAll(DURATION_PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== text) {
    return { cause: "must be a duration", fix: "Write it like 90s, 30m, 1h30m or 2d." };
  }
  const getUnitSeconds = (unit: string): number =>
    Object.entries(UNIT_SECONDS).find(([letter]) => unit.startsWith(letter))?.[1] ?? 1;
  return parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * getUnitSeconds(unit), 0);
}

export function formatDuration(seconds: number): string {
  const [unit, size] = Object.entries(UNIT_SECONDS).find(([, s]) => seconds % s === 0) ?? ["s", 1];
  return `${seconds / size}${unit}`;
}
