import { getScalarText, listChildren, type Path, type Tree } from "../../util/tree.ts";

function joinPatterns(flags: string, ...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"), flags);
}

/** Patterns that are a credential at any position, including in comments. */
const TOKEN = joinPatterns(
  "g",
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----/,
  /\bAIza[\w-]{35}/,
  /\bya29\.[\w-]{20,}/,
  /\bA[KS]IA[A-Z\d]{16}\b/,
  /\b(?:gh[pousr]_|github_pat_|glpat-|glc_|xox[abprs]-|sk-(?:ant|proj)-)[\w-]{20,}/,
  /\b(?:hf_|sk-)[A-Za-z\d]{32,}/,
  /(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+/,
  // The password in a URL, unless it is a placeholder.
  /(?<=:\/\/[^\s/:@]{0,64}:|:thin:\w{1,64}\/)(?![<{*]|password@)[^\s/@$]{1,256}(?=@)/,
);

/** Matches only suffixes: `password.file` and `max_tokens` are not secrets. */
const SECRET_NAME = joinPatterns(
  "i",
  /(?:passw(?:or)?d|passphrase|pwd|[._]pass|secret|token|credentials?|authorization)$/,
  /(?:api|access|secret|private|account|license)[._-]?key$/,
  /account\.key\.(?!provider)/,
  // The signature of a signed URL.
  /^(?:sig|x-(?:goog|amz)-signature)$/,
);
/** A tokenizer's special token, a token count, or a boolean flag. */
const NON_SECRET_NAME = joinPatterns(
  "i",
  /(?:^|[._-])(?:[be]os|pad|unk|sep|cls|mask|page|start|end|stop|split|max|min|num)[._-]?token$/,
  /^--(?:no|use|ask|require)-/,
);
/** A boolean, a placeholder, or a reference to an external secret. */
const NON_SECRET_VALUE = joinPatterns(
  "i",
  /^(?:|true|false|yes|no|on|off|none|null|\$[A-Z_]+|<[\w/|-]+>)$/,
  /^(?:projects\/|\$\{|\{\{|(?:gs|file|sm):\/\/|\.{0,2}\/[\w.-]+\/|\/tmp$)/,
  /^[\w/.-]+\.(?:json|pem|txt)$/,
);
const ASSIGNMENT =
  /(?<![\w.-])([\w.-]{1,200})["']?(?:\s{0,8}[=:]\s{0,8}|(?<=--[\w.-]+) (?!-))["']?(?=([^\s"',;&]{0,200}))/g;
const HTTP_SCHEME =
  /\b(?:Bearer(?: |%20)(?=[\w.~+/-]{0,200}[\d=])[\w.~+/=-]{12}|Basic(?: |%20)(?=[\w+/]{0,200}[\d=])[\w+/=]{12})/;
/** An exporter's header names are arbitrary, so any long opaque value is treated as a key. */
const KEY_IN_HEADERS = /=[\w+/-]{20}/;

function isSecret(fullName: string, value: string): boolean {
  const name = fullName.slice(-200);
  if (/headers$/i.test(name) && KEY_IN_HEADERS.test(value)) return true;
  return SECRET_NAME.test(name) && !NON_SECRET_NAME.test(name) && !NON_SECRET_VALUE.test(value);
}

/** Searches `text` for tokens, and for assignments such as `-Ddb.password=…` or `Authorization=Basic …`. */
export function containsSecret(text: string): boolean {
  return (
    hasToken(text) ||
    HTTP_SCHEME.test(text) ||
    [...text.matchAll(ASSIGNMENT)].some(([, name = "", value = ""]) => isSecret(name, value))
  );
}

function hasToken(text: string): boolean {
  return text.search(TOKEN) >= 0;
}

/** The 1-based numbers of the lines that match `TOKEN`. */
export function findLinesWithTokens(text: string): number[] {
  return text.split("\n").flatMap((line, index) => (hasToken(line) ? [index + 1] : []));
}

export function redactTokens(text: string): string {
  return text.replace(TOKEN, "…");
}

/** The keys whose entries are copied verbatim into the batch request. */
const BATCH_REQUEST_KEYS = ["properties", "args"];

/** The paths of the credentials that any viewer of the batch could read. */
export function findCredentialPaths(tree: Tree, path: Path = []): Path[] {
  // A plugin's settings are written only to the plan.
  if (path.at(-1) === "settings") return [];
  const isInBatchRequest = path.some((key) => BATCH_REQUEST_KEYS.includes(String(key)));
  return listChildren(tree).flatMap(([key, child], index, entries) => {
    const at = [...path, key];
    // `name=value` was written where `name: value` belongs.
    if ((isInBatchRequest || path.at(-1) === "secret_properties") && containsSecret(String(key)))
      return [at];
    const text = getScalarText(child);
    if (text === undefined) return findCredentialPaths(child, at);
    const flag = typeof key === "number" ? (getScalarText(entries[index - 1]?.[1]) ?? "") : "";
    const name = /^-[\w.-]+$/.test(flag) && !text.startsWith("--") ? flag : String(key);
    return (isInBatchRequest || BATCH_REQUEST_KEYS.includes(name)) &&
      (isSecret(name, text) || containsSecret(text))
      ? [at]
      : [];
  });
}
