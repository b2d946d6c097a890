import { isStaleCommand } from "../../domain/run/cancel-resume.ts";
import { applyMembers, isGroup } from "../../domain/run/group.ts";
import { getRunKey } from "../../domain/run/settings.ts";
import { getCurrentCode, isCommitted } from "../../domain/run/states.ts";
import type { Registry, ServiceContext } from "../../extension/context.ts";
import type { Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import { loadMembers } from "../../store/groups.ts";
import { loadRun, type StoredRun } from "../../store/runs.ts";
import { createSubmission, type PreparedRun, prepareRun, type Submission } from "./prepare-run.ts";
import { validateConfig } from "./validate-config.ts";

/** Prepares a group and its members, which are accepted or rejected together. */
export async function prepareGroup(
  stored: StoredRun | undefined,
  submission: Submission,
  context: ServiceContext,
): Promise<PreparedRun[] | Rejection | "conflict"> {
  const { spec, resume, source } = submission;
  if (stored && resume && isStaleCommand(stored.run, resume.sentAt)) return [];
  const storedMembers = stored ? await loadMembers(stored.run, context) : [];
  const followUps = await listResumedFollowUps(storedMembers, submission, context);

  const members: PreparedRun[] = [];
  const problems: Rejection["problems"][number][] = [];
  for (const member of [...submission.members, ...followUps]) {
    const previous = await loadRun(member.spec.run_id, context);
    // After `--new-code`, a member that had already finished has earlier code than its group.
    const keepsFinishedCode = stored !== undefined || resume?.newCode === true;
    const result = await prepareRun(
      previous?.run,
      { ...member, resume, keepsFinishedCode, group_id: spec.run_id },
      context,
    );
    if (result === "conflict") return result;
    if (result && "problems" in result) problems.push(...result.problems);
    else if (result) {
      const parent_run_id = result.run.parent_run_id ?? spec.run_id;
      const run = { ...result.run, parent_run_id, group_id: spec.run_id };
      const { files, programFiles } = member;
      members.push({ ...result, run, stored: previous, files, programFiles });
    }
  }

  const current = stored && storedMembers.length > 0 && applyMembers(stored.run, storedMembers);
  const previous = current || stored?.run;
  const group = previous && addMembers(previous, submission, context.registry);
  const result = await prepareRun(group, submission, context);
  if (result === undefined) return [];
  if (result === "conflict" || "problems" in result) return result;
  if (problems.length > 0) return { problems };
  const isLatest = source.requested_at >= result.run.source.requested_at;
  const follow_ups = submission.followUps.map((followUp) => ({
    ...followUp,
    submitted: true,
    refusal: null,
  }));
  // The state is derived again when the group is reconciled, which `queued` guarantees.
  const hasWork = members.some(({ run }) => !isCommitted(run)) && isCommitted(result.run);
  const run: Run = {
    ...result.run,
    ...(isLatest ? { source, follow_ups } : { follow_ups: stored?.run.follow_ups ?? follow_ups }),
    ...(hasWork && { state: "queued", ended_at: null }),
  };
  return [{ run, stored, output: undefined, files: [], programFiles: [] }, ...members];
}

/** A group of tables may gain members. Any other change of its identity is rejected later. */
function addMembers(group: Run, { spec, members, resume }: Submission, registry: Registry): Run {
  const runIds = new Set(members.map((member) => member.spec.run_id));
  const isExtended =
    resume === undefined &&
    isGroup(group, registry) &&
    group.follow_ups.every(({ run_id }) => runIds.has(run_id)) &&
    members.every(
      ({ spec: { output } }) => output && registry.getFormat(output.format).hasVersions,
    );
  const extendedSpec = { ...group.spec, task: spec.task };
  return isExtended
    ? { ...group, spec: extendedSpec, run_key: getRunKey(extendedSpec, registry) }
    : group;
}

/** A resume also applies to the members' follow-ups that have started and not finished. */
async function listResumedFollowUps(
  storedMembers: readonly Run[],
  { members, resume }: Submission,
  context: ServiceContext,
): Promise<Submission[]> {
  const submissions: Submission[] = [];
  for (const { run_id, source } of resume ? members.flatMap(({ followUps }) => followUps) : []) {
    if (!storedMembers.some((run) => run.run_id === run_id && !isCommitted(run))) continue;
    // The group's validation has reported every error, except that of a dataset which is lost.
    const validated = await validateConfig(source, context);
    if (!("problems" in validated)) submissions.push(createSubmission(validated, source));
  }
  return submissions;
}

/** The submission that repeats the stored config and code of `run` and of its members. */
export async function loadStoredSubmission(run: Run, context: ServiceContext): Promise<Submission> {
  const { source, spec, notes } = run;
  const members = await loadMembers(run, context);
  return {
    source,
    spec,
    notes,
    followUps: run.follow_ups.filter(({ submitted }) => !submitted || members.length > 0),
    members: await Promise.all(members.map((member) => loadStoredSubmission(member, context))),
    code: getCurrentCode(run),
    files: [],
    programFiles: [],
    imageIsDefault: false,
  };
}
