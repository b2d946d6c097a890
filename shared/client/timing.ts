import { setTimeout as sleep } from "node:timers/promises";
import { TimeoutError } from "./errors.ts";

/** The longest delay that Node's timers accept. */
const MAX_TIMER_MS = 2 ** 31 - 1;

interface TimeoutOptions {
  readonly timeoutMs?: number | undefined;
  readonly signals: readonly (AbortSignal | undefined)[];
  readonly getTimeoutMessage: () => string;
}

/** Rejects at the timeout, even if `operation` is blocked in a request that ignores its signal. */
export async function runWithTimeout<T>(
  { timeoutMs, signals, getTimeoutMessage }: TimeoutOptions,
  operation: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const signal = AbortSignal.any([
    controller.signal,
    ...signals.filter((source) => source !== undefined),
  ]);
  signal.throwIfAborted();
  const aborted = new Promise<never>((_, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
  const timer =
    timeoutMs === undefined || timeoutMs > MAX_TIMER_MS
      ? undefined
      : setTimeout(() => controller.abort(new TimeoutError(getTimeoutMessage())), timeoutMs);
  try {
    return await Promise.race([aborted, operation(signal)]);
  } finally {
    clearTimeout(timer);
    controller.abort();
  }
}

/** Sleeps for a tenth of the time since `startedAt`: low latency at first, and few polls later. */
export function sleepWithBackoff(startedAt: number, signal: AbortSignal): Promise<void> {
  const delayMs = (performance.now() - startedAt) / 10;
  return sleep(Math.min(Math.max(delayMs, 25), 1000), undefined, { signal });
}

/** A step that used 100 ms of CPU time waits 5 s, which limits it to 2% of one core. */
const DELAY_PER_CPU_MS = 50;
const MAX_DELAY_MS = 30_000;

/** Schedules a repeated step, with a delay that grows with the step's CPU time. */
export class AdaptiveThrottle {
  readonly #minIntervalMs: number;
  #dueAt = 0;

  constructor(minIntervalMs: number) {
    this.#minIntervalMs = minIntervalMs;
  }

  get isDue(): boolean {
    return performance.now() >= this.#dueAt;
  }

  resetDelay(): void {
    this.#dueAt = 0;
  }

  async runStep<T>(step: () => Promise<T>): Promise<T> {
    const usageBefore = process.cpuUsage();
    const result = await step();
    const { user, system } = process.cpuUsage(usageBefore);
    const delayMs = Math.min(((user + system) / 1000) * DELAY_PER_CPU_MS, MAX_DELAY_MS);
    this.#dueAt = performance.now() + Math.max(this.#minIntervalMs, delayMs);
    return result;
  }
}
