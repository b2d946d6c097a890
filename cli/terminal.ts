import { clearScreenDown, moveCursor } from "node:readline";

/** Control characters other than tab and newline, and bidirectional formatting characters. */
const UNPRINTABLE = /[^\P{Cc}\t\n]|\p{Bidi_Control}/gu;

/** Uses JSON's `\uXXXX` syntax, so escaped JSON text parses to the same value. */
export function escapeControlCharacters(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** All CLI output passes through this class, so run data cannot inject escape sequences. */
export class Terminal {
  readonly interactive = process.stderr.isTTY && process.env.TERM !== "dumb";
  #liveLineCount = 0;

  print(text: string): void {
    this.#write(process.stdout, text);
  }

  log(text: string): void {
    this.#write(process.stderr, text);
  }

  /** Renders `text` on stderr until the next write overwrites it. */
  renderLive(text: string): void {
    // A TTY of unknown size reports 0 columns and 0 rows.
    const [columns, rows] = [process.stderr.columns || 80, process.stderr.rows || 24];
    const lines = escapeControlCharacters(text)
      .split("\n")
      .slice(0, rows - 1)
      .map((line) => line.slice(0, columns - 1));
    this.clear();
    // Disable auto-wrap, so that a line with double-width characters still occupies one row.
    process.stderr.write(`\x1b[?7l${lines.join("\n")}\n\x1b[?7h`);
    this.#liveLineCount = lines.length;
  }

  clear(): void {
    if (this.#liveLineCount === 0) return;
    process.stderr.write("\r");
    moveCursor(process.stderr, 0, -this.#liveLineCount);
    clearScreenDown(process.stderr);
    this.#liveLineCount = 0;
  }

  #write(stream: NodeJS.WriteStream, text: string): void {
    this.clear();
    if (text !== "") stream.write(`${escapeControlCharacters(text.replaceAll("\r\n", "\n"))}\n`);
  }
}
