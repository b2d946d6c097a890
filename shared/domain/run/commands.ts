import type { ConfigSource, Run } from "../../schema/run.ts";
import { isPlainObject, parseExactJson } from "../../util/json.ts";
import { formatCommand } from "../../util/shell.ts";

export type ConfiguredRun = Pick<Run, "spec" | "source" | "group_id">;

/** The overrides that were given with the config file at `source.uri`. */
export function getFileOverrides(source: ConfigSource): string | null {
  return source.overrides ?? source.inherited_overrides ?? null;
}

function listAssignments(value: unknown, path: readonly string[]): string[] {
  if (!isPlainObject(value)) return [`${path.join(".")}=${JSON.stringify(value)}`];
  return Object.entries(value).flatMap(([key, item]) => listAssignments(item, [...path, key]));
}

/** The flags that reproduce the run's overrides. */
function listOverrideFlags({ source }: ConfiguredRun): string[] {
  return listAssignments(parseExactJson(getFileOverrides(source) ?? "{}"), []).map((assignment) =>
    assignment === 'executor.name="local"' ? "--local" : `--set=${assignment}`,
  );
}

/** A command that takes this run's ID. The members of a group are resumed together. */
export function formatRunCommand(run: ConfiguredRun, name: string, ...args: string[]): string {
  const runId = (name === "resume" && run.group_id) || run.spec.run_id;
  // A run created with `--local` often shares its ID with one on Dataproc.
  const flags = listOverrideFlags(run).filter((flag) => flag === "--local");
  return formatCommand(name, runId, ...args, ...flags);
}

/** Names the config, because the run's document may be lost, or may refer to uploaded code. */
export function formatNewCodeCommand(run: ConfiguredRun): string {
  const { group_id, spec, source } = run;
  if (source.uri === null) return formatRunCommand(run, "resume", "--new-code");
  const args = [source.uri, "--new-code", ...listOverrideFlags(run)];
  return formatCommand("resume", group_id ?? spec.run_id, ...args);
}

/** The command that replaces a local run. */
export function formatFreshCommand(run: ConfiguredRun): string {
  return formatCommand("run", run.source.uri ?? ".", "--fresh", ...listOverrideFlags(run));
}
