import pRetry from "p-retry";
import { PermanentError } from "../../util/errors.ts";

/** gRPC status codes, declared here so that using one does not import gRPC. */
export const Grpc = {
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
} as const;

export const SIGN_IN_REMEDY = "Sign in with `gcloud auth application-default login`.";

export function hasCode(error: unknown, ...codes: readonly number[]): boolean {
  return error instanceof Error && "code" in error && codes.some((code) => code === error.code);
}

/** Recognizes missing or expired credentials, for which the auth library sets no error code. */
export function toCredentialsError(error: Error): PermanentError | undefined {
  if (!/Could not load the default credentials|invalid_grant|invalid_rapt/.test(error.message)) {
    return undefined;
  }
  const message = "There are no valid Google Cloud credentials";
  return new PermanentError(message, SIGN_IN_REMEDY, { cause: error });
}

/** Maps the authentication and permission errors of a gRPC service. The caller needs `role`. */
export function toAccessError(
  error: Error,
  resource: string,
  role: string,
): PermanentError | undefined {
  const message = `Cannot use ${resource}: ${error.message}`;
  if (hasCode(error, Grpc.UNAUTHENTICATED)) {
    return new PermanentError(message, SIGN_IN_REMEDY, { cause: error });
  }
  if (hasCode(error, Grpc.PERMISSION_DENIED)) {
    const remedy = `Check that its API is enabled and that the caller has ${role}.`;
    return new PermanentError(message, remedy, { cause: error });
  }
  return toCredentialsError(error);
}

export interface RetryPolicy {
  /** Maps a non-retryable error to the error to throw, and any other to undefined. */
  readonly convertError: (error: Error) => PermanentError | undefined;
  /** Whether the call is safe to retry after an error that is not permanent. Default: true. */
  readonly isRetryable?: (error: Error) => boolean;
}

/**
 * Makes up to five attempts, with three to six seconds of backoff in total. That covers a transient
 * error, or the limit of one write per second to an object. Pub/Sub's redelivery handles a longer
 * outage without occupying a function instance.
 */
export function withRetries<T>(
  call: () => Promise<T>,
  { convertError, isRetryable }: RetryPolicy,
): Promise<T> {
  const attemptCall = () =>
    call().catch((error: unknown) => {
      throw (
        (error instanceof Error && !(error instanceof PermanentError) && convertError(error)) ||
        error
      );
    });
  return pRetry(attemptCall, {
    retries: 4,
    minTimeout: 200,
    randomize: true,
    shouldRetry: ({ error }) =>
      !(error instanceof PermanentError) && (isRetryable?.(error) ?? true),
  });
}
