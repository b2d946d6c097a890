import type { AuthClient } from "google-auth-library";
import { memoizeAsync } from "../../util/concurrency.ts";
import { toCredentialsError } from "./calls.ts";
import { createAnonymousAuthClient, type EmulatorVariable, getEmulatorUrl } from "./emulator.ts";

/** Every request names its project. Without a `projectId`, a client runs `gcloud` to find one. */
export const PLACEHOLDER_PROJECT_ID = "unused";

/** Cached, so that all clients share one access token. */
const getDefaultAuthClient: () => Promise<AuthClient> = memoizeAsync(async () => {
  const { GoogleAuth } = await import("google-auth-library");
  const scopes = "https://www.googleapis.com/auth/cloud-platform";
  return new GoogleAuth({ scopes, projectId: PLACEHOLDER_PROJECT_ID })
    .getClient()
    .catch((error: unknown) => {
      throw (error instanceof Error && toCredentialsError(error)) || error;
    });
});

/** An emulator gets no credentials. Throws `PermanentError` if default credentials are missing. */
export function getAuthClient(emulator: URL | string | undefined): Promise<AuthClient> {
  return emulator === undefined ? getDefaultAuthClient() : createAnonymousAuthClient();
}

export type GrpcOptions = Record<string, string | number | object>;

/** Sets `authClient`: without it, missing credentials cause an unhandled rejection in the client. */
export async function getGrpcOptions(variable: EmulatorVariable): Promise<GrpcOptions> {
  const emulator = getEmulatorUrl(variable);
  const options = { projectId: PLACEHOLDER_PROJECT_ID, authClient: await getAuthClient(emulator) };
  if (emulator === undefined) return options;
  const { credentials } = await import("@grpc/grpc-js");
  const { hostname: apiEndpoint, port } = emulator;
  return { ...options, apiEndpoint, port: Number(port), sslCreds: credentials.createInsecure() };
}
