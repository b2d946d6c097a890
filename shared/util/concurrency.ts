/** Each failed conditional write means that another writer succeeded, so this many indicates a bug. */
export const MAX_COMMIT_ATTEMPTS = 25;

/** Repeats a read-modify-write `attempt` for as long as it returns `"conflict"`. */
export async function retryOnConflict<T>(
  resource: string,
  attempt: () => Promise<T | "conflict">,
): Promise<T> {
  for (let attemptCount = 0; attemptCount < MAX_COMMIT_ATTEMPTS; attemptCount++) {
    const result = await attempt();
    if (result !== "conflict") return result;
  }
  throw new Error(
    `Conditional write of ${resource} failed after ${MAX_COMMIT_ATTEMPTS} attempts because of concurrent updates.`,
  );
}

/** Calls `create` on first use and caches its result. A rejection is not cached. */
export function memoizeAsync<T>(create: () => Promise<T>): () => Promise<T> {
  let cached: Promise<T> | undefined;
  return () =>
    (cached ??= create().catch((error: unknown) => {
      cached = undefined;
      throw error;
    }));
}
