import { InvalidArgumentError } from "commander";

export function createIntegerParser(min: number, max = Number.MAX_SAFE_INTEGER) {
  return (text: string): number => {
    const value = Number(text);
    if (/^\d+$/.test(text) && value >= min && value <= max) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`Expected an integer ${range}.`);
  };
}

const MS_PER_UNIT: Readonly<Record<string, number>> = { s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3 };

export function parseDurationMs(text: string): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)([smhd])?$/.exec(text) ?? [];
  const value = Number(amount) * (MS_PER_UNIT[unit ?? "s"] ?? NaN);
  if (value > 0) return Math.ceil(value);
  throw new InvalidArgumentError("Expected a positive duration such as 90s, 30m or 2h.");
}

/** Returns `labels` plus the `KEY=VALUE` pair in `text`. */
export function parseLabel(
  text: string,
  labels: Record<string, string> = {},
): Record<string, string> {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key === undefined || value === undefined)
    throw new InvalidArgumentError("Expected KEY=VALUE.");
  return { ...labels, [key]: value };
}
