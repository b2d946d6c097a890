import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ServiceContext } from "../extension/context.ts";
import type { Log } from "../ports/log.ts";
import type { RunRequest, StoredResponse } from "../schema/messages.ts";
import { loadResponse } from "../store/responses.ts";
import { getErrorMessage, PermanentError } from "../util/errors.ts";
import { RefusedError } from "./errors.ts";
import { runWithTimeout, sleepWithBackoff } from "./timing.ts";

/** Covers a cold start, and two sweeps in case the event is lost. */
const RESPONSE_TIMEOUT_MS = 180_000;
const RETRY_DELAY_MS = 300;
const MAX_IN_PROCESS_ATTEMPTS = 4;

export type ConfigRequest = Exclude<RunRequest, { action: "cancel" }>;

export async function reconcileInProcess(runId: string, context: ServiceContext): Promise<void> {
  const { reconcileRun } = await import("../services/execute/reconcile.ts");
  await reconcileRun(runId, context);
}

/** Sends a request by Pub/Sub, or handles it in this process. Returns the ID of its run. */
export async function sendRequest(
  request: RunRequest,
  context: ServiceContext,
  signal: AbortSignal,
): Promise<string> {
  const id = randomUUID();
  const data = Buffer.from(JSON.stringify({ ...request, request_id: id }));
  if (!context.environment.reconcilesInProcess) {
    await context.bus.sendRequest(data);
    return waitForResponse(id, context, signal);
  }

  const { handleRequest } = await import("../services/request.ts");
  const sentAt = context.clock.now();
  for (let attempt = 1; ; attempt++) {
    await handleRequest(id, data, sentAt, context).catch((error: unknown) => {
      if (attempt === MAX_IN_PROCESS_ATTEMPTS) throw error;
      logIfRetryable(error, context.log);
    });
    const response = await loadResponse(id, context);
    if (response) return getAcceptedRunId(response);
    await sleep(RETRY_DELAY_MS * attempt, undefined, { signal });
  }
}

export function waitForResponse(
  id: string,
  context: ServiceContext,
  closeSignal: AbortSignal,
): Promise<string> {
  const getTimeoutMessage = (): string =>
    `The deployment has not responded in ${RESPONSE_TIMEOUT_MS / 60_000} minutes, though it still may.` +
    "\n  Fix: Look for the run with `rootlast list`, and check the deployment with `rootlast doctor`.";
  const timeout = { timeoutMs: RESPONSE_TIMEOUT_MS, signals: [closeSignal], getTimeoutMessage };
  return runWithTimeout(timeout, async (signal) => {
    const startedAt = performance.now();
    for (;;) {
      const response = await loadResponse(id, context).catch((error: unknown) =>
        logIfRetryable(error, context.log),
      );
      if (response) return getAcceptedRunId(response);
      await sleepWithBackoff(startedAt, signal);
    }
  });
}

/** Logs a retryable error, and rethrows any other. */
export function logIfRetryable(error: unknown, log: Log): undefined {
  if (error instanceof PermanentError || error instanceof RefusedError) throw error;
  log("WARNING", "Retrying after an error", { error: getErrorMessage(error) });
}

function getAcceptedRunId({ run_id, problems }: StoredResponse): string {
  if (problems.length > 0 || run_id === null) throw new RefusedError(problems);
  return run_id;
}
