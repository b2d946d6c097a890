import pMap from "p-map";
import { RESPONSE_SUFFIX } from "../config/code/includes.ts";
import { SCHEMA_FILE } from "../config/templates.ts";
import { getConfigResponseId } from "../domain/run/identity.ts";
import { isUpload } from "../domain/run/locations.ts";
import type { ServiceContext } from "../extension/context.ts";
import { listObjects, REQUEST_CONCURRENCY } from "../ports/object-operations.ts";
import type { ObjectInfo } from "../ports/object-store.ts";
import type { StoredResponse } from "../schema/messages.ts";
import { formatProblem, hasOnlyMissingFiles } from "../schema/problem.ts";
import { formatCommand } from "../util/shell.ts";
import { formatTime } from "../util/time.ts";
import {
  findDataFiles,
  indexPatterns,
  isCopyInProgress,
  listSourcePatterns,
  resemblesConfig,
} from "./config-data-files.ts";
import { reconcileRun } from "./execute/reconcile.ts";
import { readConfigSource } from "./submit/config-source.ts";
import { handleRequestOnce, type RequestOutcome } from "./submit/respond.ts";
import { submitRun } from "./submit/submit-run.ts";

/** How long a config waits for a file that it references, which `cp -r` may upload after it. */
const MISSING_FILE_TIMEOUT_MS = 5 * 60_000;

/** The config cannot be validated yet. No response is stored, so the sweep submits it again. */
class UploadIncompleteError extends Error {}

function isConfigObject(uri: string, { environment: { deployment } }: ServiceContext): boolean {
  if (!deployment || !uri.startsWith(`gs://${deployment.config_bucket}/`)) return false;
  // `init` writes the JSON Schema beside the config, so a copy of its directory includes it.
  if (uri.endsWith(`/${SCHEMA_FILE}`)) return false;
  // A name that starts with a dot belongs to an editor or a file system, such as `._config.yaml`.
  return /\/[^/.][^/]*\.(?:ya?ml|json)$/i.test(uri);
}

/** Submits one generation of a config in the config bucket, and writes the response beside it. */
export async function handleConfigUpload(
  uri: string,
  generation: string,
  context: ServiceContext,
): Promise<void> {
  if (!isConfigObject(uri, context)) return;
  const { objects } = context;
  const info = await objects.stat(uri);
  // A replaced or deleted config is skipped. Its replacement has its own event.
  if (info?.generation !== generation) return;
  if (!isUpload(uri, context.environment) && (await findDataFiles([uri], context)).has(uri)) return;
  const response = await handleRequestOnce(getConfigResponseId(uri, generation), uri, context, () =>
    submitUploadedConfig(info, context),
  ).catch((error: unknown) => {
    if (!(error instanceof UploadIncompleteError)) throw error;
  });
  if (!response) return;
  const previous = await objects.read(uri + RESPONSE_SUFFIX);
  const text = Buffer.from(formatResponse(response, generation));
  // Cloud Storage allows one write a second to a name, so a duplicate event writes nothing.
  if (previous === undefined || !text.equals(previous.bytes)) {
    // If this races with the response to another generation, the sweep corrects the file.
    await objects.write(uri + RESPONSE_SUFFIX, text, previous?.generation ?? null);
  }
  const { problems, run_id } = response;
  if (problems.length === 0 && run_id !== null) await reconcileRun(run_id, context);
}

async function submitUploadedConfig(
  { uri, generation, updatedAt }: ObjectInfo,
  context: ServiceContext,
): Promise<RequestOutcome> {
  const options = { generation, overrides: null, requestedAt: formatTime(updatedAt) };
  const source = await readConfigSource(uri, options, context);
  if (source === undefined) throw new UploadIncompleteError();
  // The client uploads the config last, so none of its files can still arrive.
  const isCopied = !isUpload(uri, context.environment);
  const mayBeCopying = isCopied && context.clock.now() - updatedAt < MISSING_FILE_TIMEOUT_MS;
  // A data file can arrive before the config that includes it.
  const mayBeData = "problems" in source || !resemblesConfig(source.text);
  if (mayBeCopying && mayBeData) throw new UploadIncompleteError();
  if ("problems" in source) return { run_id: null, ...source };
  const patterns = isCopied ? listSourcePatterns(source, context) : [];
  await indexPatterns(uri, patterns, context);
  if (await isCopyInProgress(patterns, updatedAt, context)) throw new UploadIncompleteError();
  const outcome = await submitRun(source, {}, context);
  if (mayBeCopying && hasOnlyMissingFiles(outcome)) throw new UploadIncompleteError();
  return outcome;
}

function formatResponse({ run_id, problems }: StoredResponse, generation: string): string {
  const body =
    problems.length === 0 && run_id !== null
      ? [`Accepted as the run ${run_id}.`, `Follow it with: ${formatCommand("status", run_id)}`]
      : ["Rejected. Nothing was started.", "", ...problems.map(formatProblem)];
  const footer = `This is the response to generation ${generation} of the config. ${formatGenerationCode(generation)}`;
  return [...body, "", `${footer}\n`].join("\n");
}

/** The machine-readable part of a response file. */
function formatGenerationCode(generation: string): string {
  return `[ROOTLAST_GENERATION=${generation}]`;
}

/**
 * Lists the configs whose live generation has no response file. A response that was written before
 * `verifiedBefore`, and after its config, is not read, so an old config costs one listing entry.
 */
export async function listPendingConfigs(
  bucket: string,
  verifiedBefore: number,
  context: ServiceContext,
): Promise<ObjectInfo[]> {
  const infos = await listObjects(context.objects, [`gs://${bucket}/`]);
  const infosByUri = new Map(infos.map((info) => [info.uri, info]));
  const hasResponse = async (config: ObjectInfo): Promise<boolean> => {
    const response = infosByUri.get(config.uri + RESPONSE_SUFFIX);
    if (response === undefined || response.updatedAt < config.updatedAt) return false;
    if (response.updatedAt < verifiedBefore) return true;
    const text = new TextDecoder().decode((await context.objects.read(response.uri))?.bytes);
    return text.trimEnd().endsWith(formatGenerationCode(config.generation));
  };
  const configs = infos.filter(({ uri }) => isConfigObject(uri, context));
  const results = await pMap(configs, hasResponse, { concurrency: REQUEST_CONCURRENCY });
  const pendingConfigs = configs.filter((_, index) => !results[index]);
  const copiedUris = pendingConfigs.flatMap(({ uri }) =>
    isUpload(uri, context.environment) ? [] : uri,
  );
  const dataFiles = await findDataFiles(copiedUris, context);
  return pendingConfigs.filter(({ uri }) => !dataFiles.has(uri));
}
