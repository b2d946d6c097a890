import { applyMembers, isGroup } from "../domain/run/group.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { Run } from "../schema/run.ts";
import { retryOnConflict } from "../util/concurrency.ts";
import { getRunPath, loadRun, saveRun } from "./runs.ts";

/** Each run of the group's config, followed by its follow-ups. Empty for a run that is not a group. */
export async function loadMembers(group: Run, context: ServiceContext): Promise<Run[]> {
  return isGroup(group, context.registry) ? loadDescendants(group, context) : [];
}

async function loadDescendants(run: Run, context: ServiceContext): Promise<Run[]> {
  const descendants = run.follow_ups
    .filter(({ submitted, refusal }) => submitted && refusal === null)
    .map(async ({ run_id }) => {
      const child = (await loadRun(run_id, context))?.run;
      return child ? [child, ...(await loadDescendants(child, context))] : [];
    });
  return (await Promise.all(descendants)).flat();
}

/** The runs that have batches and an output: the members of a group, or else `run` itself. */
export async function expandGroup(run: Run, context: ServiceContext): Promise<Run[]> {
  return isGroup(run, context.registry) ? loadDescendants(run, context) : [run];
}

/** Stores the state that follows from the members, after `update`. Undefined if there is no such group. */
export function refreshGroup(
  groupId: string,
  context: ServiceContext,
  update: (group: Run) => Run = (group) => group,
): Promise<Run | undefined> {
  return retryOnConflict(getRunPath(groupId), async () => {
    const stored = await loadRun(groupId, context);
    if (stored === undefined || !isGroup(stored.run, context.registry)) return undefined;
    const group = applyMembers(stored.run, await loadMembers(stored.run, context));
    return (await saveRun(stored, update(group), context)) ?? "conflict";
  });
}
