import type { SimulationState } from "./state.ts";

/** Returns each version's commit and sorted file paths, independently of `shared/formats`. */
export function replayDeltaLog(tablePrefix: string, objects: SimulationState["objects"]) {
  const paths = new Set<string>();
  return objects
    .listUris(`${tablePrefix}_delta_log/`)
    .toSorted()
    .map((commitUri) => {
      const actions = objects
        .text(commitUri)!
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
      for (const { add, remove } of actions) {
        if (add) paths.add(add.path);
        if (remove) paths.delete(remove.path);
      }
      return { commitUri, commitInfo: actions[0].commitInfo, paths: [...paths].toSorted() };
    });
}
