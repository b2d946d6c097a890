// Properties that must hold once fault injection has stopped.
import type { StoredResponse } from "../../shared/schema/messages.ts";
import type { Run } from "../../shared/schema/run.ts";
import { isLive } from "../servers/batch-model.ts";
import { getRootUri, getRunKey, isGroup, TERMINAL_STATES } from "./invariants.ts";
import type { SimulationState } from "./state.ts";
import type { SimulatedUsers } from "./users.ts";

/** One sweep with no faults must stop the batch of every cancelling or failed run. */
export function checkAfterSweep({ listRuns, model, checkInvariant }: SimulationState): void {
  for (const { run_id, run_key, state } of listRuns()) {
    if (state !== "cancelling" && state !== "failed") continue;
    const hasLiveBatch = model.batches.some(
      (batch) => getRunKey(batch) === run_key && ["PENDING", "RUNNING"].includes(batch.state),
    );
    checkInvariant(!hasLiveBatch, `${state} run ${run_id} has a live batch after a sweep`);
  }
}

/** Checks the state in which no event, port call or Spark task is pending. */
export function checkQuiescentState(
  state: SimulationState,
  users: SimulatedUsers,
  terminalTransitions: ReadonlySet<string>,
): void {
  const { objects, runEvents, model, checkInvariant } = state;
  const runs = state.listRuns();
  for (const run of runs) {
    checkInvariant(
      TERMINAL_STATES.includes(run.state) && !run.owes,
      `run ${run.run_id} did not terminate: state=${run.state}, owes=${run.owes}`,
    );
  }
  checkInvariant(!model.batches.some(isLive), "a batch is live after every run terminated");
  const events = new Set(runEvents.map((event) => `${event.run_id} ${event.state} ${event.at}`));
  for (const transition of terminalTransitions) {
    checkInvariant(events.has(transition), `no run event was published for "${transition}"`);
  }
  for (const [uri, generation] of users.configGenerations) {
    checkInvariant(
      objects.text(`${uri}.answer.txt`)?.includes(`generation ${generation} `),
      `generation ${generation} of ${uri} has no response`,
    );
  }
  for (const run of runs) {
    if (isGroup(run)) {
      const members = runs.filter(({ group_id }) => group_id === run.run_id);
      checkInvariant(
        state.documentsDeleted ||
          (run.state === "published") === members.every((member) => member.state === "published"),
        `group ${run.run_id} is ${run.state}, but its members are ${members.map((member) => member.state).join(", ")}`,
      );
    } else if (run.state === "published") checkPublishedRun(run, state, users);
  }
}

function checkPublishedRun(run: Run, state: SimulationState, users: SimulatedUsers): void {
  const { documents, objects, documentsDeleted, listRuns, checkInvariant } = state;
  const acceptedCommands = users.commands.filter(({ action, runId, messageId }) => {
    const response = documents.get(`answers/${messageId}`)?.fields as StoredResponse | undefined;
    // One delivery of the message may have been denied while a duplicate took effect.
    const mayHaveApplied = action === "resume" && response?.problems[0]?.cause === "403 denied";
    const isGroupResume = action === "resume" && runId === run.group_id;
    return (
      (runId === run.run_id || isGroupResume) && (response?.problems.length === 0 || mayHaveApplied)
    );
  });
  const lastCommand = acceptedCommands.at(-1);
  // A request that is sent after a cancel may start the table's next version.
  const isLaterVersion =
    Boolean(run.table?.earlier_run_keys.length) &&
    Date.parse(run.source.requested_at) >= (lastCommand?.sentAt ?? 0);
  checkInvariant(
    documentsDeleted || lastCommand?.action !== "cancel" || isLaterVersion,
    `run ${run.run_id} was published after its cancel was accepted`,
  );
  for (const { run_id, refusal } of run.follow_ups) {
    checkInvariant(
      refusal?.includes("403 denied") || listRuns().some((other) => other.run_id === run_id),
      `follow-up run ${run_id} was never created`,
    );
  }
  const { task, output } = run.spec;
  if (task.route !== "annotate") return;
  const pointer = objects.json(`${output!.uri}/annotations/catalog.json`);
  const catalog = objects.json(`${output!.uri}/${pointer?.revision.path}`);
  checkInvariant(
    catalog?.sets[task.name],
    `published annotation set ${task.name} is not in the catalog of ${output!.uri}`,
  );
}

/** After a resume with no faults, every run must be published or succeeded. */
export function checkAllRunsComplete({ listRuns, objects, checkInvariant }: SimulationState): void {
  for (const run of listRuns()) {
    checkInvariant(
      run.state === "published" || run.state === "succeeded",
      `run ${run.run_id} is ${run.state} after a resume with no faults: ${run.reason}`,
    );
    const rootUri = getRootUri(run, objects);
    checkInvariant(!rootUri || objects.all.has(rootUri), `${rootUri} is missing after a resume`);
  }
}
