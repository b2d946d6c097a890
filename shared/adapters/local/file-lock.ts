// The kernel releases a flock when its owner exits, so no lock can become stale, whether after
// `kill -9`, the reuse of a process ID or a reboot. Closing the descriptor releases it.
import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type Koffi from "koffi";
import { PermanentError } from "../../util/errors.ts";

const MODES = { shared: 1, exclusive: 2 };
const LOCK_NB = 4;
const POLL_INTERVAL_MS = 20;

let callFlock: ((descriptor: number, operation: number) => number) | undefined;

function loadFlock() {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi");
  const flock = koffi.load(null).func("int flock(int, int)");
  return (descriptor: number, operation: number) =>
    flock(descriptor, operation) === 0 ? 0 : koffi.errno();
}

/** Returns the locked descriptor, or undefined if a conflicting lock is held. */
export function tryLock(path: string, flags: "a" | "r", mode: keyof typeof MODES) {
  callFlock ??= loadFlock();
  const descriptor = openSync(path, flags);
  const errno = callFlock(descriptor, MODES[mode] | LOCK_NB);
  if (errno === 0) return descriptor;
  closeSync(descriptor);
  if (errno === constants.errno.EWOULDBLOCK) return undefined;
  throw new PermanentError(
    `Cannot lock ${path} (errno ${errno})`,
    "Choose a path on a file system that has locks.",
  );
}

/** The flag `a` creates a missing file; `r` also works on a directory. */
export async function withLock<T>(
  path: string,
  flags: "a" | "r",
  action: (descriptor: number) => T | Promise<T>,
): Promise<T> {
  let descriptor;
  while ((descriptor = tryLock(path, flags, "exclusive")) === undefined)
    await sleep(POLL_INTERVAL_MS);
  try {
    const result = action(descriptor);
    // A synchronous action releases the lock in the same tick, so this process never polls for it.
    return result instanceof Promise ? await result : result;
  } finally {
    closeSync(descriptor);
  }
}
