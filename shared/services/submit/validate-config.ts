import { parseConfig } from "../../config/parse.ts";
import { resolveConfig } from "../../config/resolve.ts";
import type { ParsedConfig } from "../../extension/config.ts";
import { CONTRACT_VERSION } from "../../schema/plan.ts";
import type { InputDocument } from "../../extension/inputs.ts";
import { addProgramFiles } from "../../domain/run/program-files.ts";
import type { Rejection } from "../../schema/problem.ts";
import type { ConfigSource, FollowUp } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { toYaml } from "../../util/tree.ts";
import { getManifestKey } from "./load-project.ts";
import { type PinnedFile, pinProgramFiles } from "./pin-program-files.ts";
import { validateCode, type ValidatedCode } from "./validate-code.ts";
import { validateStorage } from "./validate-storage.ts";
import type { ValidationContext, ValidationDependencies } from "./validation-context.ts";

export interface ValidatedConfig extends ValidatedCode {
  readonly spec: RunSpec;
  readonly programFiles: readonly PinnedFile[];
  /** False if the size of the work depends on a dataset that was not read. */
  readonly isWorkResolved: boolean;
  readonly inputDocuments?: readonly InputDocument[] | undefined;
  readonly followUps: readonly FollowUp[];
  /** For a group, its `followUps` after validation. */
  readonly members: readonly (ValidatedConfig & { readonly source: ConfigSource })[];
  /** The code of this run and of each follow-up, by `getManifestKey`. */
  readonly codesByKey: ReadonlyMap<string, ValidatedCode>;
  readonly warnings: readonly string[];
  readonly skippedChecks: readonly string[];
}

/**
 * Runs every check that is possible before billing, and writes nothing. With `offline`, it sends no
 * request to Google Cloud and lists the checks that it skipped.
 */
export async function validateConfig(
  source: ConfigSource,
  dependencies: ValidationDependencies,
  { offline = false, submission }: Partial<Pick<ValidationContext, "offline" | "submission">> = {},
): Promise<ValidatedConfig | (Rejection & { readonly run_id: string | null })> {
  const config = parseConfig(source, dependencies.registry);
  if ("problems" in config) return { ...config, run_id: null };
  const context = { ...dependencies, offline, submission };
  const validated = await validateParsedConfig(config, source, context);
  return (
    validated ?? { problems: config.diagnostics.problems, run_id: config.taskConfig.runId ?? null }
  );
}

function getFollowUpSource({ tree }: ParsedConfig, parent: ConfigSource): ConfigSource {
  const inherited = parent.overrides !== null && { inherited_overrides: parent.overrides };
  return { ...parent, text: toYaml(tree), overrides: null, ...inherited };
}

/** A group has the code and the execution settings of its members. */
async function validateGroup(
  config: ParsedConfig,
  source: ConfigSource,
  context: ValidationContext,
): Promise<ValidatedConfig | undefined> {
  const members: ValidatedConfig["members"][number][] = [];
  for (const member of config.followUps) {
    const memberSource = getFollowUpSource(member, source);
    const validated = await validateParsedConfig(member, memberSource, context);
    if (validated) members.push({ ...validated, source: memberSource });
  }
  const { work } = resolveConfig(config, context, context.offline);
  const { runId } = config.taskConfig;
  const { problems, warnings, skippedChecks } = config.diagnostics;
  const [first] = members;
  if (problems.length > 0 || runId === undefined || first === undefined) return undefined;
  return {
    ...first,
    spec: { ...first.spec, run_id: runId, task: work.task, output: null },
    files: [],
    followUps: members.map((member) => ({ run_id: member.spec.run_id, source: member.source })),
    members,
    warnings,
    skippedChecks,
  };
}

/** Undefined if `config.diagnostics` has an error. */
async function validateParsedConfig(
  config: ParsedConfig,
  source: ConfigSource,
  context: ValidationContext,
): Promise<ValidatedConfig | undefined> {
  if (config.task.deriveMembers) return validateGroup(config, source, context);
  const { offline } = context;
  const resolved = resolveConfig(config, context, offline);
  // A follow-up is submitted later, but its errors are reported now.
  const followUps = config.followUps.map((followUp) => resolveConfig(followUp, context, offline));

  const [work, code] = await Promise.all([
    validateStorage(resolved, context),
    validateCode(resolved, context),
  ]);
  const codesByKey = new Map([[getManifestKey(config), code]]);
  const programFiles = await pinProgramFiles(resolved, context);
  for (const followUp of followUps) {
    codesByKey.set(getManifestKey(followUp.config), await validateCode(followUp, context));
  }

  const { runId } = config.taskConfig;
  const { problems, warnings, skippedChecks } = config.diagnostics;
  if (problems.length > 0 || runId === undefined) return undefined;
  const { task, output } = work ?? resolved.work;
  return {
    spec: {
      run_id: runId,
      task,
      output,
      ...resolved.execution,
      plan_version: config.task.program === "worker" ? CONTRACT_VERSION : 1,
      layout_version: 2,
      ...(resolved.work.reuseFrom && { reuse_from: resolved.work.reuseFrom }),
    },
    ...code,
    ...(config.taskConfig.programFiles && {
      code: addProgramFiles(
        code.code,
        programFiles.map(({ file }) => file),
      ),
    }),
    programFiles,
    codesByKey,
    isWorkResolved: work !== undefined,
    inputDocuments: work?.inputDocuments,
    followUps: config.followUps.map((followUp) => ({
      run_id: followUp.taskConfig.runId ?? "",
      source: getFollowUpSource(followUp, source),
    })),
    members: [],
    warnings,
    skippedChecks,
  };
}
