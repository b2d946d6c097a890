import { RefusedError, TimeoutError } from "../shared/client/errors.ts";
import { Client } from "../shared/client/index.ts";
import { SHADOWED_RUN_MESSAGE } from "../shared/client/runs.ts";
import { Session } from "../shared/client/session.ts";
import { WorkerFailure } from "../shared/client/support.ts";
import { getErrorMessage, PermanentError } from "../shared/client/support.ts";
import { type CommandResult, type Context, EXIT_CODES } from "./context.ts";
import { applyInvocation, formatProblems } from "./invocation.ts";
import { type ErrorReport, reportError, reportResult } from "./report.ts";
import { Terminal } from "./terminal.ts";
import { describeError } from "./views/status.ts";

export interface CommonOptions {
  readonly json?: boolean;
  readonly deployment?: string;
}

/** Runs one command, prints its result or error, and stops its workers. Returns the exit code. */
export async function invokeCommand(
  executeCommand: (context: Context) => Promise<CommandResult>,
  { json = false, deployment }: CommonOptions,
): Promise<number> {
  const terminal = new Terminal();
  const loggedLines = new Set<string>();
  const session = new Session({
    deployment,
    log(severity, message, details) {
      const line = [message, details?.error].filter(Boolean).join(": ");
      if (loggedLines.has(line) || (severity === "INFO" && message !== SHADOWED_RUN_MESSAGE))
        return;
      loggedLines.add(line);
      terminal.log(`${severity === "INFO" ? "Note" : "Warning"}: ${line}`);
    },
  });

  const abortController = new AbortController();
  const interrupted = new Promise<never>((_, reject) => {
    const handleSignal = (): void => {
      abortController.abort();
      reject(new Error("Interrupted."));
    };
    // `once` restores the default handler, so a second signal terminates a hung process.
    process.once("SIGINT", handleSignal).once("SIGTERM", handleSignal);
  });

  let interruptHint = "";
  const context: Context = {
    client: new Client(session),
    session,
    signal: abortController.signal,
    setInterruptHint: (text) => (interruptHint = text),
    deploymentFlag: deployment === undefined ? [] : [`--deployment=${deployment}`],
    reportEarly(result) {
      reportResult(result, json, terminal);
      json = false;
    },
    log: (text) => terminal.log(text),
    renderLive: terminal.interactive ? (text) => terminal.renderLive(text) : undefined,
  };
  try {
    return reportResult(await Promise.race([executeCommand(context), interrupted]), json, terminal);
  } catch (error) {
    if (!abortController.signal.aborted) return reportError(toErrorReport(error), json, terminal);
    const message = `Interrupted. ${applyInvocation(interruptHint)}`.trim();
    return reportError(
      { kind: "interrupted", message, exitCode: EXIT_CODES.interrupted },
      json,
      terminal,
    );
  } finally {
    await session.close();
  }
}

function toErrorReport(error: unknown): ErrorReport {
  const message = getErrorMessage(error);
  if (error instanceof RefusedError) {
    return {
      kind: "refused",
      message: formatProblems(error.problems),
      problems: error.problems,
      exitCode: EXIT_CODES.rejected,
    };
  }
  if (error instanceof TimeoutError)
    return { kind: "timeout", message, exitCode: EXIT_CODES.timedOut };
  const workerError = WorkerFailure.safeParse(error).data?.error;
  if (workerError) {
    const workerOutput = workerError.kind === "crash" ? `\n${workerError.output}`.trimEnd() : "";
    return {
      kind: "failed",
      message: describeError(workerError) + workerOutput,
      exitCode: EXIT_CODES.failed,
    };
  }
  if (error instanceof PermanentError) {
    return {
      kind: "failed",
      message: `${message}\n  Fix: ${applyInvocation(error.remedy)}`,
      exitCode: EXIT_CODES.failed,
    };
  }
  const stackTrace = process.env.ROOTLAST_DEBUG && error instanceof Error ? error.stack : undefined;
  return { kind: "failed", message: stackTrace ?? message, exitCode: EXIT_CODES.failed };
}
