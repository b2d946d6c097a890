/** Quotes `word` for a POSIX shell if it contains a special character. */
export function quoteShellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Formats a CLI command for a shell, for example `formatCommand("resume", runId, "--new-code")`. */
export function formatCommand(name: string, runId: string, ...args: string[]): string {
  const flags = args.filter((word) => word.startsWith("--"));
  const operands = args.filter((word) => !word.startsWith("--"));
  const words = runId.startsWith("-") ? [...flags, "--", runId, ...operands] : [runId, ...args];
  return ["rootlast", name, ...words.map(quoteShellWord)].join(" ");
}
