// A pool spends as long on imports as a command does on validation and staging. A standby worker
// starts those imports during submission, and receives its arguments once the batch exists.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { getCacheDirectory } from "../local/cache-directory.ts";
import { getWorkerEnv, getWorkerProgram, type WorkerInterpreter } from "./worker-program.ts";

/** A standby worker is stopped after this long, as when the config is rejected. */
const IDLE_TIMEOUT_MS = 30_000;

interface Standby {
  readonly key: string;
  readonly child: ChildProcessWithoutNullStreams;
  readonly timer: NodeJS.Timeout;
}

let standby: Standby | undefined;

function getKey({ executable, env }: WorkerInterpreter): string {
  return JSON.stringify([executable, env, process.cwd()]);
}

const getLastStandbyPath = () => join(getCacheDirectory(), "last-standby.json");

/** An idle worker must not keep this process alive. It exits when its stdin closes. */
function setReferenced(child: ChildProcessWithoutNullStreams, method: "ref" | "unref"): void {
  const pipes = [child.stdin, child.stdout, child.stderr] as Socket[];
  for (const handle of [child, ...pipes]) handle[method]();
}

export function stopStandby(): void {
  clearTimeout(standby?.timer);
  standby?.child.kill("SIGKILL");
  standby = undefined;
}

/** Starts the previous command's worker, before the config shows whether it is the right one. */
export function restartLastStandby(): void {
  if (process.env.ROOTLAST_PYTHON) return;
  try {
    const { executable, hasTable } = JSON.parse(readFileSync(getLastStandbyPath(), "utf8"));
    spawnStandby({ executable, env: getWorkerEnv() }, hasTable);
  } catch {
    // A missing or corrupt file affects only speed.
  }
}

export function startStandby(python: WorkerInterpreter, hasTable: boolean): void {
  if (standby?.key === getKey(python)) return;
  stopStandby();
  spawnStandby(python, hasTable);
  if (process.env.ROOTLAST_PYTHON) return;
  const text = JSON.stringify({ executable: python.executable, hasTable });
  writeFile(getLastStandbyPath(), text).catch(() => undefined);
}

function spawnStandby(python: WorkerInterpreter, hasTable: boolean): void {
  const key = getKey(python);
  const { command, args, env } = getWorkerProgram(
    python,
    "standby",
    ...(hasTable ? ["--table"] : []),
  );
  // A worker that cannot start is never taken, so the batch's own attempt reports the error.
  const child = spawn(command, args, { env }).on("error", () => {});
  child.stdin.on("error", () => {});
  setReferenced(child, "unref");
  standby = { key, child, timer: setTimeout(stopStandby, IDLE_TIMEOUT_MS).unref() };
}

/** Returns the standby worker of `python`, now running the command `args`, if there is one. */
export function takeStandby(
  python: WorkerInterpreter,
  args: readonly string[],
): ChildProcessWithoutNullStreams | undefined {
  if (standby?.key !== getKey(python)) return undefined;
  const { child, timer } = standby;
  clearTimeout(timer);
  standby = undefined;
  if (child.exitCode !== null || child.signalCode !== null) return undefined;
  setReferenced(child, "ref");
  child.stdin.write(`${JSON.stringify(args)}\n`);
  return child;
}
