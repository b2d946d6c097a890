import { installLockedEnvironment } from "./install.ts";

/** Returns an interpreter with Google's Python clients and Airflow's Google provider. */
export function installGoogleClients(): string {
  return installLockedEnvironment("google-clients", "test/google-clients/requirements.txt");
}
