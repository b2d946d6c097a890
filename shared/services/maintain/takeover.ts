// Decides whether `--fresh` may take over an output from the run that claimed or published it.
import { posix } from "node:path";
import { formatRunCommand } from "../../domain/run/commands.ts";
import { getClaimedDirectory } from "../../domain/run/locations.ts";
import { getRunKey } from "../../domain/run/settings.ts";
import { isActive } from "../../domain/run/states.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { resolveLinks } from "../../ports/delete-files.ts";
import type { Claim } from "../../schema/output.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Run } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { readClaim, type StoredClaim } from "../../store/claims.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { loadRun } from "../../store/runs.ts";
import { quoteShellWord } from "../../util/shell.ts";
import { hasLiveBatch, pollBatch } from "../execute/poll-batches.ts";
import { inspectOutput } from "../submit/inspect-output.ts";
import { listDependentClaims } from "./dependents.ts";

/** Opens another local state directory, for reading. */
export type OpenStateDirectory = (stateDirectory: string) => Promise<ServiceContext>;

export interface TakeoverRequest {
  readonly spec: RunSpec;
  readonly layout: OutputLayout;
  readonly context: ServiceContext;
  readonly openStateDirectory: OpenStateDirectory;
}

export interface Takeover {
  readonly storedClaim: StoredClaim | undefined;
  /** The run key in the visible root. */
  readonly publishedRunKey: string | undefined;
}

/** Only reads. The root determines the output's run ID, and the claim does if there is no root. */
export async function checkTakeover(request: TakeoverRequest): Promise<Takeover | Rejection> {
  const { spec, layout, context } = request;
  const { objects, registry } = context;
  const directory = getClaimedDirectory(layout);
  const storedClaim = await readClaim(layout, context);
  const claim = storedClaim?.claim;
  const root = (await layout.readVisibleRoot?.(objects)) ?? (await layout.readRoot(objects));
  const provenance = root?.provenance;

  if (provenance && provenance.run_id !== spec.run_id) {
    const cause = `${directory} belongs to the run ${JSON.stringify(provenance.run_id)}`;
    return createRejection("run.run_id", cause, "Choose another output.");
  }
  if (root === undefined && layout.claimPrefix === "") {
    // A swap replaces one root, so it cannot change between formats whose roots have different paths.
    const { format } = await readDatasetSnapshot(layout.output.uri, context);
    if (format !== null) {
      const cause = `is ${layout.output.format}, which cannot replace the ${registry.getFormat(format).displayName} at ${directory}`;
      return createRejection("storage.backend", cause, "Choose another output.");
    }
  }
  if (root && layout.dataDirectory) await layout.checkAvailable?.(objects, true);
  const isOwnOutput = root ? provenance !== undefined : claim?.run_id === spec.run_id;
  if (!isOwnOutput || (storedClaim && !claim)) {
    const output = await inspectOutput(
      { spec, run_key: getRunKey(spec, registry) },
      layout,
      context,
    );
    if ("problems" in output) return output;
  }
  const dependentClaims = (await listDependentClaims(layout, context)).map(
    (dependent) => dependent.claim,
  );
  for (const existingClaim of claim ? [claim, ...dependentClaims] : dependentClaims) {
    const rejection = await rejectActiveOwner(existingClaim, request);
    if (rejection) return rejection;
  }
  if (claim && claim.run_key === provenance?.run_key) {
    const owner = await findOwner(claim, request);
    if (owner?.run.state === "published" && owner.context !== context) {
      const stateDirectory = posix.dirname(claim.staging_uri);
      return createRejection(
        "",
        `${directory} was published by the run ${JSON.stringify(claim.run_id)} of the state directory ${stateDirectory}`,
        `To replace it, repeat this command with ROOTLAST_HOME=${quoteShellWord(stateDirectory)}. Otherwise choose another output.`,
      );
    }
  }
  return { storedClaim, publishedRunKey: provenance?.run_key };
}

/** Returns a rejection if the run that owns `claim` may be writing or publishing. */
export async function rejectActiveOwner(
  claim: Claim,
  request: TakeoverRequest,
): Promise<Rejection | undefined> {
  const owner = await findOwner(claim, request);
  if (owner === undefined) return undefined;
  const { run, context } = owner;
  const isOtherStateDirectory = context !== request.context;
  const isRunning =
    (await hasLiveBatch(run, context)) ||
    (isOtherStateDirectory && (await mayBePublishing(run, context)));
  if (!isRunning) return undefined;
  const stateDirectory = posix.dirname(claim.staging_uri);
  const prefix = isOtherStateDirectory ? `ROOTLAST_HOME=${quoteShellWord(stateDirectory)} ` : "";
  const command = formatRunCommand(run, run.state === "publishing" ? "wait" : "cancel");
  return createRejection(
    "",
    `the run ${JSON.stringify(run.run_id)} of the state directory ${stateDirectory} is running on ${request.layout.output.uri}`,
    `End it first with \`${prefix}${command}\`.`,
  );
}

/** Between batches no lock shows whether a command is reconciling the run, so assume that one is. */
async function mayBePublishing(run: Run, context: ServiceContext): Promise<boolean> {
  if (!isActive(run.state)) return run.state === "publishing";
  const batch = run.batches.at(-1);
  return (batch && (await pollBatch(batch, context)))?.failure?.kind !== "interrupted";
}

/** Undefined if the claim's state directory has no such run, or that run has another output. */
async function findOwner(
  claim: Claim,
  { spec, layout, context: ownContext, openStateDirectory }: TakeoverRequest,
): Promise<{ run: Run; context: ServiceContext } | undefined> {
  if (!posix.isAbsolute(claim.staging_uri)) return undefined;
  const isSamePath = (first: string, second: string): boolean =>
    resolveLinks(first, ownContext.objects) === resolveLinks(second, ownContext.objects);
  const context = isSamePath(claim.staging_uri, spec.staging_uri)
    ? ownContext
    : await openStateDirectory(posix.dirname(claim.staging_uri));
  const run = (await loadRun(claim.run_id, context))?.run;
  if (run?.run_key !== claim.run_key || run.spec.output === null) return undefined;
  return isSamePath(run.spec.output.uri, layout.output.uri) ? { run, context } : undefined;
}
