import { setTimeout as pause } from "node:timers/promises";
import { createSecretManagerStore } from "../../adapters/google/secrets.ts";
import type { BatchClient } from "../../ports/batch-client.ts";
import type { SecretStore } from "../../ports/secret-store.ts";
import { createBatchClientForApi } from "./batch-client.ts";
import { createDataprocApi } from "./client.ts";

export function createDataprocBatchClient(
  secrets: SecretStore = createSecretManagerStore(),
): BatchClient {
  return createBatchClientForApi(createDataprocApi(), secrets, { now: Date.now, pause });
}
