import type { RunStatus } from "../../shared/client/index.ts";
import type { Context } from "../context.ts";
import { formatInteger, toSingleLine } from "../format.ts";
import {
  formatProgressBar,
  getWaitReason,
  formatPercent,
  formatShardProgress,
  formatThroughput,
  getStateLabel,
} from "./status.ts";

/** Minimum interval between progress lines when stderr is not a TTY and the state is unchanged. */
const LOG_INTERVAL_MS = 5000;

function formatMetrics(status: RunStatus): string[] {
  const { total, failed } = status.work;
  if (total === 0) return [];
  return [
    formatShardProgress(status),
    ...formatThroughput(status),
    ...(failed > 0 ? [`${formatInteger(failed)} failed`] : []),
  ];
}

/** Returns a callback that renders a progress bar on a TTY, and otherwise logs throttled lines. */
export function createProgressReporter({ renderLive, log }: Context): (status: RunStatus) => void {
  let previous = { stateKey: "", done: 0, timeMs: 0 };
  return (status) => {
    const heading = `${toSingleLine(status.run_id)}: ${getStateLabel(status)}`;
    const waitReason = getWaitReason(status);
    const detail = waitReason === undefined ? [] : [`Waiting: ${waitReason}`];
    if (renderLive) {
      const progressBar = `${formatProgressBar(status)} ${formatPercent(status)}  ${formatMetrics(status).join("  ")}`;
      return renderLive(
        [heading, ...(status.work.total > 0 ? [progressBar] : []), ...detail].join("\n"),
      );
    }
    const current = {
      stateKey: heading + waitReason,
      done: status.work.done,
      timeMs: performance.now(),
    };
    const isProgressDue =
      current.done !== previous.done && current.timeMs - previous.timeMs >= LOG_INTERVAL_MS;
    if (current.stateKey === previous.stateKey && !isProgressDue) return;
    previous = current;
    log([[heading, ...formatMetrics(status)].join(", "), ...detail.map(toSingleLine)].join(". "));
  };
}
