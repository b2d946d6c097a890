import type { ConfigDocument } from "../extension/config.ts";
import { parseSeed } from "../schema/config-values.ts";
import { RunId } from "../schema/values.ts";
import { DATE_PLACEHOLDER, expandDatePlaceholder } from "./date-placeholders.ts";

/** Resembles `{date}` or a variable, but would not be expanded. */
const UNKNOWN_PLACEHOLDER = /\$[{A-Z]|\{\{|\{(?!date\})(?:\w+|date\W[^{}]*)\}/;
export const PLACEHOLDER_RULE =
  "Only `{date}`, `{date-1}` and `{date:%Y-%m-%d}` are replaced, with no `$` and single braces.";

export function hasUnknownPlaceholder(text: string): boolean {
  return UNKNOWN_PLACEHOLDER.test(text.replaceAll(DATE_PLACEHOLDER, "{date}"));
}

export function parseRunId(
  rawValue: string | undefined,
  document: ConfigDocument,
): string | undefined {
  const { diagnostics } = document;
  const fix = "Name the run, such as training-set-v1.";
  const text = diagnostics.requireValue("run.run_id", rawValue, fix);
  if (text === undefined) return undefined;
  const runId = expandDatePlaceholder("run.run_id", text, document);
  if (hasUnknownPlaceholder(text))
    diagnostics.warn(`The run's ID is ${runId}. ${PLACEHOLDER_RULE}`);
  if (RunId.safeParse(runId).success && runId.trim() === runId) return runId;
  return diagnostics.reject(
    "run.run_id",
    "must have 1 to 200 characters, no `/`, no control character and no space at either end, and not be `.`, `..` or `__name__`",
    "Choose a name such as training-set-v1.",
  );
}

export function parseRunSeed(rawValue: string | undefined, document: ConfigDocument): string {
  const seed = parseSeed(expandDatePlaceholder("run.seed", rawValue ?? "0", document));
  return document.diagnostics.unwrap("run.seed", seed) ?? "0";
}
