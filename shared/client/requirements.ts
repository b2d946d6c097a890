// Prepares a config's requirements for a deployment, whose functions cannot resolve them.
import { listCodeFiles } from "../config/code/files.ts";
import { listRunConfigs, parseConfig } from "../config/parse.ts";
import { resolveConfig } from "../config/resolve.ts";
import { rejectCodeConflict } from "../domain/run/conflicts.ts";
import { getCurrentCode, isCommitted } from "../domain/run/states.ts";
import type { ParsedConfig } from "../extension/config.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { LoadedFile } from "../ports/code-inspector.ts";
import type { RequirementInputs } from "../ports/requirements-resolver.ts";
import {
  getRequirementsSummaryUri,
  RequirementsSummary,
  summarizeLock,
} from "../schema/requirements-lock.ts";
import type { QualifiedImage } from "../schema/worker.ts";
import {
  isUnlockedWith,
  listRequirementSources,
  readRequirementInputs,
  readStagedLock,
} from "../services/submit/load-requirements.ts";
import { usesLockedImage } from "../services/submit/validate-requirements.ts";
import { loadRun } from "../store/runs.ts";
import { sha256 } from "../util/hash.ts";
import { loadConfig } from "./config-source.ts";
import { createValidationError, RefusedError, throwIfRejected } from "./errors.ts";
import { Images, rejectRequirementsError } from "./images.ts";
import type { ConfigRequest } from "./request.ts";
import type { Session } from "./session.ts";

/** Undefined if the config has no requirements. The rest of the config may be invalid. */
async function loadRequirementInputs(
  config: ParsedConfig,
  { objects }: Pick<ServiceContext, "objects">,
): Promise<RequirementInputs | undefined> {
  const files: LoadedFile[] = [];
  for (const file of listCodeFiles(config)) {
    if (file.role !== "module" && file.role !== "requirements") continue;
    const bytes = (await objects.read(file.uri))?.bytes;
    if (bytes) files.push({ ...file, bytes, sha256: sha256(bytes) });
    else if (file.role === "requirements") {
      const fix = "Create it, or correct `requirements`.";
      throw createValidationError(`${file.uri} does not exist`, fix);
    }
  }
  const sources = listRequirementSources(files);
  return rejectRequirementsError(readRequirementInputs(sources, config.uri, objects));
}

/** Builds the image for the config's requirements if needed, and returns the key of its record. */
async function prepareImage(
  session: Session,
  request: ConfigRequest,
  config: ParsedConfig,
  inputs: RequirementInputs,
  context: ServiceContext,
): Promise<string | undefined> {
  if (!usesLockedImage(resolveConfig(config, context, true))) return undefined;
  const run = (await loadRun(config.taskConfig.runId ?? "", context))?.run;
  const code = run && getCurrentCode(run);
  if (code && isUnlockedWith(code, inputs)) return undefined;
  const stored = run && (await readStagedLock(run, context.objects));
  const earlier = code?.lock;
  const images = new Images(session, (text) => process.stderr.write(`${text}\n`));
  const acceptsNewCode = request.action === "resume" && request.new_code === true;
  if (!run || acceptsNewCode) return (await images.prepare({ inputs, earlier, stored })).key;

  // The run keeps its image, so nothing is built.
  if (earlier?.inputs_sha256 === inputs.sha256) {
    const { lock } = await images.getLock({ inputs, earlier, stored });
    if (summarizeLock(lock).sha256 === earlier.sha256) return undefined;
  }
  throw new RefusedError(rejectCodeConflict(run, ["the requirements"], isCommitted(run)).problems);
}

/**
 * Returns the content to upload for the config's requirements, by local path: their summary, and a
 * copy of the requirements file without credentials.
 */
export async function prepareRequirementsUpload(
  session: Session,
  request: ConfigRequest,
  config: ParsedConfig,
  context: ServiceContext,
): Promise<Map<string, Uint8Array>> {
  const uploads = new Map<string, Uint8Array>();
  for (const runConfig of listRunConfigs(config)) {
    const inputs = await loadRequirementInputs(runConfig, context);
    if (inputs === undefined || uploads.has(getRequirementsSummaryUri(inputs.entryUri))) continue;
    const imageKey = await prepareImage(session, request, runConfig, inputs, context);
    const summary = RequirementsSummary.parse({ ...inputs, imageKey });
    uploads.set(getRequirementsSummaryUri(inputs.entryUri), Buffer.from(JSON.stringify(summary)));
    if (runConfig.taskConfig.requirements !== undefined) {
      uploads.set(inputs.entryUri, Buffer.from(summary.text));
    }
  }
  return uploads;
}

/** Builds and qualifies the image for a config's requirements, unless it exists. */
export async function buildImageForConfig(
  session: Session,
  config: string,
  log: (text: string) => void,
): Promise<QualifiedImage> {
  const { uri, source, context } = await loadConfig(session, config, {});
  const parsed = throwIfRejected(parseConfig(source, context.registry));
  const inputs = await loadRequirementInputs(listRunConfigs(parsed)[0] ?? parsed, context);
  if (inputs === undefined) {
    throw createValidationError(
      `${uri} has no requirements, so it needs no image of its own`,
      "To add libraries, list them in a file beside it, and set `requirements` to that file's path.",
    );
  }
  const images = new Images(session, log);
  return images.qualify((await images.prepare({ inputs })).image);
}
