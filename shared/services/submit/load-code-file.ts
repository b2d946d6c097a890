import type { CodeFileReference } from "../../config/code/files.ts";
import { checkResourceUses } from "../../config/policy.ts";
import type { ParsedConfig, UriReference } from "../../extension/config.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import type { Deployment } from "../../schema/deployment.ts";
import { formatBytes, MAX_PACKAGE_BYTES, MAX_TEXT_FILE_BYTES } from "../../schema/limits.ts";
import { catchPermanentError, PermanentError, TooLargeError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { isGcsUri } from "../../util/uri.ts";
import { canAccess, rejectUnreadable, type ValidationContext } from "./validation-context.ts";

/** A config that was not read from this machine's disk must not reference a file on it. */
export function checkDeploymentAccess(
  { uri, at }: UriReference,
  config: ParsedConfig,
  deployment: Deployment,
): void {
  if (isGcsUri(uri)) {
    checkResourceUses([{ kind: "read_prefixes", value: uri, at }], deployment, config.diagnostics);
  } else if (config.uri === null || isGcsUri(config.uri)) {
    const fix = "Store the file beside the config, give its relative path, and send `config_uri`.";
    config.diagnostics.reject(at, "is an absolute path, which a deployment cannot read", fix);
  }
}

/** Returns undefined after recording in the diagnostics why the file was not read. */
export async function loadCodeFile(
  file: CodeFileReference,
  config: ParsedConfig,
  context: ValidationContext,
): Promise<(LoadedFile & CodeFileReference) | undefined> {
  const { diagnostics } = config;
  const { uri, at, role } = file;
  const { deployment } = context.environment;
  if (deployment) checkDeploymentAccess(file, config, deployment);
  if (!canAccess(file, context, diagnostics)) return undefined;
  const maxBytes = role === "package" ? MAX_PACKAGE_BYTES : MAX_TEXT_FILE_BYTES;
  const content = await catchPermanentError(context.objects.read(uri, { maxBytes }));
  if (content instanceof TooLargeError) {
    const fix = "Keep data in a bucket, and large libraries in `requirements`.";
    return diagnostics.reject(at, `is larger than the limit of ${formatBytes(maxBytes)}`, fix);
  }
  if (content instanceof PermanentError) return rejectUnreadable(at, content, diagnostics);
  if (content) return { ...file, bytes: content.bytes, sha256: sha256(content.bytes) };
  if (context.offline && role === "package") {
    diagnostics.skipCheck(`${file.rawValue} is not built yet, so its content was not checked.`);
    return undefined;
  }
  const fix = "Create the file, or correct the path, which is relative to the config's directory.";
  return diagnostics.reject(at, `${uri} does not exist`, fix, { missing_file: true });
}
