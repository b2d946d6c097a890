import type { Diagnostics } from "../../extension/config.ts";
import { MAX_PROBLEMS } from "../../schema/limits.ts";
import type { Problem } from "../../schema/problem.ts";
import type { InputError } from "../../util/errors.ts";
import { formatPath, type KeyPath, type Path, toPath } from "../../util/tree.ts";
import { containsSecret, redactTokens } from "./credentials.ts";

export type SourceLocation = Pick<Problem, "file" | "line">;

const MAX_MESSAGE_LENGTH = 1000;

/** Messages quote user input, and are stored in documents and printed to terminals. */
function sanitizeMessage(message: string): string {
  const redacted = redactTokens(message.slice(0, 2 * MAX_MESSAGE_LENGTH));
  const truncated =
    redacted.length > MAX_MESSAGE_LENGTH ? `${redacted.slice(0, MAX_MESSAGE_LENGTH)}…` : redacted;
  return truncated.replace(
    /(?!\n)[\p{Cc}\p{Cf}\p{Cs}\u00a0]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}

/** YAML parses `password=…` as a key if no colon and space follow it. */
function redactKey(key: string | number): string | number {
  return typeof key === "string" && containsSecret(key) ? "…" : key;
}

export class DiagnosticCollector implements Diagnostics {
  readonly #problems = new Map<string, Problem>();
  readonly #warnings = new Set<string>();
  readonly #skippedChecks = new Set<string>();
  readonly #invalidPaths = new Set<string>();
  readonly #getLocation: (path: Path) => SourceLocation;

  constructor(getLocation: (path: Path) => SourceLocation) {
    this.#getLocation = getLocation;
  }

  reject(at: KeyPath, cause: string, fix: string, details: Partial<Problem> = {}): undefined {
    this.markInvalid(at);
    if (this.#problems.size >= MAX_PROBLEMS) return;
    const { file, line, missing_file, code } = { ...this.#getLocation(toPath(at)), ...details };
    const path = sanitizeMessage(formatPath(toPath(at).map(redactKey)));
    const key = `${path}\n${cause}`;
    if (this.#problems.has(key)) return;
    this.#problems.set(key, {
      path,
      cause: sanitizeMessage(cause),
      fix: sanitizeMessage(fix),
      // Firestore rejects undefined fields.
      ...(file !== undefined && { file }),
      ...(line !== undefined && { line }),
      ...(missing_file && { missing_file }),
      ...(code && { code }),
    });
  }

  markInvalid(at: KeyPath): void {
    this.#invalidPaths.add(formatPath(toPath(at)));
  }

  hasError(at: KeyPath): boolean {
    const path = toPath(at);
    return path.some((_, depth) => this.#invalidPaths.has(formatPath(path.slice(0, depth + 1))));
  }

  unwrap(at: KeyPath, result: string | InputError): string | undefined {
    return typeof result === "string" ? result : this.reject(at, result.cause, result.fix);
  }

  requireValue<T>(at: KeyPath, value: T | undefined, fix: string): T | undefined {
    if (value === undefined && !this.hasError(at)) this.reject(at, "is missing", fix);
    return value;
  }

  warn(message: string): void {
    this.#warnings.add(sanitizeMessage(message));
  }

  skipCheck(message: string): void {
    this.#skippedChecks.add(sanitizeMessage(message));
  }

  get problems(): Problem[] {
    const getLine = ({ line }: Problem): number => line ?? Number.MAX_SAFE_INTEGER;
    return [...this.#problems.values()].sort((a, b) => getLine(a) - getLine(b));
  }

  get warnings(): string[] {
    return [...this.#warnings].slice(0, MAX_PROBLEMS);
  }

  get skippedChecks(): string[] {
    return [...this.#skippedChecks].slice(0, MAX_PROBLEMS);
  }
}
