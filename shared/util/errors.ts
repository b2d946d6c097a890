export type ErrorCode = "permanent" | "not_found" | "too_large" | "unknown_extension";

/**
 * An error that no retry can fix, such as a denied permission, a missing bucket or a full disk.
 * Services turn it into a rejection or a failed run. They retry every other error.
 */
export class PermanentError extends Error {
  readonly code: ErrorCode;
  readonly remedy: string;

  constructor(message: string, remedy: string, options?: ErrorOptions & { code?: ErrorCode }) {
    super(message, options);
    this.code = options?.code ?? "permanent";
    this.remedy = remedy;
  }
}

export class TooLargeError extends PermanentError {
  constructor(uri: string, maxBytes: number) {
    const message = `${uri} is larger than the limit of ${maxBytes} bytes`;
    super(message, "Reduce its size.", { code: "too_large" });
  }
}

/** Why a value is invalid, and how to correct it. */
export interface InputError {
  readonly cause: string;
  readonly fix: string;
}

/** Returns a `PermanentError` as a value, and rethrows any other error. */
export async function catchPermanentError<T>(call: Promise<T>): Promise<T | PermanentError> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof PermanentError) return error;
    throw error;
  }
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
