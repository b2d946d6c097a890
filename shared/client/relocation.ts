// Finds the files of local runs after a directory has been moved or copied.
import { existsSync, readdirSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { rebasePath, type RunLocations } from "../domain/run/relocation.ts";
import type { ServiceContext } from "../extension/context.ts";
import { resolveLinks } from "../ports/delete-files.ts";
import type { Run } from "../schema/run.ts";
import { hasClaimAt, storeLocations } from "../store/relocation.ts";
import { parseValidRuns } from "../store/runs.ts";
import { isWithin, listAncestors } from "../util/uri.ts";

/** Oldest first. */
async function listLocalRuns({ documents, registry }: ServiceContext, limit?: number) {
  const orderBy = { field: "created_at", direction: "asc" } as const;
  const query = { collection: "runs", orderBy, ...(limit && { limit }) };
  return parseValidRuns(await documents.query(query), registry);
}

/** Updates the runs that were stored while `stateDirectory` had another path. */
export async function followMovedStateDirectory(
  stateDirectory: string,
  context: ServiceContext,
): Promise<void> {
  const { objects } = context;
  const isMoved = ({ spec }: Run): boolean =>
    resolveLinks(dirname(spec.staging_uri), objects) !== resolveLinks(stateDirectory, objects);
  // The oldest run is updated last, so it shows whether any run remains to be updated.
  if (!(await listLocalRuns(context, 1)).some(isMoved)) return;
  for (const run of (await listLocalRuns(context)).filter(isMoved).toReversed()) {
    const isCopy = existsSync(run.spec.staging_uri);
    const locations = await findLocations(run, stateDirectory, isCopy, context);
    await storeLocations(run, locations, { isCopy }, context);
  }
}

/** The config and the output either moved with the state directory, or stayed where they were. */
async function findLocations(
  run: Run,
  stateDirectory: string,
  isCopy: boolean,
  context: ServiceContext,
): Promise<RunLocations> {
  const previousDirectory = dirname(run.spec.staging_uri);
  const translatePath = (path: string): string =>
    resolve(stateDirectory, relative(previousDirectory, path));
  const [config, output] = [run.source.uri, run.spec.output?.uri];
  const hasMovedClaim =
    output !== undefined && (await hasClaimAt(run, translatePath(output), context));
  const isConfigMoved =
    config !== null &&
    existsSync(translatePath(config)) &&
    (hasMovedClaim || isCopy || !existsSync(config));
  // A project that was copied without its output must not write to the original's.
  const movedDirectories = isConfigMoved
    ? [dirname(previousDirectory), dirname(config)]
    : [previousDirectory];
  const isOutputMoved =
    output !== undefined &&
    (hasMovedClaim || movedDirectories.some((directory) => isWithin(output, directory)));
  return {
    stagingUri: translatePath(run.spec.staging_uri),
    outputUri: isOutputMoved ? translatePath(output) : output,
    configUri: isConfigMoved ? translatePath(config) : config,
  };
}

/** The outermost directory that contained both the run's config and its output, and is now absent. */
export function findMissingDirectory({ source, spec }: Run): string | undefined {
  const missing = listAncestors(source.uri ?? "").find((directory) => !existsSync(directory));
  return missing !== undefined && spec.output && isWithin(spec.output.uri, missing)
    ? missing
    : undefined;
}

/**
 * Searches for the missing directory `from` of `run` among its former siblings, the current directory
 * and its children. If exactly one has the run's config and claim, updates every run under `from`.
 */
export async function followMovedConfigDirectory(
  run: Run,
  from: string,
  context: ServiceContext,
): Promise<void> {
  const listChildren = (parent: string): string[] =>
    readdirSync(parent).map((name) => join(parent, name));
  const getLocations = ({ spec, source }: Run, to: string): RunLocations => ({
    stagingUri: spec.staging_uri,
    outputUri: spec.output ? rebasePath(spec.output.uri, from, to) : undefined,
    configUri: source.uri && rebasePath(source.uri, from, to),
  });
  const cwd = process.cwd();
  const matches: string[] = [];
  for (const candidate of new Set([cwd, ...[cwd, dirname(from)].flatMap(listChildren)])) {
    const { configUri, outputUri = "" } = getLocations(run, candidate);
    if (existsSync(configUri ?? "") && (await hasClaimAt(run, outputUri, context)))
      matches.push(candidate);
  }
  const [to] = matches;
  if (to === undefined || matches.length > 1) return;
  for (const localRun of (await listLocalRuns(context)).toReversed()) {
    const isGroupOfRun = localRun.run_id === run.group_id;
    if (!isGroupOfRun && findMissingDirectory(localRun) !== from) continue;
    await storeLocations(localRun, getLocations(localRun, to), { isCopy: false }, context);
  }
}
