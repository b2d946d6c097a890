import type { Client } from "../shared/client/index.ts";
import type { Session } from "../shared/client/session.ts";

/** `interrupted` is the shell's code for SIGINT. An interrupted run is not cancelled. */
export const EXIT_CODES = {
  success: 0,
  failed: 1,
  rejected: 2,
  cancelled: 3,
  timedOut: 4,
  interrupted: 130,
} as const;

/** A command's result. Either `json` or `text` is written to stdout, depending on `--json`. */
export interface CommandResult {
  readonly json: unknown;
  readonly text: string;
  readonly exitCode?: number;
}

export interface Context {
  readonly client: Client;
  readonly session: Session;
  /** Aborted on SIGINT or SIGTERM. */
  readonly signal: AbortSignal;
  /** Sets the hint that is printed if the command is interrupted after this call. */
  readonly setInterruptHint: (hint: string) => void;
  /** The `--deployment=FILE` argument, if any, to include in suggested commands. */
  readonly deploymentFlag: readonly string[];
  /** For commands that run until interrupted: prints the result now. No later JSON is printed. */
  readonly reportEarly: (result: CommandResult) => void;
  /** Appends `text` to stderr. */
  readonly log: (text: string) => void;
  /** Overwrites the previous call's output on stderr. Undefined unless stderr is a TTY. */
  readonly renderLive: ((text: string) => void) | undefined;
}
