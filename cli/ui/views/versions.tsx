import type { RunStatus } from "../../../shared/client/support.ts";
import { formatInteger, formatTimestamp } from "../../format.ts";
import { describeQueuedRequests, describeRunReuse } from "../../views/reuse.ts";
import { Card, type View } from "./components.tsx";

const MAX_ROWS = 10;

/** What the run reuses, its queued request, and its table's recent versions. */
export function Versions({ run }: { run: RunStatus }): View {
  const versions = run.table?.versions.slice(-MAX_ROWS).toReversed() ?? [];
  const lines = [describeRunReuse(run) ?? [], describeQueuedRequests(run)].flat();
  if (versions.length === 0 && lines.length === 0) return <></>;
  return (
    <Card title={run.table ? "Versions" : "Reuse"}>
      <div class="stack dataset">
        {lines.map((line) => (
          <p class="multiline">{line}</p>
        ))}
        {versions.length > 0 && (
          <div class="scroll" role="region" aria-label="Committed versions" tabindex={0}>
            <table class="versions">
              <thead>
                <tr>
                  <th>Version</th>
                  <th>Committed</th>
                  {["Shards", "Reused", "Computed"].map((heading) => (
                    <th class="number">{heading}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {versions.map(({ number, committed_at, shard_count, reused_count }) => (
                  <tr>
                    <td class="name">{String(number)}</td>
                    <td>{formatTimestamp(committed_at)}</td>
                    {[shard_count, reused_count, shard_count - reused_count].map((count) => (
                      <td class="number">{formatInteger(count)}</td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
        )}
      </div>
    </Card>
  );
}
