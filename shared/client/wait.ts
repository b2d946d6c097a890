import { setTimeout as sleep } from "node:timers/promises";
import { applyMembers, isGroup } from "../domain/run/group.ts";
import { getPendingRequest, hasPendingSubmission, isTerminal } from "../domain/run/states.ts";
import type { RunStatus } from "../domain/run/status.ts";
import type { Environment, ServiceContext } from "../extension/context.ts";
import type { Run } from "../schema/run.ts";
import { loadMembers } from "../store/groups.ts";
import { loadRun } from "../store/runs.ts";
import { TimeoutError } from "./errors.ts";
import { logIfRetryable, reconcileInProcess } from "./request.ts";
import {
  findRun,
  type FoundRun,
  needsReconcileOnRead,
  requireOwnOutput,
  requireStatus,
  type RunOptions,
  throwRunNotFound,
} from "./runs.ts";
import type { Session } from "./session.ts";
import { AdaptiveThrottle, runWithTimeout } from "./timing.ts";

export interface WaitOptions extends RunOptions {
  /** After this long, throw `TimeoutError`. The run is not affected. */
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onStatus?: ((status: RunStatus) => void) | undefined;
}

/** `poll` reads only the run document. The cost of the others is proportional to the shard count. */
interface Intervals {
  readonly poll: number;
  readonly reconcile: number;
  readonly report: number;
}

const LOCAL_INTERVALS_MS: Intervals = { poll: 500, reconcile: 2000, report: 0 };
const REMOTE_INTERVALS_MS: Intervals = { poll: 1000, reconcile: 3000, report: 3000 };

/** A local batch exits just after its run ends, and the command should exit with it. */
const MAX_SHUTDOWN_POLL_MS = 20;

/** Errors on this machine are rarely transient, unlike network errors. */
const MAX_CONSECUTIVE_LOCAL_ERRORS = 10;

/** Waits for a run to end. A `readOnly` wait leaves a local run to the command that owns it. */
export async function waitForRun(
  session: Session,
  runId: string,
  options: WaitOptions,
  { readOnly }: { readonly readOnly: boolean },
): Promise<RunStatus> {
  let latest: FoundRun | undefined;
  const timeout = {
    timeoutMs: options.timeoutMs,
    signals: [options.signal, session.closeSignal],
    getTimeoutMessage: () =>
      `Timed out while the run was ${latest?.run.state ?? "unreachable"}. It has not been cancelled.`,
  };
  try {
    return await runWithTimeout(timeout, async (signal) => {
      const { context } = (latest = await findRunWithRetry(session, runId, options, signal));
      const { environment } = context;
      const reconciles = readOnly
        ? needsReconcileOnRead(environment)
        : environment.reconcilesInProcess;
      if (reconciles && latest.run.owes) await requireOwnOutput(latest);
      const poll = createPoller(runId, context, reconciles, options.onStatus);
      for (let errorCount = 0, shutdownPollCount = 0; ;) {
        // Started before the poll, so that a run which ends during the poll still interrupts it.
        let delay = session.sleep(getIntervals(environment).poll);
        try {
          const { run, finalStatus } = await poll();
          if (finalStatus) return finalStatus;
          latest = { run, context };
          errorCount = 0;
          if (isShuttingDown(latest))
            delay = sleep(Math.min(++shutdownPollCount, MAX_SHUTDOWN_POLL_MS));
        } catch (error) {
          if (environment.runsBatchesLocally && ++errorCount >= MAX_CONSECUTIVE_LOCAL_ERRORS)
            throw error;
          logIfRetryable(error, session.log);
        }
        await delay;
        signal.throwIfAborted();
      }
    });
  } catch (error) {
    if (!(error instanceof TimeoutError) || !latest || !isFinished(latest.run)) throw error;
    // Only pending actions remain, which a later `wait` or `status` executes.
    return requireStatus(latest.context, runId);
  }
}

function getIntervals({ runsBatchesLocally, reconcilesInProcess }: Environment): Intervals {
  if (runsBatchesLocally) return LOCAL_INTERVALS_MS;
  // With the blocks on this machine, a report sends no request.
  return reconcilesInProcess ? { ...REMOTE_INTERVALS_MS, report: 0 } : REMOTE_INTERVALS_MS;
}

function isShuttingDown({ run, context }: FoundRun): boolean {
  return (
    context.environment.runsBatchesLocally && (isTerminal(run.state) || run.state === "cancelling")
  );
}

/** The caller may next wait for the run's follow-ups, so they must exist by then. */
function isFinished(run: Run): boolean {
  return isTerminal(run.state) && !hasPendingSubmission(run);
}

async function findRunWithRetry(
  session: Session,
  runId: string,
  options: RunOptions,
  signal: AbortSignal,
): Promise<FoundRun> {
  const usesNetwork = !options.local && (await session.getDeployment()) !== undefined;
  for (;;) {
    try {
      return await findRun(session, runId, options);
    } catch (error) {
      if (!usesNetwork) throw error;
      logIfRetryable(error, session.log);
    }
    await sleep(REMOTE_INTERVALS_MS.report, undefined, { signal });
  }
}

/** The stored state of a group can be older than that of its members. */
async function loadCurrentRun(runId: string, context: ServiceContext): Promise<Run> {
  const { run } = (await loadRun(runId, context)) ?? throwRunNotFound(runId);
  if (!isGroup(run, context.registry)) return run;
  const members = await loadMembers(run, context);
  return { ...applyMembers(run, members), owes: [run, ...members].some(({ owes }) => owes) };
}

function createPoller(
  runId: string,
  context: ServiceContext,
  reconciles: boolean,
  onStatus: WaitOptions["onStatus"],
): () => Promise<{ run: Run; finalStatus?: RunStatus }> {
  const { environment } = context;
  const intervals = getIntervals(environment);
  const reconcileThrottle = new AdaptiveThrottle(intervals.reconcile);
  const reportThrottle = new AdaptiveThrottle(intervals.report);
  const isDone = (run: Run): boolean => {
    if (reconciles) return !run.owes;
    if (!environment.runsBatchesLocally) return isFinished(run);
    return isTerminal(run.state) && getPendingRequest(run) === undefined;
  };

  return async () => {
    if (reconciles && reconcileThrottle.isDue) {
      await reconcileThrottle.runStep(() => reconcileInProcess(runId, context));
    }
    const run = await loadCurrentRun(runId, context);
    if (isDone(run)) return { run, finalStatus: await requireStatus(context, runId) };
    if (isShuttingDown({ run, context })) reconcileThrottle.resetDelay();
    if (!reportThrottle.isDue || (reconciles && !onStatus)) return { run };
    const status = await reportThrottle.runStep(() => requireStatus(context, runId));
    onStatus?.(status);
    return !reconciles && status.progress.interrupted ? { run, finalStatus: status } : { run };
  };
}
