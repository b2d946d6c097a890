import * as z from "zod";
import type {
  ConfigDocument,
  DataprocOptions,
  Diagnostics,
  ParsedConfig,
} from "../extension/config.ts";
import type { Registry } from "../extension/context.ts";
import { formatBytes, MAX_CONFIG_BYTES, MAX_FOLLOW_UP_BYTES } from "../schema/limits.ts";
import type { Rejection } from "../schema/problem.ts";
import type { ConfigSource } from "../schema/run.ts";
import { mergeDeep } from "../util/json.ts";
import { filterKeys, getSubtree, type Mapping, toYaml } from "../util/tree.ts";
import { DiagnosticCollector } from "./diagnostics/collector.ts";
import { findCredentialPaths, findLinesWithTokens } from "./diagnostics/credentials.ts";
import { createCommonSchema, createFullSchema } from "./schema.ts";
import { parseBlocks, rejectUnknownKeys } from "./syntax/blocks.ts";
import { TOO_LARGE } from "./syntax/errors.ts";
import { checkSizeLimits, type ParsedYaml, parseYaml } from "./syntax/yaml.ts";

const OVERRIDES_FILE = "overrides";

const CREDENTIAL_FIX =
  "Store it in Secret Manager, and give its name (projects/…/secrets/…) in `secret_properties`, `inference.api_key_secret` or an argument.";

/** `x-` keys hold YAML anchors, and `$schema` names a JSON file's schema. */
function isIgnoredKey(key: string): boolean {
  return key === "$schema" || key.startsWith("x-");
}

function rejectCredentials(
  { text, file }: { text: string; file: string | undefined },
  { tree, getLine }: ParsedYaml,
  schema: z.ZodObject,
  diagnostics: Diagnostics,
): void {
  const blocks = filterKeys(tree, (key) => key in schema.shape || isIgnoredKey(key));
  const paths = findCredentialPaths(blocks);
  for (const path of paths) {
    const cause = "contains a credential, which anyone who can view the batch could read";
    diagnostics.reject(path, cause, CREDENTIAL_FIX, { file, line: getLine(path) });
  }
  const reportedLines = new Set(paths.map(getLine));
  for (const line of findLinesWithTokens(text).filter(
    (lineNumber) => !reportedLines.has(lineNumber),
  )) {
    const cause = `line ${line} contains a credential, and a config is stored with its run`;
    diagnostics.reject([], cause, CREDENTIAL_FIX, { file, line });
  }
}

/** Returns a rejection only for invalid YAML. Any other error is in the result's `diagnostics`. */
export function parseConfig(source: ConfigSource, registry: Registry): ParsedConfig | Rejection {
  const { text, uri } = source;
  const file = uri ?? undefined;
  const overridesText = source.overrides ?? "{}";
  const syntaxErrors = new DiagnosticCollector(() => ({ file }));
  if (Buffer.byteLength(text + (source.overrides ?? "")) > MAX_CONFIG_BYTES) {
    syntaxErrors.reject([], TOO_LARGE.cause, TOO_LARGE.fix);
    return { problems: syntaxErrors.problems };
  }
  const base = parseYaml(text);
  const overrides = parseYaml(overridesText);
  if (Array.isArray(base) || Array.isArray(overrides)) {
    for (const { path, cause, fix, line } of Array.isArray(base) ? base : []) {
      syntaxErrors.reject(path, cause, fix, { line });
    }
    for (const { path, cause, fix } of Array.isArray(overrides) ? overrides : []) {
      syntaxErrors.reject(path, cause, fix, { file: OVERRIDES_FILE });
    }
    return { problems: syntaxErrors.problems };
  }

  const diagnostics = new DiagnosticCollector((path) => {
    const isOverridden = path.length > 0 && getSubtree(overrides.tree, path) !== undefined;
    return isOverridden ? { file: OVERRIDES_FILE } : { file, line: base.getLine(path) };
  });
  // Both texts are stored, so a credential is an error even if it is overridden.
  const schema = createFullSchema(registry);
  rejectCredentials({ text, file }, base, schema, diagnostics);
  rejectCredentials({ text: overridesText, file: OVERRIDES_FILE }, overrides, schema, diagnostics);
  const tree = filterKeys(mergeDeep(base.tree, overrides.tree), (key) => !isIgnoredKey(key));
  const sizeError = source.overrides === null ? undefined : checkSizeLimits(tree);
  if (sizeError !== undefined) diagnostics.reject([], sizeError.cause, sizeError.fix);
  return parseDocument({ tree, uri, requestedAt: source.requested_at, diagnostics }, registry);
}

function parseDocument(document: ConfigDocument, registry: Registry): ParsedConfig {
  const { tree, diagnostics } = document;
  const tasks = Object.values(registry.tasks);
  const task = tasks.find((candidate) => candidate.matchesConfig(tree));
  if (task === undefined) throw new Error("The registry's last task must match every config.");
  const commonSchema = createCommonSchema(registry);
  if (!task.acceptsUnknownKeys) {
    const schema = commonSchema.extend(task.getConfigSchema(registry).shape);
    const unknownKeys = Object.keys(tree).filter((key) => !Object.hasOwn(schema.shape, key));
    rejectUnknownKeys(unknownKeys, [], "is not a key of this type of config", schema, diagnostics);
  }
  const common = parseBlocks(commonSchema, tree, diagnostics);

  const followUpRules = tasks.flatMap((other) => (other !== task && other.followUp) || []);
  const ownTree = filterKeys(tree, (key) => !followUpRules.some((rule) => rule.key === key));
  const taskConfig = task.parseConfig({ ...document, tree: ownTree }, registry);
  const { runId, followUpInput, dataprocOverrides } = taskConfig;
  const followUpTrees = followUpRules.flatMap((rule) =>
    followUpInput !== undefined && (tree[rule.key] ?? null) !== null
      ? rule.deriveConfigs(document, { runId, format: registry.getFormat(followUpInput) })
      : [],
  );
  const dataproc: DataprocOptions = {
    values: { ...common.executor?.dataproc, ...dataprocOverrides?.values },
    getKeyPath: (key) =>
      dataprocOverrides?.values[key] === undefined
        ? ["executor", "dataproc", key]
        : dataprocOverrides.getKeyPath(key),
  };
  const memberTrees = task.deriveMembers?.(document) ?? [];
  const followUps = [...memberTrees, ...followUpTrees].map((followUp) =>
    parseFollowUp(followUp, document, registry),
  );
  return { ...document, task, taskConfig, common, dataproc, followUps };
}

/** A follow-up's keys have the same paths as its parent's, so its errors get the parent's lines. */
function parseFollowUp(tree: Mapping, parent: ConfigDocument, registry: Registry): ParsedConfig {
  if (Buffer.byteLength(toYaml(tree)) > MAX_FOLLOW_UP_BYTES) {
    const cause = `defines a split or a follow-up run whose config, with \`executor\`, is larger than ${formatBytes(MAX_FOLLOW_UP_BYTES)}`;
    parent.diagnostics.reject([], cause, "Shorten it, or run it from a separate config.");
  }
  return parseDocument({ ...parent, tree }, registry);
}

/** The config and all that follow it, except a group, which has no code. */
export function listRunConfigs(config: ParsedConfig): ParsedConfig[] {
  const followUps = config.followUps.flatMap(listRunConfigs);
  return config.task.deriveMembers ? followUps : [config, ...followUps];
}
