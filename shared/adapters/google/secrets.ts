import { crc32c } from "node:zlib";
import * as z from "zod";
import type { SecretStore } from "../../ports/secret-store.ts";
import { PermanentError } from "../../util/errors.ts";
import { toCredentialsError, withRetries } from "./calls.ts";
import { getAuthClient } from "./credentials.ts";
import { getEmulatorUrl } from "./emulator.ts";

const TIMEOUT_MS = 10_000;

const VERSION_NAME =
  /^projects\/[\w:.-]+\/(?:locations\/(?<region>[a-z0-9-]+)\/)?secrets\/[\w-]+\/versions\/[\w-]+$/;

const AccessResponse = z.object({
  payload: z.object({ data: z.base64().default(""), dataCrc32c: z.coerce.number().optional() }),
});

/** Secret Manager over REST: its client library would add megabytes for this one call. */
export function createSecretManagerStore(): SecretStore {
  return {
    read: (version) =>
      withRetries(() => accessVersion(version), {
        convertError: (error) => toPermanentError(error, version),
      }),
  };
}

export function getAccessUrl(version: string): URL {
  const match = VERSION_NAME.exec(version);
  if (!match) {
    const remedy = "Use the form projects/PROJECT/secrets/SECRET/versions/VERSION.";
    throw new PermanentError(`${version} is not the resource name of a secret version`, remedy);
  }
  const region = match.groups?.region;
  const host = region ? `secretmanager.${region}.rep` : "secretmanager";
  const base = getEmulatorUrl("SECRET_MANAGER_EMULATOR_HOST") ?? `https://${host}.googleapis.com`;
  return new URL(`/v1/${version}:access`, base);
}

async function accessVersion(version: string): Promise<string> {
  const url = getAccessUrl(version);
  const client = await getAuthClient(getEmulatorUrl("SECRET_MANAGER_EMULATOR_HOST"));
  const { data } = await client.request({ url, timeout: TIMEOUT_MS, retry: false });
  const { payload } = AccessResponse.parse(data);
  const bytes = Buffer.from(payload.data, "base64");
  // The message omits both checksums, which would reveal information about the secret.
  if (payload.dataCrc32c !== undefined && payload.dataCrc32c !== crc32c(bytes)) {
    throw new Error(`The payload of the secret ${version} does not match its CRC32C checksum`);
  }
  return bytes.toString();
}

function toPermanentError(error: Error, version: string): PermanentError | undefined {
  const status = "status" in error ? error.status : undefined;
  const isRejected = status === 400 || status === 401 || status === 403 || status === 404;
  if (!isRejected) return toCredentialsError(error);
  return (
    toCredentialsError(error) ??
    new PermanentError(
      `Cannot read the secret ${version}: ${error.message}`,
      "Check that this version exists and is enabled, and grant the submitter (in a deployment, its control account) roles/secretmanager.secretAccessor on the secret.",
    )
  );
}
