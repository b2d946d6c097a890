import { getClaimUri, getRunStagingUri } from "../domain/run/locations.ts";
import { serializeSettings } from "../domain/run/settings.ts";
import type { Registry, ServiceContext } from "../extension/context.ts";
import type { OutputLayout } from "../extension/output-format.ts";
import { listObjects } from "../ports/object-operations.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import { Claim } from "../schema/output.ts";
import type { Run, RunRef } from "../schema/run.ts";
import { RunVersions } from "../schema/spec.ts";
import { encodeIndentedJson, tryParseJson } from "../util/json.ts";

export interface StoredClaim {
  /** Undefined if the object is corrupt. */
  readonly claim: Claim | undefined;
  readonly generation: string;
}

export async function readClaim(
  layout: OutputLayout,
  { objects }: Pick<ServiceContext, "objects">,
): Promise<StoredClaim | undefined> {
  const content = await objects.read(getClaimUri(layout));
  return content && { claim: tryParseJson(Claim, content.bytes), generation: content.generation };
}

export function createClaim(run: RunRef & Pick<Run, "codes">, registry: Registry): Claim {
  const { run_key, spec, codes } = run;
  const { run_id, staging_uri, revision } = spec;
  const settings = serializeSettings(spec, registry);
  const versions = { ...RunVersions.parse(spec), revision };
  return { version: 1, run_id, run_key, settings, staging_uri, codes, ...versions };
}

/** Returns false if the object is no longer `previous`. */
export async function writeClaim(
  claim: Claim,
  layout: OutputLayout,
  previous: StoredClaim | undefined,
  { objects }: Pick<ServiceContext, "objects">,
): Promise<boolean> {
  const bytes = encodeIndentedJson(claim);
  if (previous?.claim && Buffer.compare(bytes, encodeIndentedJson(previous.claim)) === 0)
    return true;
  return (
    (await objects.write(getClaimUri(layout), bytes, previous?.generation ?? null)) !== undefined
  );
}

/** Whether another state directory has taken over the output of `run`, under the same run key. */
export async function isClaimedElsewhere(
  { run_key, staging_uri }: Claim,
  { spec }: RunRef,
  { environment, objects }: ServiceContext,
): Promise<boolean> {
  if (!environment.runsBatchesLocally || staging_uri === spec.staging_uri) return false;
  const ownerStagingUri = getRunStagingUri({ run_key, spec: { ...spec, staging_uri } });
  return (await listObjects(objects, [`${ownerStagingUri}/`])).length > 0;
}

/** Whether storage has a root that the run with `runKey` published. */
export async function hasOwnRoot(
  runKey: string,
  layout: OutputLayout,
  objects: ObjectStore,
): Promise<boolean> {
  return (await layout.readRoot(objects))?.provenance?.run_key === runKey;
}

/** Whether the run's state is `published` although storage does not have its root. */
export async function hasLostOutput(
  run: Run,
  { objects, registry }: ServiceContext,
): Promise<boolean> {
  const layout = run.state === "published" && registry.getLayout(run);
  return layout ? !(await hasOwnRoot(run.run_key, layout, objects)) : false;
}
