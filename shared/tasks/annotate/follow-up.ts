import { parseBlocks } from "../../config/syntax/blocks.ts";
import type { ConfigDocument } from "../../extension/config.ts";
import type { ParentRun } from "../../extension/task.ts";
import {
  filterKeys,
  getMapping,
  getScalarText,
  getSubtree,
  type Mapping,
} from "../../util/tree.ts";
import { trimTrailingSlash } from "../../util/uri.ts";
import { AnnotateBlocks } from "./schema.ts";

const INHERITED_KEYS = ["executor", "retry", "requirements"];

/** Expands the `annotation` block of a generation config to a standalone annotation config. */
export function deriveAnnotationConfigs(
  { tree, diagnostics }: ConfigDocument,
  parent: ParentRun,
): Mapping[] {
  const { annotation } = parseBlocks(AnnotateBlocks.pick({ annotation: true }), tree, diagnostics);
  if (annotation === undefined) return [];
  if (parent.format.recordType !== "signal") {
    diagnostics.reject(
      "annotation",
      `requires a Signal Dataset, but this config generates a ${parent.format.displayName}`,
      "Use `storage.backend: signal_dataset`, or remove the block.",
    );
  }
  const { dataset, name = "" } = annotation;
  const path = getScalarText(getSubtree(tree, ["storage", "path"])) ?? null;
  if (path === null) {
    diagnostics.markInvalid("annotation.dataset");
  } else if (dataset !== undefined && trimTrailingSlash(dataset) !== trimTrailingSlash(path)) {
    const fix = "Remove it, or annotate the other dataset in a separate config.";
    diagnostics.reject("annotation.dataset", "is not the dataset that this config generates", fix);
  }
  return [
    {
      ...filterKeys(tree, (key) => INHERITED_KEYS.includes(key)),
      run: {
        run_id: `${parent.runId ?? "run"}-${name}`,
        ...filterKeys(getMapping(tree, ["run"]), (key) => key === "include"),
      },
      annotation: { ...getMapping(tree, ["annotation"]), dataset: path },
    },
  ];
}
