import { randomUUID } from "node:crypto";
import { basename, dirname, join, relative } from "node:path";
import pMap from "p-map";
import { type CodeFileReference, listAllCodeFiles } from "../config/code/files.ts";
import { parseConfig } from "../config/parse.ts";
import { getConfigResponseId } from "../domain/run/identity.ts";
import {
  getUploadedFileUri,
  getUploadManifestUri,
  getUploadUri,
  isUpload,
} from "../domain/run/locations.ts";
import { getCurrentCode } from "../domain/run/states.ts";
import type { Environment } from "../extension/context.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import type { Deployment } from "../schema/deployment.ts";
import type { Problem } from "../schema/problem.ts";
import type { ProjectManifest } from "../schema/project.ts";
import type { Run } from "../schema/run.ts";
import type { ValidatedConfig } from "../services/submit/validate-config.ts";
import { encodeCompactJson } from "../util/json.ts";
import { isProjectFile } from "../services/submit/pin-program-files.ts";
import { isWithin } from "../util/uri.ts";
import { type LoadedConfig, validateOffline } from "./config-source.ts";
import { createValidationError, RefusedError, throwIfRejected } from "./errors.ts";
import { type ConfigRequest, sendRequest, waitForResponse } from "./request.ts";
import type { Session } from "./session.ts";
import { uploadProgramFiles } from "./upload-program-files.ts";

const UPLOAD_CONCURRENCY = 4;

/** The files that were uploaded with a config never change, so they cannot be its new code. */
export function requireConfigForNewCode(run: Run, environment: Environment): void {
  const { files, program_files = [] } = getCurrentCode(run);
  const uris = [
    ...files.map(({ uri }) => uri),
    program_files.some(isProjectFile) && run.source.uri,
  ];
  if (!uris.some((uri) => uri && isUpload(uri, environment))) return;
  throw createValidationError(
    "The deployment has only the code that was uploaded with this run.",
    "Add the config's path to the command, so that the code beside it is used.",
  );
}

/** Uploads a config's code to a deployment, and then the config. Returns the run's ID. */
export async function uploadConfig(
  request: ConfigRequest,
  loaded: LoadedConfig,
  deployment: Deployment,
  session: Session,
): Promise<string> {
  const signal = session.closeSignal;
  const { uri, overrides, source, context } = loaded;
  const { objects } = context;
  // The functions cannot import users' code, and a credential must not reach the bucket.
  const validated = await validateOffline(loaded);

  // The prefix mirrors the directory tree, so relative paths stay valid. It is unique, so nothing
  // is overwritten and each upload of the same config has its own event.
  const prefix = getUploadUri(deployment, randomUUID());
  const config = throwIfRejected(parseConfig(source, context.registry));
  const { prepareRequirementsUpload } = await import("./requirements.ts");
  const requirements = await prepareRequirementsUpload(session, request, config, context);
  const files = listAllCodeFiles(config);
  const jobFiles = config.taskConfig.programFiles?.filter(isProjectFile) ?? [];
  const baseDirectory = findCommonDirectory(uri, [...files, ...jobFiles]);
  const toUploadUri = (path: string): string => `${prefix}/${relative(baseDirectory, path)}`;
  const uploadFile = async (file: CodeFileReference): Promise<string> =>
    createObject(toUploadUri(file.uri), await readCodeFile(file, uri, objects), objects);
  const codeFiles = files.filter((file) => !requirements.has(file.uri));
  await pMap(codeFiles, uploadFile, { concurrency: UPLOAD_CONCURRENCY });
  await pMap(requirements, ([path, bytes]) => createObject(toUploadUri(path), bytes, objects));

  // A `.yaml` object starts a run. Under any other name, it waits for the request that references it.
  const startsOnUpload = request.action === "run" && overrides === undefined;
  const configUri = toUploadUri(join(dirname(uri), startsOnUpload ? "config.yaml" : "config.held"));
  await uploadProject(configUri, validated, objects);
  await uploadProgramFiles(validated.programFiles, configUri, objects);
  const generation = await createObject(configUri, Buffer.from(source.text), objects);
  try {
    return await (startsOnUpload
      ? waitForResponse(getConfigResponseId(configUri, generation), context, signal)
      : sendRequest({ ...request, config_uri: configUri, overrides }, context, signal));
  } catch (error) {
    if (!(error instanceof RefusedError)) throw error;
    const toLocalPaths = (text: string): string =>
      text
        .replaceAll(configUri, () => uri)
        .replaceAll(`${prefix}/`, () => join(baseDirectory, "/"));
    throw new RefusedError(error.problems.map((problem) => mapProblemText(problem, toLocalPaths)));
  }
}

/** Uploads the local modules and included files, and the manifest that lists them for each run. */
async function uploadProject(
  configUri: string,
  { codesByKey }: ValidatedConfig,
  objects: ObjectStore,
): Promise<void> {
  const manifest: ProjectManifest = { version: 1, runs: {} };
  const contents = new Map<string, Uint8Array>();
  for (const [key, { code, files }] of codesByKey) {
    const { directory_name = "", import_paths = [] } = code.project ?? {};
    const projectFiles = files.filter(({ role }) => role === "project");
    const entries = projectFiles.map(({ name, sha256 }) => ({ name, sha256 }));
    manifest.runs[key] = { directory_name, import_paths, files: entries };
    for (const { sha256, bytes } of projectFiles) {
      contents.set(getUploadedFileUri(configUri, sha256), bytes);
    }
  }
  if (contents.size === 0) return;
  contents.set(getUploadManifestUri(configUri), encodeCompactJson(manifest));
  await pMap(contents, ([uri, bytes]) => createObject(uri, bytes, objects), {
    concurrency: UPLOAD_CONCURRENCY,
  });
}

function findCommonDirectory(configPath: string, files: readonly { uri: string }[]): string {
  let directory = dirname(configPath);
  while (!files.every(({ uri }) => isWithin(uri, directory))) directory = dirname(directory);
  return directory;
}

async function readCodeFile(
  file: CodeFileReference,
  configPath: string,
  objects: ObjectStore,
): Promise<Uint8Array> {
  const content = await objects.read(file.uri);
  if (content) return content.bytes;
  const [cause, fix] = [`${file.uri} does not exist`, `Build ${basename(file.uri)} first.`];
  throw new RefusedError([{ file: configPath, path: file.at.join("."), cause, fix }]);
}

/** Returns the object's generation. */
async function createObject(uri: string, bytes: Uint8Array, objects: ObjectStore): Promise<string> {
  // The prefix is unique, so an existing object comes from a retry of this write.
  const generation =
    (await objects.write(uri, bytes, null)) ?? (await objects.stat(uri))?.generation;
  if (generation === undefined) throw new Error(`${uri} was deleted immediately after its upload.`);
  return generation;
}

function mapProblemText(problem: Problem, mapText: (text: string) => string): Problem {
  const { file, cause, fix } = problem;
  return {
    ...problem,
    ...(file && { file: mapText(file) }),
    cause: mapText(cause),
    fix: mapText(fix),
  };
}
