import type { StoredResponse } from "../../../shared/client/support.ts";
import { RunState } from "../../../shared/client/support.ts";
import { isTerminal } from "../../../shared/client/support.ts";
import type { RunStatus } from "../../../shared/client/support.ts";
import { formatInteger, toSingleLine, truncateText } from "../../format.ts";
import { formatCost, isLocal, formatPercent } from "../../views/status.ts";
import { buildListUrl, type ListQuery, buildRunUrl } from "../links.ts";
import { getDisplayState, formatRate, formatTimeLeft, formatTotalCost } from "../summary.ts";
import { RelativeTime, Card, PropertyList, Labels, StateBadge, type View } from "./components.tsx";
import { applyInvocation, formatProblems } from "../../invocation.ts";

const MAX_CAUSE_LENGTH = 140;

export interface RunListProps {
  readonly query: ListQuery;
  readonly runs: readonly RunStatus[];
  readonly next: string | null;
  readonly rejections: readonly StoredResponse[];
}

export function RunList({ query, runs, next, rejections }: RunListProps): View {
  const isFiltered = query.state !== undefined || Boolean(query.label?.length);
  return (
    <>
      <h1>Runs</h1>
      <Filters {...query} />
      {runs.length > 0 && <Totals runs={runs} />}
      {runs.length > 0 && <RunTable runs={runs} />}
      {next && <a href={buildListUrl({ ...query, after: next })}>Older runs</a>}
      {rejections.length > 0 && <Rejections rejections={rejections} />}
      {runs.length + rejections.length === 0 && (
        <p class="card empty">
          {isFiltered
            ? "No runs match the filters."
            : applyInvocation("No runs yet. Start one with: rootlast run CONFIG")}
        </p>
      )}
    </>
  );
}

function Filters({ state, label = [] }: ListQuery): View {
  return (
    <div class="row space-between" id="filters">
      <nav class="row tabs" aria-label="Filter by state">
        {[undefined, ...RunState.options, "rejected" as const].map((option) => (
          <a
            href={buildListUrl({ state: option, label })}
            aria-current={option === state ? "page" : undefined}
          >
            {option ?? "all"}
          </a>
        ))}
      </nav>
      <form class="row" action="/" data-preserve>
        {state && <input type="hidden" name="state" value={state} />}
        {label.map((text) => (
          <>
            <input type="hidden" name="label" value={text} />
            <a
              class="label"
              href={buildListUrl({ state, label: label.filter((other) => other !== text) })}
              aria-label={`Remove the filter ${text}`}
            >
              {text} ×
            </a>
          </>
        ))}
        <input
          name="label"
          aria-label="Filter by label"
          placeholder="label=value"
          pattern="[^=]+=.*"
          title="Such as team=radio"
          required
        />
        <button>Filter</button>
      </form>
    </div>
  );
}

function Totals({ runs }: Pick<RunListProps, "runs">): View {
  const formatRunCount = (predicate: (run: RunStatus) => boolean): string =>
    formatInteger(runs.filter(predicate).length);
  const { known, unknown } = formatTotalCost(runs);
  return (
    <section class="card" id="totals" aria-label="Totals of the runs below">
      <PropertyList
        large
        entries={[
          ["Need attention", formatRunCount((run) => getDisplayState(run).cause !== null)],
          ["In progress", formatRunCount(({ state }) => !isTerminal(state))],
          [
            "Finished",
            formatRunCount(({ state }) => state === "published" || state === "succeeded"),
          ],
          ["Cost of these runs", [known, <span class="muted small">{unknown}</span>]],
        ]}
      />
    </section>
  );
}

export function RunTable({ runs }: Pick<RunListProps, "runs">): View {
  return (
    <div class="card scroll" id="runs">
      <table>
        <thead>
          <tr>
            <th>Run</th>
            <th>State</th>
            <th>Shards</th>
            {["Rate", "Time left", "Cost", "Started"].map((name) => (
              <th class="number">{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {runs.map((run) => (
            <RunRow run={run} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function RunRow({ run }: { run: RunStatus }): View {
  const { stateName, colourClass, cause } = getDisplayState(run);
  const { done, total } = run.work;
  return (
    <tr id={`${run.spec.executor.name}-${run.run_key}`} class={colourClass}>
      <td>
        <div class="row">
          <a class="name" href={buildRunUrl(run.run_id, isLocal(run))}>
            {run.run_id}
          </a>
          {isLocal(run) && <span class="muted small">local</span>}
          <Labels labels={run.labels} />
        </div>
        {cause && <p class="cause">{truncateText(toSingleLine(cause), MAX_CAUSE_LENGTH)}</p>}
      </td>
      <td>
        <StateBadge stateName={stateName} colourClass={colourClass} />
      </td>
      <td class={`meter small ${run.state}`}>
        {total === 0 ? (
          <span class="muted">–</span>
        ) : (
          <>
            <div class="row space-between">
              {`${formatInteger(done)} of ${formatInteger(total)}`}
              <span class="muted">{formatPercent(run)}</span>
            </div>
            <progress value={done} max={total} aria-label="Shards done" />
          </>
        )}
      </td>
      <td class="number">{formatRate(run)}</td>
      <td class="number">{formatTimeLeft(run)}</td>
      <td class="number">{formatCost(run) ?? "–"}</td>
      <td class="number muted">
        <RelativeTime time={run.created_at} />
      </td>
    </tr>
  );
}

function Rejections({ rejections }: Pick<RunListProps, "rejections">): View {
  return (
    <Card title="Rejections">
      <ul class="divided">
        {rejections.map(({ run_id, source, problems, created_at }) => (
          <li class="stack">
            <div class="row">
              <StateBadge stateName="rejected" />
              <h3>{run_id ?? source}</h3>
              <span class="muted small">
                {run_id !== null && `${source} · `}
                <RelativeTime time={created_at} />
              </span>
            </div>
            <pre>{formatProblems(problems)}</pre>
          </li>
        ))}
      </ul>
    </Card>
  );
}
