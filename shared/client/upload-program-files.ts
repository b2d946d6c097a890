import pMap from "p-map";
import { getProgramManifestUri, getUploadedProgramFileUri } from "../domain/run/program-files.ts";
import { writeIfAbsent } from "../ports/object-operations.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import { isProjectFile, type PinnedFile } from "../services/submit/pin-program-files.ts";
import { copyPinnedFile } from "../services/submit/stage-program-files.ts";
import { encodeCompactJson } from "../util/json.ts";
import { createValidationError } from "./errors.ts";

const UPLOAD_CONCURRENCY = 4;

/** Uploads a job's local files and their manifest, for the config that will be at `configUri`. */
export async function uploadProgramFiles(
  programFiles: readonly PinnedFile[],
  configUri: string,
  objects: ObjectStore,
): Promise<void> {
  const localFiles = programFiles.filter(({ file }) => isProjectFile(file));
  if (localFiles.length === 0) return;
  const uploadFile = async (pinned: PinnedFile): Promise<void> => {
    const destination = getUploadedProgramFileUri(configUri, pinned.file);
    if (await copyPinnedFile(pinned, destination, objects)) return;
    throw createValidationError(
      `${pinned.file.name} changed during its upload.`,
      "Submit the config again.",
    );
  };
  await pMap(localFiles, uploadFile, { concurrency: UPLOAD_CONCURRENCY });
  const manifest = { version: 1, files: localFiles.map(({ file }) => file) };
  await writeIfAbsent(objects, getProgramManifestUri(configUri), encodeCompactJson(manifest));
}
