/** How long after its first request a batch can still appear. */
export const CREATE_WINDOW_MS = 90_000;

export const MIN_EXECUTORS = 2;
