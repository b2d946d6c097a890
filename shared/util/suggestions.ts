import { distance } from "fastest-levenshtein";

const MAX_LISTED_WORDS = 30;

function normalizeWord(word: string): string {
  return word
    .toLowerCase()
    .replace(/[^a-z\d]/g, "")
    .replace(/ies$/, "y");
}

function sortLetters(word: string): string {
  return word.split("").sort().join("");
}

/** Returns the candidate of which `word` is most likely a typo. */
export function findClosestMatch(word: string, candidates: readonly string[]): string | undefined {
  const actual = normalizeWord(word);
  const matches = candidates.map((candidate) => {
    const expected = normalizeWord(candidate);
    const editCount = distance(actual, expected);
    // A transposition is two edits but one typo.
    const isTransposition = editCount === 2 && sortLetters(actual) === sortLetters(expected);
    const typoCount = isTransposition ? 1 : editCount;
    return { candidate, typoCount, maxTypoCount: expected.length < 8 ? 1 : 2 };
  });
  return matches
    .filter(({ typoCount, maxTypoCount }) => typoCount <= maxTypoCount)
    .sort((a, b) => a.typoCount - b.typoCount)[0]?.candidate;
}

/** Returns the fix for a `word` that is not among `candidates`. */
export function formatSuggestion(word: string, candidates: readonly string[]): string {
  const match = findClosestMatch(word, candidates);
  if (match !== undefined) return `Did you mean \`${match}\`?`;
  return candidates.length === 0 ? "Remove it." : `Use one of: ${formatList(candidates)}.`;
}

export function formatList(words: readonly string[]): string {
  const omittedCount = words.length - MAX_LISTED_WORDS;
  const suffix = omittedCount > 0 ? [`and ${omittedCount} more`] : [];
  return [...words.slice(0, MAX_LISTED_WORDS), ...suffix].join(", ");
}
