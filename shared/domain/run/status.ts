import type { DomainContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { formatRanges } from "../../util/ranges.ts";
import {
  formatShardRanges,
  listExhaustedShards,
  listMissingShards,
  MAX_REPORTED_RANGES,
  type ShardProgress,
} from "../shards/progress.ts";
import { formatRunCommand } from "./commands.ts";
import { computeCost, type CostEstimate } from "./cost.ts";
import { getLiveBatch } from "./states.ts";

interface ProgressSummary {
  /** Work IDs per second in the live batch, once it has finished one. */
  readonly rate_per_s: number | null;
  readonly seconds_left: number | null;
  /** Ranges, such as `0-5, 9`. Empty if there are none. */
  readonly missing: string;
  readonly failing: string;
  /** The command of a local run has exited. The run advances only when another continues it. */
  readonly interrupted: boolean;
}

export type RunStatus = Run & {
  readonly progress: ProgressSummary;
  readonly cost: CostEstimate;
  /** Only for a config with `run.splits`: the run of each split, followed by its follow-ups. */
  readonly members?: readonly RunStatus[];
};

export function createRunStatus(
  run: Run,
  shards: ShardProgress | undefined,
  context: DomainContext,
  now: number,
): RunStatus {
  const live = getLiveBatch(run);
  const finishedCount = live && run.state === "running" ? run.work.done - live.done_before : 0;
  const seconds = live ? (now - Date.parse(live.created_at)) / 1000 : 0;
  const rate_per_s = finishedCount > 0 && seconds > 0 ? finishedCount / seconds : null;
  const progress = {
    rate_per_s,
    seconds_left: rate_per_s && (run.work.total - run.work.done) / rate_per_s,
    missing: formatRanges(shards ? listMissingShards(run, shards) : [], MAX_REPORTED_RANGES),
    failing: formatShardRanges(shards?.failing ?? []),
    interrupted: false,
  };
  // The cost is recomputed, since `run.counters` can be newer than the stored `cost_usd`.
  return { ...run, progress, ...computeCost(run, context) };
}

export function markInterrupted(status: RunStatus): RunStatus {
  return {
    ...status,
    reason: "The command that was running it has stopped.",
    next_step: `To continue it, run: ${formatRunCommand(status, "resume")}`,
    progress: { ...status.progress, rate_per_s: null, seconds_left: null, interrupted: true },
  };
}

/** One letter for each work ID: `d`one, `m`issing, `r`etrying, or `f`ailed with no attempts left. */
export function formatShardStates(run: Run, progress: ShardProgress): string {
  const states = Buffer.alloc(run.work.total, "m");
  for (const index of progress.committed.keys()) states.write("d", index);
  for (const { index } of progress.failing) states.write("r", index);
  for (const { index } of listExhaustedShards(run, progress)) states.write("f", index);
  return states.toString();
}
