import { posix } from "node:path";
import { getCurrentCode } from "../../domain/run/states.ts";
import type { RunSubmission } from "../../domain/run/submission.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Provenance } from "../../schema/output.ts";
import type { Run } from "../../schema/run.ts";
import { readObservations } from "../../store/observations.ts";
import { sha256 } from "../../util/hash.ts";

/**
 * Compares the unstaged files that `run` has read with their current content. The workers pin those
 * files for each code hash, so the code gets a new hash if one has changed.
 */
export async function checkDataFiles(
  run: Run,
  { code: submitted }: Pick<RunSubmission, "code">,
  published: Provenance | undefined,
  { objects, inspector }: ServiceContext,
): Promise<Pick<RunSubmission, "code" | "changedDataFiles">> {
  const directory = submitted.project?.directory;
  if (!directory || !inspector) return { code: submitted };
  const current = getCurrentCode(run);
  const sourceHash = submitted.source_hash ?? submitted.hash;
  const keepsHash = current.source_hash === sourceHash;
  const code = keepsHash
    ? { ...submitted, hash: current.hash, source_hash: sourceHash }
    : submitted;

  const observed = published
    ? Object.entries(published.data_files ?? {})
    : (await readObservations(run, [code], objects)).dataFiles;
  const changes: [string, string | undefined][] = [];
  for (const [path, expected] of observed) {
    const actual = await inspector.hashPath(posix.resolve(directory, path));
    if (actual !== expected) changes.push([path, actual]);
  }
  if (changes.length === 0) return { code };
  changes.sort(([a], [b]) => (a < b ? -1 : 1));
  const hash = sha256(JSON.stringify([sourceHash, current.hash, changes]));
  return {
    code: { ...code, hash, source_hash: sourceHash },
    changedDataFiles: changes.slice(0, 20).map(([path]) => path),
  };
}
