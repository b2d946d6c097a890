export type EmulatorVariable =
  | "DATAPROC_EMULATOR_HOST"
  | "FIRESTORE_EMULATOR_HOST"
  | "PUBSUB_EMULATOR_HOST"
  | "SECRET_MANAGER_EMULATOR_HOST"
  | "STORAGE_EMULATOR_HOST";

/** Parses the emulator address in `variable`, which is `host:port` or a URL. */
export function getEmulatorUrl(variable: EmulatorVariable): URL | undefined {
  const address = process.env[variable];
  if (!address) return undefined;
  return new URL(address.includes("://") ? address : `http://${address}`);
}

/** Without this auth client, a client queries the metadata server, even with a custom endpoint. */
export async function createAnonymousAuthClient() {
  const { PassThroughClient } = await import("google-auth-library");
  return new PassThroughClient();
}
