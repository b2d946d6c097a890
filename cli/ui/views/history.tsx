import type { Batch, ShardFailure } from "../../../shared/client/support.ts";
import { formatCount, formatDuration, formatTimestamp, getElapsedSeconds } from "../../format.ts";
import { getTrustedConsoleUrl } from "../links.ts";
import { Card, StateBadge, type View } from "./components.tsx";

/** Minimum bar width, so that a batch that failed immediately is still visible. */
const MIN_BAR_WIDTH_PERCENT = 0.8;

export function Timeline({ batches }: { batches: readonly Batch[] }): View {
  const start = batches[0]?.created_at ?? "";
  const totalSeconds = Math.max(getElapsedSeconds(start, batches.at(-1)?.ended_at ?? null), 0.001);
  return (
    <Card title="Batches">
      <ol class="timeline divided">
        {batches.map((batch) => {
          const seconds = getElapsedSeconds(batch.created_at, batch.ended_at);
          const width = Math.max(MIN_BAR_WIDTH_PERCENT, (100 * seconds) / totalSeconds);
          const x = Math.min(
            (100 * getElapsedSeconds(start, batch.created_at)) / totalSeconds,
            100 - width,
          );
          const href = getTrustedConsoleUrl(batch.console_url);
          return (
            <li class={batch.state}>
              <div class="row">
                <h3>{`#${batch.number}`}</h3>
                <StateBadge stateName={batch.state} />
              </div>
              <svg role="img" aria-label={`Started ${formatTimestamp(batch.created_at)}`}>
                <rect x={`${x}%`} width={`${width}%`} height="100%" rx="4" />
              </svg>
              <p class="number small">
                {batch.work_count > 0 && `${formatCount(batch.work_count, "shard")} · `}
                {formatDuration(seconds)}
                {href && [
                  " · ",
                  <a href={href} target="_blank">
                    Console
                  </a>,
                ]}
              </p>
              <p class="note muted small multiline">
                {[`${batch.id} · ${formatTimestamp(batch.created_at)}`, batch.failure?.message]
                  .filter(Boolean)
                  .join("\n")}
              </p>
            </li>
          );
        })}
      </ol>
    </Card>
  );
}

export function Failures({ failures }: { failures: readonly ShardFailure[] }): View {
  return (
    <Card title="Failures">
      <ul class="divided">
        {failures.map(({ work_id, tries, index, message, traceback, output }, failureIndex) => (
          <li id={`failure-${work_id}`}>
            <details open={failureIndex === 0}>
              <summary>
                <strong>{`Shard ${Number(work_id)}`}</strong>
                <span class="muted">
                  {index === null ? "" : ` · sample ${index}`}
                  {` · ${formatCount(tries, "attempt")} · `}
                </span>
                {message}
              </summary>
              <div class="stack">
                <pre>{traceback || "No traceback was recorded."}</pre>
                {output && [<p class="muted small">Last output</p>, <pre>{output}</pre>]}
              </div>
            </details>
          </li>
        ))}
      </ul>
    </Card>
  );
}
