import type { Environment } from "../../extension/context.ts";
import type { BatchRef } from "../../schema/batch.ts";
import type { Code, ExecutorSpec, RunSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";

/** A run key has up to 49 characters and a batch ID up to 63, which leaves 6 for the batch number. */
const OWNER_PREFIX_LENGTH = 6;

/** The result is valid in a batch ID, a label, an object name and an annotation's publication ID. */
export function computeRunKey(runId: string, settings: string): string {
  const slug = runId
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-")
    .replace(/^[^a-z]+/, "")
    .slice(0, 32)
    .replace(/-$/, "");
  return `${slug || "run"}-${sha256(JSON.stringify([runId, settings])).slice(0, 16)}`;
}

/**
 * Identifies the control plane that creates a run's batches: the deployment or, without one, the
 * staging URI. Dataproc scopes batch IDs by project and region, which control planes can share.
 * Undefined for a local batch, whose ID is scoped by its state directory.
 */
export function getOwnerId(
  { staging_uri }: RunSpec,
  { runsBatchesLocally, deployment }: Environment,
): string | undefined {
  if (runsBatchesLocally) return undefined;
  const identity = deployment ? [deployment.project, deployment.prefix] : [staging_uri];
  return sha256(JSON.stringify(identity)).slice(0, 32);
}

export function createBatchRef(
  runKey: string,
  batchNumber: number,
  executor: ExecutorSpec,
  ownerId?: string,
): BatchRef {
  const { project, region } = "project" in executor ? executor : { project: null, region: null };
  const ref = { id: `${runKey}-${batchNumber}`, executor: executor.name, project, region };
  if (ownerId === undefined) return ref;
  const id = `${runKey}-${ownerId.slice(0, OWNER_PREFIX_LENGTH)}-${batchNumber}`;
  return { ...ref, id, owner_id: ownerId };
}

/** Undefined for a batch that rootlast did not create. */
export function parseBatchRunKey(batchId: string): string | undefined {
  return /^([a-z0-9-]+-[0-9a-f]{16})(?:-[0-9a-f]{6})?-\d+$/.exec(batchId)?.[1];
}

/** Short enough to store with every attempt. */
export function getCodeId({ hash, image }: Pick<Code, "hash" | "image">): string {
  return sha256(`${hash} ${image ?? ""}`).slice(0, 10);
}

export function getConfigResponseId(uri: string, generation: string): string {
  return sha256(`${uri}#${generation}`).slice(0, 32);
}
