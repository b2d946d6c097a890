import type { Diagnostics, UriReference } from "../../extension/config.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import type { PermanentError } from "../../util/errors.ts";
import { formatPath, type KeyPath, toPath } from "../../util/tree.ts";
import { isGcsUri } from "../../util/uri.ts";

export type ValidationDependencies = Pick<
  ServiceContext,
  "environment" | "registry" | "objects" | "inspector"
> &
  Partial<Pick<ServiceContext, "documents">>;

export interface ValidationContext extends ValidationDependencies {
  /** Forbids every request to Google Cloud. */
  readonly offline: boolean;
  /** Set if the config is being submitted, in which case its run may exist. */
  readonly submission?:
    { readonly isResume: boolean; loadRun(runId: string): Promise<Run | undefined> } | undefined;
}

/** Whether to read `uri`. A rejected URI is never read, since the policy may forbid it. */
export function canAccess(
  { uri, at }: UriReference,
  { offline, environment }: ValidationContext,
  diagnostics: Diagnostics,
): boolean {
  if (diagnostics.hasError(at)) return false;
  const isReachable = !isGcsUri(uri) || (!offline && environment.bucketDirectory === undefined);
  if (!isReachable) diagnostics.skipCheck(`${formatPath(toPath(at))}: ${uri} was not read.`);
  return isReachable;
}

export function rejectUnreadable(
  at: KeyPath,
  { code, message, remedy }: PermanentError,
  diagnostics: Diagnostics,
): undefined {
  return diagnostics.reject(
    at,
    message,
    remedy,
    code === "too_large" ? {} : { code: "unreadable" },
  );
}
