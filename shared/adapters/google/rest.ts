import type { z } from "zod";
import { PermanentError } from "../../util/errors.ts";
import { SIGN_IN_REMEDY, toCredentialsError, withRetries } from "./calls.ts";
import { getAuthClient } from "./credentials.ts";
import { getEmulatorUrl } from "./emulator.ts";

const TIMEOUT_MS = 20_000;

export interface RestRequest {
  /** As in `<service>.googleapis.com`. */
  readonly service: string;
  readonly path: string;
  /** With a body the method is POST, otherwise GET. */
  readonly body?: object;
  /** The IAM role that the caller needs, named in the remedy for status 403. */
  readonly role: string;
  /** False disables retries. Default: true. */
  readonly idempotent?: boolean;
}

/** Undefined if no emulator is configured. With emulators, no request may go to Google Cloud. */
function getEmulatorOrigin(service: string): string | undefined {
  const host = process.env.GOOGLE_APIS_EMULATOR_HOST;
  if (host) return `http://${host}/${service}`;
  const storage = getEmulatorUrl("STORAGE_EMULATOR_HOST");
  if (storage === undefined || service === "storage") return storage?.origin;
  throw new PermanentError(
    `STORAGE_EMULATOR_HOST is set, but ${service}.googleapis.com has no emulator`,
    "To use Google Cloud, unset the *_EMULATOR_HOST variables.",
  );
}

function getHttpStatus(error: unknown): unknown {
  return error instanceof Error && "status" in error ? error.status : undefined;
}

function toPermanentError(
  error: Error,
  { service, role }: RestRequest,
): PermanentError | undefined {
  const remedy = new Map<unknown, string>([
    [400, "Check the names in the command and in the deployment's JSON."],
    [401, SIGN_IN_REMEDY],
    [403, `Check that the API is enabled and that the caller has ${role}.`],
  ]).get(getHttpStatus(error));
  const message = `${service}.googleapis.com rejected the request: ${error.message}`;
  return (
    toCredentialsError(error) ??
    (remedy === undefined ? undefined : new PermanentError(message, remedy, { cause: error }))
  );
}

/** For APIs that are called too rarely to justify a client library. Undefined for status 404. */
export function callRestApi<T>(
  request: RestRequest,
  responseSchema: z.ZodType<T>,
): Promise<T | undefined> {
  const { service, path, body, idempotent = true } = request;
  async function sendRequest(): Promise<T | undefined> {
    const emulator = getEmulatorOrigin(service);
    const client = await getAuthClient(emulator);
    const url = `${emulator ?? `https://${service}.googleapis.com`}/${path}`;
    try {
      const method = body ? "POST" : "GET";
      const { data } = await client.request({ url, method, data: body, timeout: TIMEOUT_MS });
      return responseSchema.parse(data);
    } catch (error) {
      if (getHttpStatus(error) === 404) return undefined;
      throw error;
    }
  }
  return withRetries(sendRequest, {
    convertError: (error) => toPermanentError(error, request),
    isRetryable: () => idempotent,
  });
}
