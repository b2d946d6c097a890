// A group is a run that has no batches. Its members are the runs that its config starts, with their
// follow-ups, and its state follows from theirs.
import type { Registry } from "../../extension/context.ts";
import type { Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import { sumBy } from "../../util/collections.ts";
import { cancelRun, isStaleCommand } from "./cancel-resume.ts";
import { createFailedState, createSuccessState, endRun, type TerminalState } from "./lifecycle.ts";
import { hasPendingSubmission, isActive, isTerminal } from "./states.ts";
import type { RunStatus } from "./status.ts";

export function isGroup({ spec }: Pick<Run, "spec">, registry: Registry): boolean {
  return registry.getTask(spec).deriveMembers !== undefined;
}

/** Returns `group` with the state, progress and cost of `members`. */
export function applyMembers(group: Run, members: readonly Run[]): Run {
  const sumWork = (key: keyof Run["work"]): number => sumBy(members, ({ work }) => work[key]);
  const hasUnknownCost = members.some(({ cost_usd }) => cost_usd === null);
  const run = {
    ...group,
    work: { total: sumWork("total"), done: sumWork("done"), failed: sumWork("failed") },
    cost_usd: hasUnknownCost ? null : sumBy(members, ({ cost_usd }) => cost_usd ?? 0),
  };
  if (members.some((member) => !isTerminal(member.state) || hasPendingSubmission(member))) {
    const activeState = members.every(({ state }) => state === "queued") ? "queued" : "running";
    const state = group.state === "cancelling" ? "cancelling" : activeState;
    return { ...run, state, reason: null, next_step: null, ended_at: null };
  }
  const terminalState = getTerminalState(group, members);
  if (terminalState.state === group.state) return { ...run, ...terminalState };
  const endTimes = [group, ...members].map(({ ended_at, created_at }) =>
    Date.parse(ended_at ?? created_at),
  );
  return endRun(run, terminalState, Math.max(...endTimes));
}

function getTerminalState(group: Run, members: readonly Run[]): TerminalState {
  const missing = group.follow_ups.find(({ run_id }) => !members.some((m) => m.run_id === run_id));
  if (missing) return createFailedState(group, `The run ${missing.run_id} has been deleted.`);
  for (const state of ["failed", "cancelled"] as const) {
    const member = members.find((candidate) => candidate.state === state);
    if (member === undefined) continue;
    return {
      state,
      reason: `${member.run_id}: ${member.reason}`,
      next_step: member.next_step ?? "",
    };
  }
  return createSuccessState("published");
}

/** Stores only the intent. Reconciling the group cancels each member. */
export function cancelGroup(group: Run, sentAt: string, now: number): Run | Rejection {
  if (!isActive(group.state) || isStaleCommand(group, sentAt)) return cancelRun(group, sentAt, now);
  return { ...group, state: "cancelling", steered_at: sentAt };
}

export function createGroupStatus(stored: Run, members: readonly RunStatus[]): RunStatus {
  const group = applyMembers(stored, members);
  const rate_per_s = sumBy(members, ({ progress }) => progress.rate_per_s ?? 0) || null;
  const interrupted = members.find(({ progress }) => progress.interrupted);
  return {
    ...group,
    ...(interrupted && { reason: interrupted.reason, next_step: interrupted.next_step }),
    progress: {
      rate_per_s,
      seconds_left: rate_per_s && (group.work.total - group.work.done) / rate_per_s,
      missing: "",
      failing: "",
      interrupted: interrupted !== undefined,
    },
    cost: {
      known_usd: sumBy(members, ({ cost }) => cost.known_usd),
      missing_prices: [...new Set(members.flatMap(({ cost }) => cost.missing_prices))],
    },
    members,
  };
}
