const MAX_LABELS = 32;
const MAX_LENGTH = 63;

/**
 * Returns `systemLabels` and as many `userLabels` as fit in `MAX_LABELS`, normalized to Dataproc's
 * label syntax. The run document keeps the original values.
 */
export function sanitizeLabels(
  systemLabels: Readonly<Record<string, string>>,
  userLabels: Readonly<Record<string, string>>,
): Record<string, string> {
  const labels = new Map(
    Object.entries(systemLabels).map(([key, value]) => [key, normalizeText(value)]),
  );
  // Sorted, because a repeated create must send the same request whatever order a store returns.
  for (const [key, value] of Object.entries(userLabels).toSorted(([a], [b]) => (a < b ? -1 : 1))) {
    if (labels.size === MAX_LABELS) break;
    const name = normalizeKey(key);
    let uniqueKey = name;
    for (let n = 1; labels.has(uniqueKey); n++) uniqueKey = `${name.slice(0, MAX_LENGTH - 3)}-${n}`;
    labels.set(uniqueKey, normalizeText(value));
  }
  return Object.fromEntries(labels);
}

function normalizeKey(key: string): string {
  const text = normalizeText(key);
  const isAllowed = /^[a-z]/.test(text) && !/^(goog|rootlast)-/.test(text);
  return isAllowed ? text : normalizeText(`x-${text}`);
}

function normalizeText(text: string): string {
  return text
    .normalize("NFKD")
    .replaceAll(/\p{M}/gu, "")
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-")
    .replace(/^-/, "")
    .slice(0, MAX_LENGTH)
    .replace(/-$/, "");
}
