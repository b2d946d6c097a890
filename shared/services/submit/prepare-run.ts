import { isStaleCommand } from "../../domain/run/cancel-resume.ts";
import {
  rejectCodeConflict,
  rejectSettingsConflict,
  rejectStateDirectoryConflict,
} from "../../domain/run/conflicts.ts";
import { createRun, markOutputLost } from "../../domain/run/lifecycle.ts";
import { setIdentityUri } from "../../domain/run/relocation.ts";
import { getRunKey, serializeSettings } from "../../domain/run/settings.ts";
import { getCurrentCode, isActive } from "../../domain/run/states.ts";
import { applySubmission, type RunSubmission } from "../../domain/run/submission.ts";
import { acceptTableRequest } from "../../domain/run/table-versions.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Rejection } from "../../schema/problem.ts";
import type { ConfigSource, Run } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { hasLostOutput, isClaimedElsewhere } from "../../store/claims.ts";
import { type StoredRun, updateRun } from "../../store/runs.ts";
import { sha256 } from "../../util/hash.ts";
import { listReuseSources } from "../reuse/match-shards.ts";
import { adoptBatches } from "./adopt-batches.ts";
import { adoptVersions } from "./adopt-versions.ts";
import { checkDataFiles } from "./check-data-files.ts";
import { checkReuseSource } from "./check-reuse-source.ts";
import { inspectOutput, type OutputState } from "./inspect-output.ts";
import { hasStagingArea, resolveIdentity } from "./moved-output.ts";
import { checkPlanVersion } from "./resolve-image.ts";
import { selectVersion } from "./select-version.ts";
import type { ValidatedConfig } from "./validate-config.ts";

export interface Submission
  extends
    RunSubmission,
    Pick<ValidatedConfig, "files" | "programFiles" | "inputDocuments" | "imagePlanVersions"> {
  readonly members: readonly Submission[];
}

/** A run that has been compared with its stored document and with its output. */
export interface PreparedRun extends Pick<Submission, "files" | "programFiles" | "inputDocuments"> {
  readonly stored: StoredRun | undefined;
  readonly run: Run;
  readonly output: OutputState | undefined;
}

export function createSubmission(validated: ValidatedConfig, source: ConfigSource): Submission {
  const notes = [...validated.warnings, ...validated.skippedChecks];
  const members = validated.members.map((member) => createSubmission(member, member.source));
  return { ...validated, source, notes, members };
}

type Preparation = Pick<PreparedRun, "run" | "output"> | Rejection | "conflict" | undefined;

/** Returns the run to store, or undefined for a request that is outdated or has been applied. */
export async function prepareRun(
  stored: Run | undefined,
  submission: Submission,
  context: ServiceContext,
): Promise<Preparation> {
  const spec = await resolveIdentity(submission.spec, stored, context);
  const selection = await selectVersion(stored, { ...submission, spec }, context);
  if (selection === "outdated") return undefined;
  if (selection === "conflict" || "problems" in selection) return selection;
  if ("run" in selection) {
    // The version claims the table when it is reconciled, after its document has been stored.
    const { run } = selection;
    return checkImagePlanVersion(run, submission) ?? { run, output: undefined };
  }
  return prepareAttachedRun(
    stored,
    { ...submission, code: selection.code },
    selection.spec,
    context,
  );
}

async function prepareAttachedRun(
  stored: Run | undefined,
  submission: Submission,
  identifiedSpec: RunSpec,
  context: ServiceContext,
): Promise<Preparation> {
  const { source, code, resume } = submission;
  const spec = await adoptVersions(identifiedSpec, stored, context);
  const { registry, clock, environment } = context;
  const { run_id } = spec;
  const run_key = getRunKey(spec, registry);
  if (stored && (stored.run_key !== run_key || stored.spec.output?.uri !== spec.output?.uri)) {
    return rejectSettingsConflict(
      { run_id, settings: serializeSettings(setIdentityUri(stored.spec, undefined), registry) },
      { run_id, settings: serializeSettings(submission.spec, registry) },
      `the run ID ${JSON.stringify(run_id)}`,
      registry.getTask(spec).outputKey,
    );
  }
  if (stored && resume && isStaleCommand(stored, resume.sentAt)) return undefined;
  if (stored && (await hasLostOutput(stored, context))) {
    const markLost = (current: Run): Run =>
      current.ended_at === stored.ended_at ? markOutputLost(current, clock.now()) : current;
    await updateRun(stored, markLost, context);
    return "conflict";
  }

  const layout = registry.getLayout({ run_key, spec });
  const isAwaitingClaim = spec.revision !== undefined && stored?.reuse === "pending";
  const output =
    layout && !isAwaitingClaim
      ? await inspectOutput({ run_key, spec }, layout, context)
      : undefined;
  if (output && "problems" in output) return output;
  const { ownClaim, ownRoot } = output ?? {};
  if (!stored && !ownClaim && ownRoot && ownRoot.provenance?.code_sha256 !== code.hash) {
    return rejectCodeConflict(submission, ["its published root names other code"], true);
  }
  if (ownClaim && !ownRoot) {
    // Only the state directory that has a local run's staging area may continue it.
    const hasOtherStateDirectory = stored
      ? await isClaimedElsewhere(ownClaim, stored, context)
      : !(await hasStagingArea(ownClaim, { run_key, spec }, context));
    if (hasOtherStateDirectory)
      return rejectStateDirectoryConflict(submission, ownClaim.staging_uri);
  }

  const sourceRejection =
    !stored && !ownClaim && !ownRoot && (await checkReuseSource(spec, context));
  if (sourceRejection) return sourceRejection;

  // Without a document, the claim and the staging area supply the state of an earlier run.
  const { staging_uri } = ownClaim && !environment.runsBatchesLocally ? ownClaim : spec;
  const fields = {
    run_key,
    spec: { ...spec, staging_uri },
    source,
    codes: ownClaim?.codes ?? [code],
    parent_run_id: null,
  };
  const adoption = { isPublished: ownRoot !== undefined, isResume: resume !== undefined };
  const previous =
    stored ?? (await adoptBatches(createRun(fields, registry, clock.now()), adoption, context));
  if ("problems" in previous) return previous;
  const checked = await checkDataFiles(previous, submission, ownRoot?.provenance, context);
  const applied = applySubmission(
    previous,
    { ...submission, ...checked, spec },
    ownRoot && sha256(ownRoot.bytes),
  );
  if ("problems" in applied) return applied;
  let run = layout?.getVersionNumber ? acceptTableRequest(applied, submission) : applied;
  if (!stored && !ownRoot && listReuseSources(spec).length > 0) run = { ...run, reuse: "pending" };
  return checkImagePlanVersion(run, submission) ?? { run, output };
}

function checkImagePlanVersion(
  run: Run,
  { code, imagePlanVersions }: Submission,
): Rejection | undefined {
  const { plan_version = 1 } = run.spec;
  const usesImage = isActive(run.state) && getCurrentCode(run).image === code.image;
  return usesImage ? checkPlanVersion(plan_version, { code, imagePlanVersions }) : undefined;
}
