import { formatCommand, formatRunCommand } from "../../../shared/client/support.ts";
import { isTerminal } from "../../../shared/client/support.ts";
import type { RunStatus } from "../../../shared/client/support.ts";
import { formatInteger, formatDuration, getElapsedSeconds } from "../../format.ts";
import { applyInvocation } from "../../invocation.ts";
import {
  formatCost,
  getWaitReason,
  isLocal,
  formatPercent,
  describeRowsWithoutValues,
} from "../../views/status.ts";
import { buildRunUrl, buildSamplesUrl } from "../links.ts";
import { getDisplayState, formatRate, formatTimeLeft } from "../summary.ts";
import { Failures, Timeline } from "./history.tsx";
import { Card, Command, PropertyList, Labels, StateBadge, type View } from "./components.tsx";
import { RunTable } from "./list.tsx";
import { type ShardMapProps, ShardMap } from "./shard-map.tsx";
import { Versions } from "./versions.tsx";

interface RunProps extends ShardMapProps {
  /**
   * Adds the `--local` or `--deployment` flag that a suggested command needs to select this run.
   */
  readonly addRunFlags: (text: string) => string;
}

export function RunPage(props: RunProps): View {
  const { run, addRunFlags } = props;
  const { stateName, colourClass } = getDisplayState(run);
  return (
    <>
      <div class="row" id="title">
        <h1>{run.run_id}</h1>
        <StateBadge stateName={stateName} colourClass={colourClass} />
        <Labels labels={run.labels} />
      </div>
      <Progress run={run} />
      <NextStep run={run} addRunFlags={addRunFlags} />
      {run.members ? (
        <RunTable runs={run.members} />
      ) : (
        run.work.total > 0 && <ShardMap {...props} />
      )}
      <Versions run={run} />
      {hasSamples(run) && (
        <Card title="Records">
          <div
            id="samples"
            data-url={buildSamplesUrl(run)}
            data-preserve={run.table?.versions.at(-1)?.committed_at ?? run.ended_at}
          >
            <p class="muted">Reading the first records…</p>
          </div>
        </Card>
      )}
      {run.failures.length > 0 && <Failures failures={run.failures} />}
      {run.batches.length > 0 && <Timeline batches={run.batches} />}
      <Config run={run} />
    </>
  );
}

/** A table's last committed version stays readable while the next one runs. */
function hasSamples({ state, spec, table }: RunStatus): boolean {
  return (state === "published" && spec.output !== null) || Boolean(table?.versions.length);
}

function Progress({ run }: { run: RunStatus }): View {
  const { done, total } = run.work;
  const elapsed = formatDuration(getElapsedSeconds(run.created_at, run.ended_at));
  const cost = formatCost(run);
  const isInProgress = total > 0 && !isTerminal(run.state);
  return (
    <section class={`card ${run.state}`} id="progress" aria-label="Progress">
      <PropertyList
        large
        entries={[
          ["Progress", total > 0 && formatPercent(run)],
          [
            "Shards",
            total > 0 && renderQuantity(`${formatInteger(done)} of ${formatInteger(total)}`),
          ],
          ["Rate", isInProgress && renderQuantity(formatRate(run))],
          ["Time left", isInProgress && formatTimeLeft(run)],
          [isTerminal(run.state) ? "Duration" : "Elapsed", elapsed],
          ["Cost", cost && renderQuantity(cost)],
        ]}
      />
      {total > 0 && <progress value={done} max={total} aria-label="Shards done" />}
    </section>
  );
}

/** Renders the first word of `text` at full size and the remainder as a small unit label. */
function renderQuantity(text: string): View {
  const [number, ...unit] = text.split(" ");
  return (
    <>
      {number} <span class="muted small">{unit.join(" ")}</span>
    </>
  );
}

function NextStep({ run, addRunFlags }: Pick<RunProps, "run" | "addRunFlags">): View {
  const [cause, ...detail] = (run.reason ?? getWaitReason(run) ?? "").split("\n");
  return (
    <section
      class={cause ? `card callout ${getDisplayState(run).colourClass}` : "stack"}
      id="next-step"
      aria-label="Next step"
    >
      {cause && (
        <div>
          <h3>{run.reason === null ? `Waiting: ${cause}` : cause}</h3>
          <p class="multiline">{detail.join("\n")}</p>
        </div>
      )}
      {(run.next_step ?? getDefaultNextStep(run)).split("\n").map((line) => {
        const [, description = line, text] = /^(.*?:) (rootlast .+)$/.exec(line) ?? [];
        return (
          <div class="stack">
            {cause && <p>{applyInvocation(description)}</p>}
            {text && <Command text={applyInvocation(addRunFlags(text))} />}
          </div>
        );
      })}
    </section>
  );
}

function getDefaultNextStep(run: RunStatus): string {
  const { state, spec } = run;
  if (!isTerminal(state)) return `To follow it, run: ${formatRunCommand(run, "wait")}`;
  return spec.output
    ? `To check it, run: ${formatCommand("verify", spec.output.uri)}`
    : `To read its output, run: ${formatRunCommand(run, "logs")}`;
}

function Config({ run }: { run: RunStatus }): View {
  const { source, spec, counters, parent_run_id } = run;
  const renderRunLink = (id: string): View => <a href={buildRunUrl(id, isLocal(run))}>{id}</a>;
  const followUps = run.follow_ups.map(({ run_id, submitted, refusal }) => {
    if (refusal !== null) return <p>{`${run_id}, which was rejected: ${refusal}`}</p>;
    return <p>{submitted ? renderRunLink(run_id) : `${run_id}, once this is published`}</p>;
  });
  const { input_tokens, output_tokens = 0 } = counters;
  return (
    <Card title="Config">
      <PropertyList
        entries={[
          ["Source", source.uri],
          ["Output", spec.output?.uri],
          ["Image", run.codes.at(-1)?.image],
          ["Parent run", parent_run_id && renderRunLink(parent_run_id)],
          ["Follow-up runs", !run.members && followUps.length > 0 && followUps],
          [
            "Tokens",
            input_tokens &&
              `${formatInteger(input_tokens)} in, ${formatInteger(output_tokens)} out`,
          ],
          ["Rows", describeRowsWithoutValues(run).join(", ")],
          ["Notes", run.notes.length > 0 && run.notes.map((note) => <p>{note}</p>)],
          ["Overrides", source.overrides && <code>{source.overrides}</code>],
        ]}
      />
      <pre>{source.text}</pre>
    </Card>
  );
}
