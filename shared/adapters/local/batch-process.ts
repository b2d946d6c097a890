import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { type ExitStatus, type Subprocess, waitForExit } from "./subprocess.ts";
import type { BatchFailure } from "../../schema/batch.ts";
import { OutputLog } from "./output-log.ts";

const CANCEL_POLL_INTERVAL_MS = 100;
const TERMINATION_GRACE_MS = 3000;
const DRAIN_TIMEOUT_MS = 1000;
const TAIL_BYTES = 256 * 1024;

export const INTERRUPTED: BatchFailure = {
  kind: "interrupted",
  message: "The command that ran this batch was stopped.",
  remedy: "Run the same command again. Finished work is kept.",
};

/**
 * Must exit when its stdin closes, which the kernel does however this process exits. It prints the
 * path of each new receipt on stdout, and its log on stderr.
 */
export interface BatchProgram extends Subprocess {
  /** Returns a process that was started in advance, to use instead of a new one. */
  takeProcess?(): ChildProcessWithoutNullStreams | undefined;
  /** Receives a non-zero `exitStatus`, and the end of the log. */
  classifyExit(exitStatus: ExitStatus, output: string): BatchFailure;
}

interface BatchProcessOptions {
  readonly outputFile: string;
  /** The program is stopped once this file exists, or `closing` is aborted. */
  readonly cancelFile: string;
  readonly closing: AbortSignal;
  readonly onLine: (line: string) => void;
}

/** Runs a batch's program until it exits. Returns its failure, or null on success. */
export async function runBatchProgram(
  program: BatchProgram,
  { outputFile, cancelFile, closing, onLine }: BatchProcessOptions,
): Promise<BatchFailure | null> {
  const output = new OutputLog(outputFile);
  const child =
    program.takeProcess?.() ??
    spawn(program.command, program.args, { env: program.env, cwd: program.cwd });
  child.stderr.on("data", (chunk: Buffer) => output.append(chunk));
  let killTimer: NodeJS.Timeout | undefined;
  const stopChild = () => {
    child.stdin.destroy();
    killTimer ??= setTimeout(() => child.kill("SIGKILL"), TERMINATION_GRACE_MS);
  };
  const cancelPollTimer = setInterval(
    () => existsSync(cancelFile) && stopChild(),
    CANCEL_POLL_INTERVAL_MS,
  );
  closing.addEventListener("abort", stopChild);
  if (closing.aborted) stopChild();
  createInterface(child.stdout).on("line", onLine);
  try {
    const exitStatus = await waitForExit(child);
    const wasStopped = killTimer !== undefined;
    await drainStream(child.stderr);
    if (wasStopped) return INTERRUPTED;
    return exitStatus.code === 0
      ? null
      : program.classifyExit(exitStatus, output.getTail(TAIL_BYTES));
  } finally {
    clearInterval(cancelPollTimer);
    clearTimeout(killTimer);
    closing.removeEventListener("abort", stopChild);
    child.stderr.destroy();
  }
}

/** Waits for the end of `stream`, with a timeout: an orphaned descendant can keep it open. */
async function drainStream(stream: Readable): Promise<void> {
  if (stream.closed) return;
  await once(stream, "close", { signal: AbortSignal.timeout(DRAIN_TIMEOUT_MS) }).catch(() => {});
}
