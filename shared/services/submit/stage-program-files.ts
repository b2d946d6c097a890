import pMap from "p-map";
import { getStagedProgramFileUri } from "../../domain/run/program-files.ts";
import { getCurrentCode } from "../../domain/run/states.ts";
import { writeIfAbsent } from "../../ports/object-operations.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { formatPath, toPath } from "../../util/tree.ts";
import { isGcsUri } from "../../util/uri.ts";
import type { PinnedFile } from "./pin-program-files.ts";

/** Low, because each local file is in memory while it is written. */
const STAGING_CONCURRENCY = 8;

/** Returns false if the source no longer has the pinned content. */
export async function copyPinnedFile(
  { file, source }: PinnedFile,
  destination: string,
  objects: ObjectStore,
): Promise<boolean> {
  if (await objects.stat(destination)) return true;
  if (source instanceof Uint8Array) {
    await writeIfAbsent(objects, destination, source);
    return true;
  }
  const { uri, generation } = source;
  if (objects.copy && isGcsUri(uri)) return objects.copy(uri, generation, destination);
  const content = await objects.read(uri, { generation });
  if (content === undefined || sha256(content.bytes) !== file.sha256) return false;
  await writeIfAbsent(objects, destination, content.bytes);
  return true;
}

/** Copies the pinned generation of each file of a job to the run's staging area. */
export async function stageProgramFiles(
  run: Run,
  files: readonly PinnedFile[],
  objects: ObjectStore,
): Promise<Rejection | undefined> {
  if (getCurrentCode(run).program_files === undefined) return undefined;
  const stageOrReject = async (pinned: PinnedFile): Promise<Rejection["problems"]> => {
    const destination = getStagedProgramFileUri(run, pinned.file);
    const result = await catchPermanentError(copyPinnedFile(pinned, destination, objects));
    if (result === true) return [];
    const [cause, fix] =
      result instanceof PermanentError
        ? [result.message, result.remedy]
        : [
            `${pinned.file.name} changed while the run was being submitted`,
            "Submit the config again.",
          ];
    return createRejection(formatPath(toPath(pinned.at)), cause, fix).problems;
  };
  const problems = (await pMap(files, stageOrReject, { concurrency: STAGING_CONCURRENCY })).flat();
  return problems.length > 0 ? { problems } : undefined;
}
