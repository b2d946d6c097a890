import { cancelRun } from "../../domain/run/cancel-resume.ts";
import { isActive } from "../../domain/run/states.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { loadMembers, refreshGroup } from "../../store/groups.ts";
import { loadRun, updateRun } from "../../store/runs.ts";
import { runPendingActions } from "./pending-actions.ts";

/** Applies a cancel to the members, advances them, and stores the state that follows from theirs. */
export async function reconcileGroup(
  group: Run,
  reconcileMember: (runId: string, context: ServiceContext) => Promise<void>,
  context: ServiceContext,
): Promise<void> {
  const { reconcilesInProcess, runsBatchesLocally } = context.environment;
  if (group.state === "cancelling") await cancelMembers(group, context);
  const errors: unknown[] = [];
  let isMachineBusy = false;
  for (const { run_id, state, owes } of await loadMembers(group, context)) {
    // In a deployment, a running member has its own events.
    if (!owes || (state === "running" && !reconcilesInProcess)) continue;
    // A local batch uses every core, so local members run one at a time.
    if (state === "queued" && isMachineBusy) continue;
    await reconcileMember(run_id, context).catch((error: unknown) => errors.push(error));
    const member = runsBatchesLocally && (await loadRun(run_id, context));
    if (member && isActive(member.run.state)) isMachineBusy = true;
  }
  const refreshed = await refreshGroup(group.run_id, context);
  if (refreshed) await runPendingActions(refreshed, context);
  if (errors.length > 0) throw errors[0];
}

async function cancelMembers(group: Run, context: ServiceContext): Promise<void> {
  // With the time of the request, a member that has been resumed since then is not cancelled.
  const cancelMember = (member: Run): Run => {
    const next = cancelRun(member, group.steered_at ?? "", context.clock.now());
    return "problems" in next ? member : next;
  };
  for (const member of await loadMembers(group, context)) {
    if (isActive(member.state)) await updateRun(member, cancelMember, context);
  }
}
