import type { RunStatus } from "../../shared/client/index.ts";
import { sumBy } from "../../shared/client/support.ts";
import { formatCount, formatUsd, formatDuration } from "../format.ts";
import { isLocal, formatThroughput, getStateLabel } from "../views/status.ts";

interface DisplayState {
  /** The run's state, or `interrupted`. */
  readonly stateName: string;
  /** The CSS class that sets the colour. */
  readonly colourClass: string;
  /** Why the run needs attention, or null. */
  readonly cause: string | null;
}

export function getDisplayState(run: RunStatus): DisplayState {
  const { state, reason, waiting, progress } = run;
  const stateName = getStateLabel(run);
  if (progress.interrupted) return { stateName, colourClass: "waiting", cause: reason };
  if (waiting) return { stateName, colourClass: "waiting", cause: waiting.cause };
  if (state === "running" && progress.failing) {
    return { stateName, colourClass: "waiting", cause: `Shards are failing: ${progress.failing}` };
  }
  return { stateName, colourClass: state, cause: state === "failed" ? reason : null };
}

export function formatRate(run: RunStatus): string {
  return formatThroughput(run)[0] ?? "–";
}

export function formatTimeLeft({ progress: { seconds_left } }: RunStatus): string {
  return seconds_left === null ? "–" : formatDuration(seconds_left);
}

/** Runs with unknown cost are reported separately instead of being counted as zero. */
export function formatTotalCost(runs: readonly RunStatus[]): { known: string; unknown: string } {
  // The cost of a group is that of its members, which are listed too.
  const billedRuns = runs.filter((run) => !isLocal(run) && !run.members);
  const unknown = billedRuns.filter(({ cost_usd }) => cost_usd === null).length;
  const total = sumBy(billedRuns, ({ cost_usd }) => cost_usd ?? 0);
  return {
    known: formatUsd(unknown > 0 && total === 0 ? null : total),
    unknown: unknown > 0 && total > 0 ? ` + ${formatCount(unknown, "run")} unknown` : "",
  };
}
