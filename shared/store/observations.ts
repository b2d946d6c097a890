import pMap from "p-map";
import { isSecretPath } from "../config/code/secret-files.ts";
import { getRunStagingUri } from "../domain/run/locations.ts";
import { listObjects, REQUEST_CONCURRENCY } from "../ports/object-operations.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import type { Provenance } from "../schema/output.ts";
import { Observation } from "../schema/project.ts";
import type { RunRef } from "../schema/run.ts";
import type { Code } from "../schema/spec.ts";
import { tryParseJson } from "../util/json.ts";

interface Observations {
  /** The SHA-256 of each unstaged file that a shard read, by its path relative to the config. */
  readonly dataFiles: ReadonlyMap<string, string>;
  readonly isRepeatable: boolean;
}

/** Reads what the workers recorded while they ran `codes`. A later code takes precedence. */
export async function readObservations(
  run: RunRef,
  codes: readonly Pick<Code, "hash">[],
  objects: ObjectStore,
): Promise<Observations> {
  const dataFiles = new Map<string, string>();
  let isRepeatable = true;
  for (const { hash } of codes) {
    const prefix = `${getRunStagingUri(run)}/scratch/observations/${hash}/`;
    const infos = await listObjects(objects, [prefix]);
    const contents = await pMap(infos, ({ uri }) => objects.read(uri), {
      concurrency: REQUEST_CONCURRENCY,
    });
    for (const content of contents) {
      const observation = content && tryParseJson(Observation, content.bytes);
      if (observation === undefined) continue;
      if ("path" in observation) dataFiles.set(observation.path, observation.sha256);
      else isRepeatable &&= observation.repeatable;
    }
  }
  return { dataFiles, isRepeatable };
}

/** The fields that a root keeps, because `gc` deletes the staging area. */
export function describeObservations({
  dataFiles,
  isRepeatable,
}: Observations): Pick<Provenance, "data_files" | "repeatable"> {
  const entries = [...dataFiles]
    .filter(([path]) => !isSecretPath(path))
    .toSorted(([a], [b]) => (a < b ? -1 : 1));
  return {
    ...(entries.length > 0 && { data_files: Object.fromEntries(entries) }),
    ...(!isRepeatable && { repeatable: false }),
  };
}
