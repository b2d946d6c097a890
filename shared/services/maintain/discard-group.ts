import { formatRunCommand } from "../../domain/run/commands.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import { loadMembers } from "../../store/groups.ts";
import { loadRun } from "../../store/runs.ts";
import { hasLiveBatch } from "../execute/poll-batches.ts";
import type { ValidatedConfig } from "../submit/validate-config.ts";
import { discardRun } from "./discard.ts";
import type { OpenStateDirectory } from "./takeover.ts";

/** Applies `discardRun` to a config's run, to its members, and to the members that it no longer has. */
export async function discardRunWithMembers(
  config: ValidatedConfig,
  context: ServiceContext,
  openStateDirectory: OpenStateDirectory,
): Promise<Rejection | undefined> {
  const { run_id } = config.spec;
  const stored = (await loadRun(run_id, context))?.run;
  const storedMembers = stored ? await loadMembers(stored, context) : [];
  for (const member of storedMembers) {
    if (!stored || !(await hasLiveBatch(member, context))) continue;
    const fix = `Stop it first with \`${formatRunCommand(stored, "cancel")}\`.`;
    return createRejection("", `the run ${JSON.stringify(member.run_id)} is running`, fix);
  }
  // With no output in its spec, a run is deleted and a dataset that it published remains.
  const removed = storedMembers
    .filter(
      (run) =>
        run.parent_run_id === run_id &&
        !config.members.some(({ spec }) => spec.run_id === run.run_id),
    )
    .map(({ spec }) => ({ spec: { ...spec, output: null }, code: config.code }));
  for (const runConfig of [...config.members, ...removed, config]) {
    const rejection = await discardRun(runConfig, context, openStateDirectory);
    if (rejection) return rejection;
  }
  return undefined;
}
