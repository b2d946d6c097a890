import pMap from "p-map";
import { getCodeId } from "../../domain/run/identity.ts";
import { applyProgress, createSuccessState, endRun } from "../../domain/run/lifecycle.ts";
import { getStagedRootUri } from "../../domain/run/locations.ts";
import { preparePublication } from "../../domain/run/publication.ts";
import { isActive } from "../../domain/run/states.ts";
import { recordTableVersion } from "../../domain/run/table-versions.ts";
import type { ShardProgress } from "../../domain/shards/progress.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { deleteContained } from "../../ports/delete-files.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { ObjectInfo } from "../../ports/object-store.ts";
import type { Run } from "../../schema/run.ts";
import { invalidateAttempts } from "../../store/blocks.ts";
import { describeObservations, readObservations } from "../../store/observations.ts";
import { saveRun, type StoredRun, updateRun } from "../../store/runs.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { checkCommittedAttempts } from "./check-attempts.ts";
import { readCommitInputs } from "./commit-inputs.ts";
import { commitRoot } from "./commit-root.ts";
import { prepareShardIndex } from "./shard-keys.ts";

/** Documents are generated as they are written, so this also bounds how many are in memory. */
const WRITE_CONCURRENCY = 4;

/** Publishes a run whose work is complete, unless an attempt is corrupt or a cancel commits first. */
export async function publishRun(
  stored: StoredRun,
  layout: OutputLayout,
  progress: ShardProgress,
  context: ServiceContext,
): Promise<void> {
  const { run } = stored;
  const { clock } = context;
  const staged = await stageRoot(run, layout, progress, context);
  if (staged === undefined) return;
  const { root, supersededFiles } = staged;

  // This commit orders publication against cancellation: a later cancel is rejected.
  const root_sha256 = sha256(root);
  const startPublishing = (current: Run): Run =>
    // `--fresh` may have replaced the run with one that has the same run key.
    isActive(current.state) && current.created_at === run.created_at
      ? {
          ...applyProgress(current, progress, clock.now()),
          state: "publishing",
          failures: [],
          waiting: null,
          root_sha256,
        }
      : current;
  const saved =
    (await saveRun(stored, startPublishing(run), context)) ??
    (await updateRun(run, startPublishing, context));
  if (saved?.state === "publishing" && saved.root_sha256 === root_sha256) {
    await commitAndEndRun(saved, layout, root, context);
    // A conversion leaves a second copy of each shard. After a crash here, `gc` deletes them.
    await catchPermanentError(deleteContained(layout.output.uri, supersededFiles, context));
  }
}

/**
 * Writes the documents and a staged copy of the root, or invalidates the corrupt attempts. Separate
 * from `publishRun`, so that the listing is freed before the files are moved.
 */
async function stageRoot(
  run: Run,
  layout: OutputLayout,
  progress: ShardProgress,
  context: ServiceContext,
): Promise<{ root: Uint8Array; supersededFiles: ObjectInfo[] } | undefined> {
  const { objects, registry } = context;
  const { valid, corrupt, supersededFiles } = await checkCommittedAttempts(
    run,
    layout,
    progress,
    { checksums: true },
    objects,
  );
  if (corrupt.length > 0) return void (await invalidateAttempts(run, corrupt, context));

  const usedCodes = run.codes.filter((code) => valid.codeIds.has(getCodeId(code)));
  const [inputs, observed, generateShardIndex] = await Promise.all([
    readCommitInputs(run, layout, valid, progress.schemaVersion, context),
    readObservations(run, usedCodes, objects).then(describeObservations),
    prepareShardIndex(run, valid, progress.schemaVersion, context),
  ]);
  let root: Uint8Array = new Uint8Array();
  await pMap(
    preparePublication(run, layout, valid, inputs, registry, observed, generateShardIndex),
    (file) => {
      if ("path" in file)
        return writeIfAbsent(objects, `${layout.output.uri}/${file.path}`, file.bytes);
      root = file.root;
      return writeIfAbsent(objects, getStagedRootUri(run, sha256(root)), root);
    },
    { concurrency: WRITE_CONCURRENCY },
  );
  return { root, supersededFiles };
}

/** Continues a run in `publishing`, whose publisher may have crashed at any point. */
export async function finishPublishing(
  run: Run,
  layout: OutputLayout,
  context: ServiceContext,
): Promise<void> {
  const { objects } = context;
  const stagedUri = getStagedRootUri(run, run.root_sha256 ?? "");
  for (const readRoot of [() => objects.read(stagedUri), () => layout.readRoot(objects)]) {
    const root = await readRoot();
    if (root && sha256(root.bytes) === run.root_sha256) {
      return commitAndEndRun(run, layout, root.bytes, context);
    }
  }
  throw new PermanentError(
    `The staged copy of the root, ${stagedUri}, is missing or corrupt.`,
    "Keep the staging area until runs end.",
  );
}

async function commitAndEndRun(
  run: Run,
  layout: OutputLayout,
  bytes: Uint8Array,
  context: ServiceContext,
): Promise<void> {
  const root = await commitRoot(run, layout, bytes, context);
  const versionNumber = layout.getVersionNumber?.(bytes);
  const now = context.clock.now();
  const markPublished = (current: Run): Run =>
    current.state === "publishing" && current.root_sha256 === run.root_sha256
      ? endRun(
          { ...recordTableVersion(current, versionNumber, now), root },
          createSuccessState("published"),
          now,
        )
      : current;
  await updateRun(run, markPublished, context);
}
