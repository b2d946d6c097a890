import * as z from "zod";
import { listIndexRanges } from "../../config/output.ts";
import { parseRunId } from "../../config/run-block.ts";
import { parseBlocks } from "../../config/syntax/blocks.ts";
import type { ConfigDocument } from "../../extension/config.ts";
import type { Task } from "../../extension/task.ts";
import type { SplitsSpec } from "../../schema/spec.ts";
import { GenerateRunBlock, MAX_SPLITS, SPLIT_NAME, SPLIT_NAME_RULE } from "../../schema/splits.ts";
import { sumBy } from "../../util/collections.ts";
import { mergeDeep } from "../../util/json.ts";
import {
  filterKeys,
  getMapping,
  getScalarText,
  getSubtree,
  type Mapping,
} from "../../util/tree.ts";
import { trimTrailingSlash } from "../../util/uri.ts";

const SplitsBlocks = z.object({ run: GenerateRunBlock }).partial();

/** The keys whose value, for each split, is `<value>/<split>`. */
const PER_SPLIT_PATHS = [
  ["storage", "path"],
  ["annotation", "dataset"],
  ["run", "reuse_from"],
] as const;

/** A group of generation runs, one for each entry of `run.splits`. */
export const splitsTask: Task<SplitsSpec> = {
  program: "worker",
  idempotent: true,
  acceptsUnknownKeys: true,
  outputKey: "storage.path",
  getConfigSchema: () => SplitsBlocks,
  matchesConfig: (tree) => (getSubtree(tree, ["run", "splits"]) ?? null) !== null,

  parseConfig(document) {
    const { runId, splits } = parseSplits(document);
    const task: SplitsSpec = { route: "splits", names: splits.map(([name]) => name).toSorted() };
    return { runId, plugins: [], resolve: () => ({ task, output: null, uses: [] }) };
  },
  deriveMembers(document) {
    const { runId = "run", splits } = parseSplits(document);
    const totalCount = sumBy(splits, ([, count]) => count);
    return splits.map(([name, count]) => {
      // Half of the cost cap is divided equally, since each batch has a fixed start-up cost.
      const costFraction = (1 / splits.length + count / totalCount) / 2;
      return deriveSplitConfig(scaleCostCap(document.tree, costFraction), runId, name, count);
    });
  },

  // Every other setting is part of the identity of each split's run.
  getIdentity: ({ names }) => ({ run: { splits: names } }),
  listShards: listIndexRanges,
  describeRun: () => ({}),
};

function parseSplits(document: ConfigDocument) {
  const { tree, diagnostics } = document;
  const { run = {} } = parseBlocks(SplitsBlocks, tree, diagnostics);
  for (const key of ["num_samples", "split"] as const) {
    if (run[key] === undefined) continue;
    diagnostics.reject(["run", key], "cannot be combined with `run.splits`", "Remove one of them.");
  }
  const entries = Object.entries(run.splits ?? {});
  if (entries.length > MAX_SPLITS || (entries.length === 0 && diagnostics.problems.length === 0)) {
    const cause = `has ${entries.length} splits; expected 1 to ${MAX_SPLITS}`;
    diagnostics.reject("run.splits", cause, "Write it like {train: 8000, test: 1000}.");
  }
  const splits = entries.slice(0, MAX_SPLITS).filter(([name]) => {
    if (SPLIT_NAME.test(name)) return true;
    const fix = "Choose a name such as train or test_2.";
    return diagnostics.reject(
      ["run", "splits", name],
      `must be named with ${SPLIT_NAME_RULE}`,
      fix,
    );
  });
  return { runId: parseRunId(run.run_id, document), splits };
}

/** Leaves an invalid value unchanged, so that its error shows what the user wrote. */
function scaleCostCap(tree: Mapping, fraction: number): Mapping {
  const cap = Number(getScalarText(getSubtree(tree, ["retry", "max_cost_usd"])));
  if (!(cap > 0 && cap < Infinity)) return tree;
  const max_cost_usd = String(Math.floor(cap * fraction * 1e6) / 1e6);
  return mergeDeep(tree, { retry: { max_cost_usd } });
}

function deriveSplitConfig(tree: Mapping, runId: string, split: string, count: number): Mapping {
  const run = {
    ...filterKeys(getMapping(tree, ["run"]), (key) => key !== "splits"),
    run_id: `${runId}-${split}`,
    num_samples: String(count),
    split,
  };
  return PER_SPLIT_PATHS.reduce<Mapping>(
    (config, [block, key]) => {
      const path = getScalarText(getSubtree(tree, [block, key]));
      // A blank path stays blank, so that it is rejected instead of becoming `/<split>`.
      if (!path?.trim()) return config;
      return mergeDeep(config, { [block]: { [key]: `${trimTrailingSlash(path)}/${split}` } });
    },
    { ...tree, run },
  );
}
