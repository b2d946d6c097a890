import type { Problem } from "../shared/client/support.ts";
import { EXIT_CODES, type CommandResult } from "./context.ts";
import type { Terminal } from "./terminal.ts";

export interface ErrorReport {
  readonly kind: "refused" | "failed" | "timeout" | "interrupted";
  readonly message: string;
  readonly problems?: readonly Problem[];
  readonly exitCode: number;
}

/** Prints a result, and returns its exit code. */
export function reportResult(result: CommandResult, json: boolean, terminal: Terminal): number {
  terminal.print(json ? JSON.stringify(result.json, null, 2) : result.text);
  return result.exitCode ?? EXIT_CODES.success;
}

/** Writes the message to stderr and, if `json` is set, an error document to stdout. */
export function reportError(error: ErrorReport, json: boolean, terminal: Terminal): number {
  const { kind, message, problems = [], exitCode } = error;
  terminal.log(message);
  return reportResult(
    { json: { error: { kind, message, problems } }, text: "", exitCode },
    json,
    terminal,
  );
}
