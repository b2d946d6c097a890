import type { ErrorCode } from "yaml";
import { formatBytes, MAX_CONFIG_BYTES, MAX_DEPTH } from "../../schema/limits.ts";
import type { InputError } from "../../util/errors.ts";

export const TOO_DEEP = {
  cause: `is nested more than ${MAX_DEPTH} levels deep`,
  fix: "Flatten the settings.",
};

export const TOO_LARGE = {
  cause: `is larger than the limit of ${formatBytes(MAX_CONFIG_BYTES)}, counting overrides and expanded aliases`,
  fix: "Move large tables into the generator's code or a package.",
};

const ALIGN_OR_QUOTE_FIX =
  "Align the key with its siblings, and quote any value that contains `: ` or ` #`.";

// The library's own messages can quote the text, and so a credential in it.
const SYNTAX_ERRORS: Partial<Record<ErrorCode, InputError>> = {
  TAB_AS_INDENT: { cause: "a tab is used to indent", fix: "Indent with spaces." },
  BAD_INDENT: {
    cause: "the indentation is wrong, or a bracket above is not closed",
    fix: "Align the key with its siblings, and close each bracket.",
  },
  BLOCK_AS_IMPLICIT_KEY: {
    cause: "found a key where a value is expected",
    fix: ALIGN_OR_QUOTE_FIX,
  },
  MULTILINE_IMPLICIT_KEY: {
    cause: "a key spans more than one line",
    fix: "Put a colon and a space after each key, and align it with its siblings.",
  },
  MISSING_CHAR: {
    cause: "a colon, comma, dash, quote or bracket is missing",
    fix: "Put a colon and a space after each key, and close each quote and bracket.",
  },
  BAD_DQ_ESCAPE: {
    cause: "a backslash in double quotes starts no known escape",
    fix: "Use single quotes, or double the backslash.",
  },
  BAD_SCALAR_START: { cause: "a value starts with a reserved character", fix: "Quote the value." },
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

const GENERIC_ERROR = { cause: "this is not valid YAML or JSON", fix: ALIGN_OR_QUOTE_FIX };

const UNQUOTED_DATE = {
  cause: "YAML reads the braces of `{date}` as a block here",
  fix: 'Put the whole value in quotes, like "{date}-daily".',
};

export function describeSyntaxError(code: ErrorCode, line: string): InputError {
  if (line.includes("{date}") && !/["'\t]/.test(line)) return UNQUOTED_DATE;
  return SYNTAX_ERRORS[code] ?? GENERIC_ERROR;
}

/** Artifacts of pasting from a web page or a chat, which YAML may parse as valid text. */
const PASTE_ERRORS: readonly (InputError & { readonly pattern: RegExp })[] = [
  {
    pattern: /^[ -]*(?:[\w.][\w.-]{0,200}:)?\u00a0/,
    cause: "found a no-break space where an ASCII space is expected",
    fix: "Type the line's spaces again.",
  },
  {
    pattern: /^ *(?:- |[\w.][\w.-]{0,200}: )[“‘][^“‘”’]*[”’]$/,
    cause: "a value is in curly quotes, which would become part of it",
    fix: 'Use plain quotes: ".',
  },
  {
    pattern: /^```/,
    cause: "this is a Markdown code fence",
    fix: "Remove the lines of backticks.",
  },
  {
    pattern: /^\s*\/\/ /,
    cause: "`//` starts no comment in YAML or JSON",
    fix: "Use `#`, or remove it.",
  },
];

export function findPasteError(text: string): (InputError & { line: number }) | undefined {
  // Skip block scalars (`|` or `>`), which contain arbitrary text such as a prompt.
  let blockIndent = Infinity;
  for (const [index, line] of text.split("\n").entries()) {
    const indent = line.search(/[^ ]/);
    if (indent < 0 || indent > blockIndent) continue;
    blockIndent = /[:-] [|>][-+\d]{0,2}$/.test(line.trimEnd()) ? indent : Infinity;
    const found = PASTE_ERRORS.find(({ pattern }) => pattern.test(line));
    if (found !== undefined) return { cause: found.cause, fix: found.fix, line: index + 1 };
  }
  return undefined;
}
