import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

const MAX_STDERR_BYTES = 64 * 1024;

export interface Subprocess {
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

interface StreamOptions {
  /** Written to stdin. With `interactive`, stdin is inherited instead. */
  readonly input?: string | undefined;
  readonly interactive?: boolean | undefined;
  readonly inheritStderr?: boolean;
  /** A lock descriptor that the child inherits, and holds until it exits even if this process is killed. */
  readonly lock?: number;
}

export interface ExitStatus {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

/** Rejects when the program could not be started. */
export async function waitForExit(child: ChildProcess): Promise<ExitStatus> {
  const killChild = () => child.kill();
  process.once("exit", killChild);
  await once(child, "exit").finally(() => process.off("exit", killChild));
  return { code: child.exitCode, signal: child.signalCode };
}

export function describeExit({ code, signal }: ExitStatus): string {
  return signal === null ? `exited with code ${code}` : `was killed by ${signal}`;
}

async function readTail(stream: Readable): Promise<string> {
  let tail = Buffer.alloc(0);
  for await (const chunk of stream) tail = Buffer.concat([tail, chunk]).subarray(-MAX_STDERR_BYTES);
  return tail.toString();
}

/** Returns all of stdout, and the last `MAX_STDERR_BYTES` of stderr. */
export async function runSubprocess(
  { command, args, env, cwd }: Subprocess,
  { input, interactive, inheritStderr, lock }: StreamOptions = {},
): Promise<ExitStatus & { stdout: string; stderr: string }> {
  const child = spawn(command, args, {
    env,
    cwd,
    stdio: [interactive ? "inherit" : "pipe", "pipe", inheritStderr ? "inherit" : "pipe", lock],
  });
  // Ignore EPIPE: the exit status reports a child that exits before reading its input.
  child.stdin?.on("error", () => {}).end(input);
  const [exitStatus, stdout, stderr] = await Promise.all([
    waitForExit(child),
    child.stdout ? text(child.stdout) : "",
    child.stderr ? readTail(child.stderr) : "",
  ]);
  return { ...exitStatus, stdout, stderr };
}
