// Decides whether a config for a versioned table attaches to the current version or starts the next.
import { listCodeChanges } from "../../domain/run/conflicts.ts";
import { createRun } from "../../domain/run/lifecycle.ts";
import { serializeSettings } from "../../domain/run/settings.ts";
import { getCurrentCode, isTerminal } from "../../domain/run/states.ts";
import type { RunSubmission } from "../../domain/run/submission.ts";
import {
  createNextVersion,
  isOutdatedRequest,
  keepTableImage,
  queueTableRequest,
} from "../../domain/run/table-versions.ts";
import { digestShardSettings } from "../../domain/shards/keys.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { readClaim } from "../../store/claims.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { hasLiveBatch } from "../execute/poll-batches.ts";
import { finishPublishing } from "../publish/publish-run.ts";
import { stageStoppedVersion } from "../reuse/stopped-version.ts";
import { checkDataFiles } from "./check-data-files.ts";

export type VersionSelection =
  /** The rules of an immutable dataset apply, to this spec and code. */
  | { readonly spec: RunSpec; readonly code: Code }
  /** The next version, or the running one with the request queued. */
  | { readonly run: Run }
  | Rejection
  | "conflict"
  | "outdated";

export async function selectVersion(
  stored: Run | undefined,
  submission: RunSubmission,
  context: ServiceContext,
): Promise<VersionSelection> {
  const { objects, registry, clock, environment } = context;
  const { spec, source, resume } = submission;
  const layout = registry.getLayout({ run_key: "", spec });
  const storedOutput = stored ? stored.spec.output : spec.output;
  const isSameTable =
    storedOutput?.uri === spec.output?.uri && storedOutput?.format === spec.output?.format;
  if (!layout?.getVersionNumber || !isSameTable) return { spec, code: submission.code };

  const claim = (await readClaim(layout, context))?.claim;
  const revision = stored ? stored.spec.revision : claim?.revision;
  const currentSpec = { ...spec, ...(revision !== undefined && { revision }) };
  const root = await layout.readRoot(objects);
  const isClaimPublished = claim !== undefined && claim.run_key === root?.provenance?.run_key;
  const isOwnClaim = claim?.run_id === spec.run_id;
  // Without a document, the claim describes the current version.
  const current =
    stored ??
    (isOwnClaim
      ? createRun(
          {
            run_key: claim.run_key,
            codes: claim.codes,
            spec: currentSpec,
            source,
            parent_run_id: null,
          },
          registry,
          clock.now(),
        )
      : undefined);
  if (current === undefined) return { spec, code: submission.code };
  const currentCode = getCurrentCode(current);
  const code = resume?.newCode
    ? submission.code
    : keepTableImage(submission, currentCode, current.table);
  const attachment = { spec: currentSpec, code };
  const isOwnRoot = root === undefined || root.provenance?.run_id === spec.run_id;
  const isOwnStagingArea = stored !== undefined && claim?.staging_uri === stored.spec.staging_uri;
  const isAvailable = claim === undefined || (isOwnClaim && (isClaimPublished || isOwnStagingArea));
  if (resume || !isOwnRoot || !isAvailable) return attachment;

  const provenance = root?.provenance?.run_key === current.run_key ? root.provenance : undefined;
  const checked = await checkDataFiles(current, { code }, provenance, context);
  const settings = stored ? serializeSettings(stored.spec, registry) : claim?.settings;
  // Another state directory or deployment has committed a later version.
  const isBehind = isClaimPublished && !isOwnStagingArea && claim.run_key !== current.run_key;
  const hasChanged =
    (isBehind && isTerminal(current.state)) ||
    settings !== serializeSettings(spec, registry) ||
    digestShardSettings(current.spec, registry) !== digestShardSettings(spec, registry) ||
    checked.changedDataFiles !== undefined ||
    listCodeChanges(currentCode, checked.code).length > 0;
  const checkOtherWriters = async (): Promise<Rejection | undefined> => {
    const error = await catchPermanentError(
      Promise.resolve(layout.checkAvailable?.(objects, true)),
    );
    return error instanceof PermanentError ? rejectOutput(error) : undefined;
  };
  // After another writer's commit, the table no longer has the rows of an unchanged config.
  if (!hasChanged) return (provenance && (await checkOtherWriters())) ?? attachment;
  if (isOutdatedRequest(current, source.requested_at)) return "outdated";

  if (stored && !isTerminal(stored.state)) {
    if (stored.state === "publishing") {
      const storedLayout = registry.getLayout(stored) ?? layout;
      const error = await catchPermanentError(finishPublishing(stored, storedLayout, context));
      return error instanceof PermanentError ? rejectOutput(error) : "conflict";
    }
    // A local version with no live batch has been interrupted, and may be superseded.
    if (!environment.runsBatchesLocally || (await hasLiveBatch(stored, context))) {
      return { run: queueTableRequest(stored, submission) };
    }
  }
  const rejection = await checkOtherWriters();
  if (rejection) return rejection;
  const next = { ...submission, code };
  const nextVersion = createNextVersion(current, next, claim?.run_key, registry, clock.now());
  if (stored && stored.state !== "published")
    await stageStoppedVersion(stored, nextVersion, context);
  return { run: nextVersion };
}

function rejectOutput({ message, remedy }: PermanentError): Rejection {
  return createRejection("storage.path", message, remedy);
}
