import { listCodeFiles } from "../../config/code/files.ts";
import { toPluginSpec } from "../../config/code/plugins.ts";
import type { ResolvedConfig } from "../../config/resolve.ts";
import { isTerminal } from "../../domain/run/states.ts";
import type { PluginReference } from "../../extension/config.ts";
import type { LoadedFile } from "../../ports/code-inspector.ts";
import { type Code, CodeFile } from "../../schema/spec.ts";
import type { WorkerDescription } from "../../schema/worker.ts";
import { sha256 } from "../../util/hash.ts";
import { loadCodeFile } from "./load-code-file.ts";
import { applyProjectInspection, loadProject } from "./load-project.ts";
import { resolveImage } from "./resolve-image.ts";
import { validatePlugins } from "./validate-plugins.ts";
import { validateRequirements } from "./validate-requirements.ts";
import { createTableInspector } from "./validate-table.ts";
import type { ValidationContext } from "./validation-context.ts";

export interface ValidatedCode {
  readonly code: Code;
  readonly files: readonly LoadedFile[];
  readonly imageIsDefault: boolean;
  /** The plan versions that the image's worker implements, if the image is qualified. */
  readonly imagePlanVersions?: readonly number[] | undefined;
}

/** Reads the user's code, selects the image, and checks both against the settings. */
export async function validateCode(
  resolved: ResolvedConfig,
  context: ValidationContext,
): Promise<ValidatedCode> {
  const { config } = resolved;
  const { diagnostics } = config;
  const { isLocal } = resolved.executor;
  const references = listCodeFiles(config);
  const results = await Promise.all(references.map((file) => loadCodeFile(file, config, context)));
  const loaded = results.filter((file) => file !== undefined);
  const requirements = await validateRequirements(resolved, loaded, context);
  const { identity, lock, unlocked = "" } = requirements;
  const image = await resolveImage(resolved, context, requirements.image);
  // Imported on demand: most configs need neither a zip library nor a version parser.
  const libraries =
    unlocked || loaded.some(({ role }) => role === "package")
      ? (await import("../../config/code/packages.ts")).readLibraries(loaded, unlocked, diagnostics)
      : undefined;

  const valid = loaded.filter(({ at }) => !diagnostics.hasError(at));
  const packageCount = config.dataproc.values.extra_packages?.length ?? 0;
  const codeFiles = loaded
    .filter(({ role }) => role !== "requirements")
    .map((file) => ({ ...CodeFile.parse(file), bytes: file.bytes }));
  const moduleFiles = codeFiles.filter(({ role }) => role === "module");
  const included = await loadProject(resolved, moduleFiles, context);
  const pluginSources = {
    isLocal,
    files: [
      ...codeFiles,
      ...(included.project.directory === null ? included.files : []),
      ...(requirements.localFiles ?? requirements.files),
    ],
    inspectOptions: {
      project: included.project,
      trace_sample: !isLocal,
      precedesLocalBatch: isLocal && (await expectsBatch(config.taskConfig.runId, context)),
    },
    allFilesValid:
      valid.length === references.length &&
      valid.filter(({ role }) => role === "package").length === packageCount &&
      !diagnostics.hasError("requirements"),
    packagedPlugins: libraries?.plugins ?? [],
    imageWorker: image.worker,
    isCustomImage: !image.isDefault,
  };
  const inspector = createTableInspector(resolved, context);
  const inspection = await validatePlugins(config, pluginSources, { ...context, inspector });
  const { project, files: projectFiles } = inspection?.project
    ? await applyProjectInspection(resolved, included, inspection.project, context)
    : included;
  const hasProject = projectFiles.length > 0 || (isLocal && !!inspection?.project);
  const files = [...codeFiles, ...projectFiles, ...requirements.files];
  const worker = isLocal ? inspection?.description : image.worker;
  libraries?.checkAgainst(worker, isLocal);

  const sources = isLocal && worker ? getSourceHashes(config.taskConfig.plugins, worker) : {};
  const fileIdentities = [...codeFiles, ...projectFiles].map((file) => [
    file.role,
    file.name,
    file.sha256,
  ]);
  if (identity) fileIdentities.push(["requirements", "requirements.txt", identity]);
  const code: Code = {
    hash: sha256(JSON.stringify([fileIdentities, sources])),
    image: image.uri,
    files: files.map((file) => CodeFile.parse(file)),
    sources,
    ...(lock && { lock }),
    ...(hasProject && {
      project: isLocal ? project : { ...project, directory: null, ignored_paths: [] },
    }),
    worker_version: worker?.worker_version ?? null,
    worker_build: image.worker?.worker_build ?? null,
  };
  return {
    code,
    files,
    imageIsDefault: image.isDefault,
    imagePlanVersions: image.worker?.contract_versions,
  };
}

async function expectsBatch(
  runId: string | undefined,
  { submission }: ValidationContext,
): Promise<boolean> {
  if (submission === undefined || runId === undefined) return false;
  const run = await submission.loadRun(runId);
  return run === undefined || submission.isResume || !isTerminal(run.state);
}

function getSourceHashes(
  plugins: readonly PluginReference[],
  worker: WorkerDescription,
): Code["sources"] {
  const usedKeys = new Set(plugins.map((plugin) => `${plugin.kind}/${toPluginSpec(plugin).name}`));
  const hashes = worker.plugins.flatMap(({ kind, name, source_sha256 }): [string, string][] => {
    const key = `${kind}/${name}`;
    return source_sha256 !== null && usedKeys.has(key) ? [[key, source_sha256]] : [];
  });
  return Object.fromEntries(hashes.toSorted(([a], [b]) => (a < b ? -1 : 1)));
}
