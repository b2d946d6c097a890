// Each version of a table is a run with its own run key. It replaces the document of its predecessor.
import type { Registry } from "../../extension/context.ts";
import type { TableState } from "../../schema/reuse.ts";
import type { Run } from "../../schema/run.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { formatTime } from "../../util/time.ts";
import { isStaleCommand } from "./cancel-resume.ts";
import { getCodeId } from "./identity.ts";
import { createRun, requestBatchStop } from "./lifecycle.ts";
import { getRunKey } from "./settings.ts";
import { dropQueuedRequest, getLastBatchNumber, isActive, isCommitted } from "./states.ts";
import type { RunSubmission } from "./submission.ts";

/** These bound the size of the run document. */
const MAX_LISTED_VERSIONS = 50;
const MAX_EARLIER_RUN_KEYS = 1000;

/** Returns the submitted code with the table's image, unless the config's requirements or `image_uri` changed. */
export function keepTableImage(
  { code, imageIsDefault }: Pick<RunSubmission, "code" | "imageIsDefault">,
  current: Code,
  table: TableState | undefined,
): Code {
  const isKept =
    code.lock?.sha256 === current.lock?.sha256 &&
    (code.lock !== undefined || (imageIsDefault && (table?.uses_default_image ?? true)));
  if (!isKept) return code;
  const { image, worker_version, worker_build } = current;
  return image === null || code.image === null
    ? code
    : { ...code, image, worker_version, worker_build };
}

/**
 * Whether a request was sent before the last accepted one, or before the cancel of a stopped
 * version. Otherwise a redelivery would start the next version if an input had changed meanwhile.
 */
export function isOutdatedRequest(run: Run, requestedAt: string): boolean {
  const isStopped = !isActive(run.state) && !isCommitted(run);
  return (
    requestedAt < (run.table?.accepted_at ?? run.source.requested_at) ||
    (isStopped && isStaleCommand(run, requestedAt))
  );
}

export function acceptTableRequest(
  run: Run,
  { source, imageIsDefault }: Pick<RunSubmission, "source" | "imageIsDefault">,
): Run {
  const { requested_at } = source;
  const table = run.table ?? {
    accepted_at: requested_at,
    uses_default_image: imageIsDefault,
    earlier_run_keys: [],
    versions: [],
  };
  const accepted_at = requested_at > table.accepted_at ? requested_at : table.accepted_at;
  return { ...dropQueuedRequest(run, requested_at), table: { ...table, accepted_at } };
}

/** Replaces any earlier queued request, since only the newest config and inputs matter. */
export function queueTableRequest(run: Run, submission: RunSubmission): Run {
  const queued_request = { source: submission.source, rejection: null };
  return { ...acceptTableRequest(run, submission), queued_request };
}

/** `previous` keeps its batches, so that they are still stopped, closed and counted in the cost. */
export function createNextVersion(
  previous: Run,
  submission: RunSubmission,
  claimedRunKey: string | undefined,
  registry: Registry,
  now: number,
): Run {
  const { source, code, imageIsDefault } = submission;
  // The predecessor's key makes the run key unique, also when a config returns to earlier settings.
  const revision = sha256(`${previous.run_key} ${claimedRunKey} ${getCodeId(code)}`).slice(0, 16);
  const spec: RunSpec = { ...submission.spec, revision };
  const { parent_run_id, group_id, earlier_usage, unannounced, table } = previous;
  const fields = { run_key: getRunKey(spec, registry), spec, source, codes: [code], parent_run_id };
  return {
    ...createRun(fields, registry, now),
    ...(group_id !== undefined && { group_id }),
    notes: [...submission.notes],
    batches: requestBatchStop(previous).batches,
    counts_after_batch: getLastBatchNumber(previous),
    earlier_usage,
    unannounced,
    // A cancel that was sent before this request does not apply to this version.
    steered_at: formatTime(Date.parse(source.requested_at) - 1),
    reuse: "pending",
    table: {
      accepted_at: source.requested_at,
      uses_default_image: imageIsDefault,
      ...(claimedRunKey !== undefined && { replaced_run_key: claimedRunKey }),
      earlier_run_keys: [...(table?.earlier_run_keys ?? []), previous.run_key].slice(
        -MAX_EARLIER_RUN_KEYS,
      ),
      versions: table?.versions ?? [],
    },
  };
}

/** Adds the run's commit to the version history. `number` is undefined for an immutable format. */
export function recordTableVersion(run: Run, number: number | undefined, now: number): Run {
  const { table, reuse, work } = run;
  if (table === undefined || number === undefined) return run;
  const version = {
    number,
    committed_at: formatTime(now),
    shard_count: work.total,
    reused_count: typeof reuse === "object" ? reuse.reused_count : 0,
  };
  const versions = [...table.versions.filter((other) => other.number < number), version];
  return { ...run, table: { ...table, versions: versions.slice(-MAX_LISTED_VERSIONS) } };
}
