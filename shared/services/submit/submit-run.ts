import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { isGroup } from "../../domain/run/group.ts";
import { getStagedFileUri } from "../../domain/run/locations.ts";
import { isActive, isCommitted } from "../../domain/run/states.ts";
import type { RunSubmission } from "../../domain/run/submission.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { REQUEST_CONCURRENCY, writeIfAbsent } from "../../ports/object-operations.ts";
import { createRejection, hasOnlyMissingFiles, type Rejection } from "../../schema/problem.ts";
import type { ConfigSource, Run } from "../../schema/run.ts";
import { createClaim, writeClaim } from "../../store/claims.ts";
import { followMovedOutput } from "../../store/relocation.ts";
import { createRunWrite, getRunPath, loadRun, type StoredRun } from "../../store/runs.ts";
import { retryOnConflict } from "../../util/concurrency.ts";
import { rejectNestedClaims } from "./nested-claims.ts";
import { stageInputs } from "./pin-inputs.ts";
import { loadStoredSubmission, prepareGroup } from "./prepare-group.ts";
import { createSubmission, type PreparedRun, prepareRun, type Submission } from "./prepare-run.ts";
import type { RequestOutcome } from "./respond.ts";
import { stageProgramFiles } from "./stage-program-files.ts";
import { validateConfig } from "./validate-config.ts";

interface SubmitRunOptions {
  readonly parent?: Run;
  readonly resume?: NonNullable<RunSubmission["resume"]> & { readonly runId: string };
  /** If the config's files no longer exist, resume this run with its staged code. */
  readonly fallbackRun?: Run;
}

/**
 * Creates the run of a config, or attaches the config to its existing run. It starts no batch. All
 * reads precede the writes, whose order makes a rejection or a crash at any point harmless.
 */
export async function submitRun(
  source: ConfigSource,
  options: SubmitRunOptions,
  context: ServiceContext,
): Promise<RequestOutcome> {
  const { resume, fallbackRun, parent } = options;

  // Parse and validate.
  const validated = await validateConfig(source, context, {
    submission: {
      isResume: resume !== undefined,
      loadRun: async (runId) => (await loadRun(runId, context))?.run,
    },
  });
  let submission: Submission;
  if (!("problems" in validated)) {
    submission = { ...createSubmission(validated, source), resume };
  } else if (fallbackRun && hasOnlyMissingFiles(validated)) {
    submission = { ...(await loadStoredSubmission(fallbackRun, context)), resume };
  } else {
    return { ...validated, run_id: resume?.runId ?? validated.run_id };
  }
  const { run_id } = submission.spec;
  const submissions = [submission, ...submission.members];
  if (resume && resume.runId !== run_id) {
    // A follow-up is resumed with the config that defines it.
    const followUp = submissions
      .flatMap(({ followUps }) => followUps)
      .find((other) => other.run_id === resume.runId);
    if (followUp) return submitRun(followUp.source, options, context);
    const cause = `the config is for the run ${JSON.stringify(run_id)}`;
    const fix = "Give the config of the run to resume.";
    return { run_id: resume.runId, ...createRejection("run.run_id", cause, fix) };
  }

  for (const pending of submissions) await followMovedOutput(pending.spec, pending.source, context);
  const rejection = await retryOnConflict(getRunPath(run_id), async () => {
    // Compare with the stored runs and with the outputs.
    const stored = await loadRun(run_id, context);
    const runs = isGroup(submission, context.registry)
      ? await prepareGroup(stored, submission, context)
      : await prepareSingleRun(stored, submission, parent, context);
    if (!Array.isArray(runs)) return runs;
    for (const prepared of runs) {
      const failure = await stageAndClaim(prepared, context);
      if (failure) return failure;
    }
    const nestingFailure = await rejectNestedClaims(runs, context);
    if (nestingFailure) return nestingFailure;

    // Create or update, in one commit, so that a group starts completely or not at all.
    if (runs.every((prepared) => isDeepStrictEqual(prepared.run, prepared.stored?.run)))
      return undefined;
    const writes = runs.map((prepared) => createRunWrite(prepared.stored, prepared.run, context));
    return (await context.documents.commit(writes)) ? undefined : "conflict";
  });
  return { run_id, problems: rejection?.problems ?? [] };
}

async function prepareSingleRun(
  stored: StoredRun | undefined,
  submission: Submission,
  parent: Run | undefined,
  context: ServiceContext,
): Promise<PreparedRun[] | Rejection | "conflict"> {
  const result = await prepareRun(stored?.run, submission, context);
  if (result === undefined) return [];
  if (result === "conflict" || "problems" in result) return result;
  const run = {
    ...result.run,
    parent_run_id: result.run.parent_run_id ?? parent?.run_id ?? null,
    ...(parent?.group_id && { group_id: parent.group_id }),
  };
  const { files, programFiles, inputDocuments } = submission;
  return [{ ...result, run, stored, files, programFiles, inputDocuments }];
}

/** Returns "conflict" if the claim has changed since it was read. */
async function stageAndClaim(
  prepared: PreparedRun,
  context: ServiceContext,
): Promise<Rejection | "conflict" | undefined> {
  const { run, stored, output } = prepared;
  const { objects, registry } = context;
  // A stopped run also takes the config's spec, whose inputs a later resume reads.
  if (!isCommitted(run)) await stageInputs(run, prepared.inputDocuments ?? [], context);
  if (stored && !isActive(run.state)) return undefined;
  const files = new Map(prepared.files.map((file) => [getStagedFileUri(run, file), file]));
  await pMap(files, ([uri, { bytes }]) => writeIfAbsent(objects, uri, bytes), {
    concurrency: REQUEST_CONCURRENCY,
  });
  const stagingError = await stageProgramFiles(run, prepared.programFiles, objects);
  if (stagingError) return stagingError;
  const { ownClaim, ownRoot } = output ?? {};
  const claim = { ...createClaim(run, registry), replaces: ownClaim?.replaces };
  // Attaching to a published dataset does not take it from the state directory that owns it.
  if (ownClaim && ownRoot && !run.spec.identity_uri) claim.staging_uri = ownClaim.staging_uri;
  if (output && !(await writeClaim(claim, output.layout, output.storedClaim, context))) {
    return "conflict";
  }
  return undefined;
}
