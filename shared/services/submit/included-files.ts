import {
  type IncludePattern,
  getProjectPath,
  listIncludePatterns,
  matchesPattern,
  mayMatchWithin,
} from "../../config/code/includes.ts";
import { isSecretPath } from "../../config/code/secret-files.ts";
import { checkResourceUses } from "../../config/policy.ts";
import type { ParsedConfig } from "../../extension/config.ts";
import type { FoundFile } from "../../ports/code-inspector.ts";
import { listObjects } from "../../ports/object-operations.ts";
import { MAX_PROJECT_FILES } from "../../schema/project.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import type { Path } from "../../util/tree.ts";
import { isGcsUri, isWithin } from "../../util/uri.ts";
import { canAccess, rejectUnreadable, type ValidationContext } from "./validation-context.ts";

export interface ProjectFileReference {
  /** The path relative to the config. */
  readonly name: string;
  readonly uri: string;
  readonly at: Path;
  /** False if a directory or a glob matched it. */
  readonly isExplicit: boolean;
}

/** Expands `run.include`. No file below `ignoredUris` or `.rootlast` is ever included. */
export async function listIncludedFiles(
  config: ParsedConfig,
  ignoredUris: readonly string[],
  context: ValidationContext,
): Promise<ProjectFileReference[]> {
  const { diagnostics } = config;
  const { deployment } = context.environment;
  const configUri = config.uri ?? "";
  const isIgnored = (uri: string): boolean =>
    /(?:^|\/)\.rootlast(?:\/|$)/.test(getProjectPath(uri, configUri)) ||
    ignoredUris.some((ignored) => isWithin(uri, ignored) && !isWithin(configUri, ignored));
  const references: ProjectFileReference[] = [];
  for (const pattern of listIncludePatterns(config)) {
    const { at, baseUri, rawValue } = pattern;
    if (deployment && isGcsUri(baseUri)) {
      checkResourceUses([{ kind: "read_prefixes", value: baseUri, at }], deployment, diagnostics);
    }
    if (isIgnored(baseUri)) {
      const cause = `is ${rawValue}, which is in the run's output or in rootlast's state`;
      diagnostics.reject(at, cause, "Remove it, or move the file.");
    }
    if (!canAccess({ uri: baseUri, at }, context, diagnostics)) continue;
    const matches = await catchPermanentError(findMatches(pattern, isIgnored, context));
    if (matches instanceof PermanentError) {
      rejectUnreadable(at, matches, diagnostics);
    } else if (matches.length === 0) {
      const fix = "Create the file, or correct the path, which is relative to the config.";
      diagnostics.reject(at, `is ${rawValue}, which matches no file`, fix, { missing_file: true });
    } else {
      for (const { uri, realUri } of matches) {
        const name = getProjectPath(uri, configUri);
        const reference = { name, uri, at, isExplicit: uri === baseUri };
        if (isSecretPath(uri) || isSecretPath(realUri)) excludeSecretFile(reference, config);
        // The executor and retry settings may change without changing the code.
        else if (reference.isExplicit || uri !== configUri) references.push(reference);
      }
    }
  }
  return references;
}

export function excludeSecretFile(
  { name, at, isExplicit }: ProjectFileReference,
  { diagnostics }: ParsedConfig,
): void {
  const cause = `${name} looks like a credentials file, which is never staged`;
  const fix = "Store credentials in Secret Manager. If the file has none, rename it.";
  if (isExplicit) diagnostics.reject(at, cause, fix);
  else diagnostics.warn(`run.include: ${cause}.`);
}

/** Stops once the count exceeds `MAX_PROJECT_FILES`. */
async function findMatches(
  pattern: IncludePattern,
  isIgnored: (uri: string) => boolean,
  { objects, inspector }: ValidationContext,
): Promise<FoundFile[]> {
  const { baseUri, glob } = pattern;
  let candidates: Iterable<FoundFile>;
  if (inspector && !isGcsUri(baseUri)) {
    const shouldEnter = (uri: string): boolean => mayMatchWithin(uri, pattern) && !isIgnored(uri);
    candidates = await inspector.findFiles(baseUri, shouldEnter);
  } else {
    const isBucket = /^gs:\/\/[^/]+$/.test(baseUri);
    const file = glob === undefined && !isBucket ? await objects.stat(baseUri) : undefined;
    const infos = file ? [file] : await listObjects(objects, [`${baseUri}/`]);
    candidates = infos.map(({ uri }) => ({ uri, realUri: uri }));
  }
  return Iterator.from(candidates)
    .filter(({ uri, realUri }) => matchesPattern(uri, pattern) && ![uri, realUri].some(isIgnored))
    .take(MAX_PROJECT_FILES + 2)
    .toArray();
}
