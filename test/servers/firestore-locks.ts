import { status } from "@grpc/grpc-js";
import { createGrpcError } from "./grpc.ts";

/** Breaks a deadlock, or a wait for a transaction whose client has exited. */
const LOCK_TIMEOUT_MS = 20_000;

/**
 * Exclusive FIFO locks. A transaction holds the lock of each document that it read until it ends.
 * Firestore has shared read locks and aborts all but one writer, so contention costs less here.
 */
export function createDocumentLocks() {
  const locks = new Map<string, { owner: object; waiters: Map<object, () => void> }>();
  const pathsByOwner = new Map<object, Set<string>>();

  async function acquireLock(owner: object, path: string): Promise<void> {
    const lock = locks.get(path);
    if (lock === undefined) locks.set(path, { owner, waiters: new Map() });
    else if (lock.owner !== owner) {
      await new Promise<void>((resolve, reject) => {
        const timer = setTimeout(() => {
          lock.waiters.delete(owner);
          reject(createGrpcError(status.ABORTED, "Too much contention on these documents."));
        }, LOCK_TIMEOUT_MS).unref();
        lock.waiters.set(owner, () => {
          clearTimeout(timer);
          resolve();
        });
      });
    }
    pathsByOwner.set(owner, (pathsByOwner.get(owner) ?? new Set<string>()).add(path));
  }

  function release(owner: object): void {
    for (const path of pathsByOwner.get(owner) ?? []) {
      const lock = locks.get(path)!;
      const [next] = lock.waiters;
      if (next === undefined) {
        locks.delete(path);
        continue;
      }
      lock.owner = next[0];
      lock.waiters.delete(next[0]);
      next[1]();
    }
    pathsByOwner.delete(owner);
  }

  /** On a timeout, releases every lock of `owner`. */
  async function acquire(owner: object, paths: readonly string[]): Promise<void> {
    try {
      for (const path of paths.toSorted()) await acquireLock(owner, path);
    } catch (error) {
      release(owner);
      throw error;
    }
  }

  return { acquire, release };
}
