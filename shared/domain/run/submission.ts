import { isDeepStrictEqual } from "node:util";
import type { Rejection } from "../../schema/problem.ts";
import type { ConfigSource, FollowUp, Run } from "../../schema/run.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { resumeRun } from "./cancel-resume.ts";
import { listCodeChanges, rejectCodeConflict } from "./conflicts.ts";
import { getCodeId } from "./identity.ts";
import { keepSettingsText } from "./settings.ts";
import { omitProgramFiles } from "./program-files.ts";
import { getCurrentCode, isCommitted } from "./states.ts";

/** A validated config whose run key equals that of the run that it is applied to. */
export interface RunSubmission {
  readonly source: ConfigSource;
  readonly spec: RunSpec;
  readonly code: Code;
  /** The unstaged files that the run has read, and whose content is now different. */
  readonly changedDataFiles?: readonly string[];
  readonly imageIsDefault: boolean;
  /** A finished run then keeps its code, instead of rejecting a config whose code differs. */
  readonly keepsFinishedCode?: boolean;
  /** For suggested commands. */
  readonly group_id?: string;
  readonly followUps: readonly FollowUp[];
  readonly notes: readonly string[];
  readonly resume?: { readonly sentAt: string; readonly newCode: boolean } | undefined;
}

/** Follow-ups of earlier configs that are kept. It bounds the size of the run document. */
const MAX_EARLIER_FOLLOW_UPS = 4;

/**
 * Returns the run after `submission`. `publishedRootSha256` is set if storage has this run's root.
 * Only a resume restarts a run, and only a resume with `newCode` changes its code.
 */
export function applySubmission(
  previous: Run,
  submission: RunSubmission,
  publishedRootSha256: string | undefined,
): Run | Rejection {
  const { source, spec, resume } = submission;
  const isFinished = isCommitted(previous) || publishedRootSha256 !== undefined;
  const codes = updateCodes(previous, submission, isFinished);
  if ("problems" in codes) return codes;

  // A config that is delivered late must not override a newer one.
  const isLatest = resume !== undefined || source.requested_at >= previous.source.requested_at;
  let run = { ...previous, codes };
  if (isLatest && !isCommitted(previous)) {
    run = {
      ...run,
      source,
      spec: {
        ...spec,
        task: keepSettingsText(spec.task, previous.spec.task),
        staging_uri: previous.spec.staging_uri,
      },
      labels: spec.labels,
      notes: [...submission.notes],
      // A follow-up that has not started is kept only if this config also requests it.
      follow_ups: run.follow_ups.filter(({ submitted }) => submitted),
    };
  }
  if (isLatest || isCommitted(previous)) {
    run = submission.followUps.reduce(addFollowUp, run);
    const maxCount = Math.max(1, submission.followUps.length) + MAX_EARLIER_FOLLOW_UPS;
    run = { ...run, follow_ups: run.follow_ups.slice(-maxCount) };
  }
  if (resume) run = resumeRun(run, resume.sentAt);
  if (publishedRootSha256 === undefined || run.state !== "queued") return run;
  const work = { ...run.work, done: run.work.total };
  return { ...run, state: "publishing", root_sha256: publishedRootSha256, work, waiting: null };
}

function updateCodes(run: Run, submission: RunSubmission, isFinished: boolean): Code[] | Rejection {
  const hasStaleData = submission.changedDataFiles !== undefined && !submission.resume;
  if (isFinished && submission.keepsFinishedCode && !hasStaleData) return run.codes;
  const current = getCurrentCode(run);
  const acceptsNewCode = submission.resume?.newCode === true && !isFinished;
  // A run keeps its image when the deployment's default changes.
  const keepsImage = submission.imageIsDefault && !acceptsNewCode;
  // A job that began without pinned files has nothing to compare them with.
  const staysUnpinned = submission.code.program_files && !current.program_files && !acceptsNewCode;
  const requested = staysUnpinned ? { ...current, image: submission.code.image } : submission.code;
  const code = keepsImage ? { ...requested, image: current.image } : requested;
  const { changedDataFiles } = submission;
  const changes = changedDataFiles
    ? [...listCodeChanges(current, { ...code, hash: current.hash }), ...changedDataFiles]
    : listCodeChanges(current, code);
  if (changes.length === 0) {
    const { project } = code;
    if (project === undefined || isFinished) return run.codes;
    // The project's directory, or a module within it, may have been moved.
    const files = current.files.map((file) =>
      file.role === "module" ? (code.files.find(({ name }) => name === file.name) ?? file) : file,
    );
    return run.codes.with(-1, { ...current, files, project });
  }
  if (!acceptsNewCode) return rejectCodeConflict(submission, changes, isFinished);
  // No batch runs earlier code, and the size of a run document is limited.
  const earlierCodes = run.codes
    .filter((other) => getCodeId(other) !== getCodeId(code))
    .map(omitProgramFiles)
    .map((other) => ({ ...other, files: other.files.filter(({ role }) => role !== "project") }));
  return [...earlierCodes, code];
}

/** Submitting a follow-up again only attaches to its run, so a newer config may always do so. */
function addFollowUp(run: Run, { run_id, source }: FollowUp): Run {
  const existing = run.follow_ups.find((other) => other.run_id === run_id);
  if (existing && existing.source.requested_at > source.requested_at) return run;
  if (isDeepStrictEqual(existing?.source, source)) return run;
  const others = run.follow_ups.filter((other) => other !== existing);
  return { ...run, follow_ups: [...others, { run_id, source, submitted: false, refusal: null }] };
}
