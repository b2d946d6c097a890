// `doctor --smoke`: sends one small run through a deployment, and reports each hop.
import { randomUUID } from "node:crypto";
import { loadTopicObserver } from "../app/wiring.ts";
import { getUploadUri } from "../domain/run/locations.ts";
import { isActive } from "../domain/run/states.ts";
import type { Deployment } from "../schema/deployment.ts";
import { type CheckResult, createErrorResult, type HealthCheck } from "../schema/health-check.ts";
import { loadRun } from "../store/runs.ts";
import { getErrorMessage, PermanentError } from "../util/errors.ts";
import { formatTime } from "../util/time.ts";
import { validateOffline } from "./config-source.ts";
import { createUnknownResult } from "./doctor.ts";
import { createValidationError, TimeoutError } from "./errors.ts";
import { logIfRetryable } from "./request.ts";
import type { Session } from "./session.ts";
import { createHops, type Hop, type SmokeRun, TOPICS } from "./smoke-hops.ts";
import { runWithTimeout, sleepWithBackoff } from "./timing.ts";

const MAX_TTL_S = 900;

export interface HopCheck extends HealthCheck {
  /** The time since the previous hop ended. */
  readonly latency_ms: number;
}

export interface SmokeTestOptions {
  /** Replaces the timeout of each hop. */
  readonly timeoutMs?: number | undefined;
  readonly signal: AbortSignal;
  /** Called before anything is sent. */
  readonly onStart: (runId: string, maxCostUsd: number | null) => void;
  readonly onHop: (check: HopCheck) => void;
}

function formatConfig(runId: string, outputUri: string, { policy }: Deployment): string {
  const dataproc = { max_executors: 2, ttl: `${Math.min(MAX_TTL_S, policy.max_ttl_s)}s` };
  return JSON.stringify({
    executor: { name: "dataproc_serverless", dataproc },
    storage: { path: outputUri },
    run: { run_id: runId, num_samples: 2, shard_size: 2 },
    retry: { max_batches: 1, capacity_deadline: "5m" },
  });
}

/** Returns the hops up to the first one that failed. */
export async function runSmokeTest(
  session: Session,
  options: SmokeTestOptions,
): Promise<HopCheck[]> {
  const deployment = await session.getDeployment();
  if (deployment === undefined)
    throw createValidationError("--smoke needs a deployment.", "Pass --deployment FILE.");
  const context = await session.openCloud();
  const uploadId = randomUUID();
  const runId = `smoke-${uploadId.slice(0, 8)}`;
  const configUri = `${getUploadUri(deployment, uploadId)}/${runId}.json`;
  const outputUri = `${deployment.policy.write_prefixes[0]}/rootlast-smoke/${runId}`;
  const configText = formatConfig(runId, outputUri, deployment);
  const source = {
    text: configText,
    uri: configUri,
    overrides: null,
    requested_at: formatTime(Date.now()),
  };
  const { spec } = await validateOffline({ source, context });
  const executor = context.registry.getExecutor(spec.executor.name);
  options.onStart(runId, executor.estimateMaxCost(spec, deployment.prices));

  const { observeTopic } = await loadTopicObserver();
  const observers = new Map(
    await Promise.all(
      Object.values(TOPICS).map(async (topic) => {
        // An audit-log entry may not contain the run ID.
        const substring = topic === TOPICS.batches ? "" : runId;
        return [topic, await observeTopic(deployment, topic, substring)] as const;
      }),
    ),
  );
  const listMessages = (topic: string) => observers.get(topic)?.listMessages() ?? [];
  const smokeRun = { runId, configUri, configText, outputUri, deployment, context, listMessages };
  const checks: HopCheck[] = [];
  try {
    for (const hop of createHops(smokeRun)) {
      const startedAt = performance.now();
      const result = await waitForHop(hop, options, session);
      const check = {
        name: hop.name,
        ...result,
        latency_ms: Math.round(performance.now() - startedAt),
      };
      checks.push(check);
      options.onHop(check);
      if (check.status === "fault") break;
    }
    return checks;
  } finally {
    const cleanups = [stopRun(smokeRun), ...observers.values().map((observer) => observer.close())];
    for (const result of await Promise.allSettled(cleanups)) {
      if (result.status === "fulfilled") continue;
      const fields = { run_id: runId, error: getErrorMessage(result.reason) };
      session.log("WARNING", "The smoke test's cleanup failed", fields);
    }
  }
}

async function waitForHop(
  hop: Hop,
  options: SmokeTestOptions,
  { log }: Session,
): Promise<CheckResult> {
  const timeoutMs = options.timeoutMs ?? hop.timeoutMinutes * 60_000;
  const getTimeoutMessage = (): string =>
    `Timed out after ${timeoutMs / 1000} s waiting for ${hop.expected}`;
  const timeout = { timeoutMs, signals: [options.signal], getTimeoutMessage };
  try {
    return await runWithTimeout(timeout, async (signal) => {
      const startedAt = performance.now();
      for (;;) {
        const result = await Promise.try(hop.poll).catch((error: unknown) =>
          hop.isOptional ? createUnknownResult(error) : logIfRetryable(error, log),
        );
        if (result) return result;
        await sleepWithBackoff(startedAt, signal);
      }
    });
  } catch (error) {
    if (error instanceof TimeoutError) return createErrorResult(error.message, hop.fix);
    if (error instanceof PermanentError) return createErrorResult(error.message, error.remedy);
    throw error;
  }
}

/** Deletes the config so that no sweep starts it later, and cancels the run if it is active. */
async function stopRun({ runId, configUri, context }: SmokeRun): Promise<void> {
  const config = await context.objects.stat(configUri);
  if (config) await context.objects.delete(configUri, config.generation);
  const stored = await loadRun(runId, context);
  if (stored && isActive(stored.run.state))
    await context.bus.sendRequest(Buffer.from(JSON.stringify({ action: "cancel", run_id: runId })));
}
