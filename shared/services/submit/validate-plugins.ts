import { parseModuleReference, toPluginSpec } from "../../config/code/plugins.ts";
import type { JsonSchema, SettingError } from "../../config/code/settings-schema.ts";
import { checkPluginSettings, findSettingsSchema } from "../../config/code/settings.ts";
import type { ParsedConfig, PluginReference } from "../../extension/config.ts";
import type { Registry } from "../../extension/context.ts";
import type { InspectOptions, LoadedFile } from "../../ports/code-inspector.ts";
import type { Inspection, WorkerDescription } from "../../schema/worker.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { formatSuggestion } from "../../util/suggestions.ts";
import type { ValidationContext } from "./validation-context.ts";

/** Where a run's plugins would be loaded from. */
interface PluginSources {
  readonly isLocal: boolean;
  readonly files: readonly LoadedFile[];
  readonly inspectOptions: InspectOptions;
  /** Every file that the config references was read, and is valid. */
  readonly allFilesValid: boolean;
  /** The plugins in `extra_packages`, each as `<kind>/<name>`. */
  readonly packagedPlugins: readonly string[];
  /** The worker in the qualified image, if the run has one. */
  readonly imageWorker: WorkerDescription | undefined;
  /** The user's image or cluster may have plugins that this machine does not. */
  readonly isCustomImage: boolean;
}

interface PluginValidation {
  readonly config: ParsedConfig;
  readonly sources: PluginSources;
  readonly registry: Registry;
}

/** Checks each plugin's settings. Returns the local worker's inspection, if there was one. */
export async function validatePlugins(
  config: ParsedConfig,
  sources: PluginSources,
  { inspector, registry }: ValidationContext,
): Promise<Inspection | undefined> {
  const { diagnostics, taskConfig } = config;
  const validation = { config, sources, registry };
  const pluginsToInspect: PluginReference[] = [];
  for (const plugin of taskConfig.plugins.filter(({ at }) => !diagnostics.hasError(at))) {
    if (sources.imageWorker !== undefined && !isStaged(plugin, sources)) {
      await checkImagePlugin(plugin, sources.imageWorker, validation);
    } else if (inspector === undefined || !sources.allFilesValid) {
      const reason = inspector
        ? "a file of the config was not read"
        : "the functions run no Python";
      deferToDriver(plugin, reason, validation);
    } else {
      pluginsToInspect.push(plugin);
    }
  }
  if (inspector === undefined || pluginsToInspect.length === 0) return undefined;

  const uses = pluginsToInspect.map((plugin) => ({ ...toPluginSpec(plugin), kind: plugin.kind }));
  const inspection = await catchPermanentError(
    inspector.inspect(sources.files, uses, sources.inspectOptions),
  );
  if (inspection instanceof PermanentError) {
    const at = taskConfig.requirements === undefined ? "" : "requirements";
    if (sources.isLocal) return diagnostics.reject(at, inspection.message, inspection.remedy);
    for (const plugin of pluginsToInspect) deferToDriver(plugin, inspection.message, validation);
    return undefined;
  }
  for (const [index, plugin] of pluginsToInspect.entries()) {
    const problems = inspection.problems.filter((problem) => problem.plugin === index);
    await checkInspectedPlugin(plugin, { ...inspection, problems }, validation);
  }
  return inspection;
}

function isStaged({ kind, rawValue }: PluginReference, sources: PluginSources): boolean {
  return (
    !!parseModuleReference(rawValue) || sources.packagedPlugins.includes(`${kind}/${rawValue}`)
  );
}

function formatPlugin({ kind, rawValue }: PluginReference): string {
  return `${kind.slice(0, -1)} ${rawValue}`;
}

function deferToDriver(
  plugin: PluginReference,
  reason: string,
  { config, registry }: PluginValidation,
): void {
  checkPluginSettings(plugin, undefined, [], config, registry);
  config.diagnostics.skipCheck(
    `The driver checks the settings of the ${formatPlugin(plugin)}, before any shard: ${reason}.`,
  );
}

/** Undefined if the schema cannot be evaluated in JavaScript. */
async function listSchemaErrors(
  plugin: PluginReference,
  schema: JsonSchema | undefined,
): Promise<SettingError[] | undefined> {
  if (schema === undefined) return [];
  const { checkAgainstSchema } = await import("../../config/code/settings-schema.ts");
  return checkAgainstSchema(schema, plugin.settings);
}

async function checkImagePlugin(
  plugin: PluginReference,
  worker: WorkerDescription,
  validation: PluginValidation,
): Promise<void> {
  const { config, sources, registry } = validation;
  const installed = worker.plugins
    .filter(({ kind }) => kind === plugin.kind)
    .map(({ name }) => name);
  if (installed.includes(plugin.rawValue)) {
    const schema = findSettingsSchema(plugin, worker);
    const errors = await listSchemaErrors(plugin, schema);
    if (errors) checkPluginSettings(plugin, schema, errors, config, registry);
    else deferToDriver(plugin, "its schema cannot be applied here", validation);
  } else if (sources.allFilesValid) {
    const packaged = sources.packagedPlugins.flatMap((key) =>
      key.split(`${plugin.kind}/`).slice(1),
    );
    const fix = `${formatSuggestion(plugin.rawValue, [...installed, ...packaged])} To add a plugin, list its package in \`extra_packages\`.`;
    config.diagnostics.reject(plugin.at, `the image has no ${formatPlugin(plugin)}`, fix);
  }
}

async function checkInspectedPlugin(
  plugin: PluginReference,
  { description, problems }: Inspection,
  validation: PluginValidation,
): Promise<void> {
  const { config, sources, registry } = validation;
  const loadError = problems.find(({ path }) => path === null);
  const mayLoadRemotely = isStaged(plugin, sources)
    ? loadError?.code === "import_failed"
    : sources.isCustomImage;
  if (loadError !== undefined && !sources.isLocal && mayLoadRemotely) {
    return deferToDriver(plugin, "it cannot be imported on this machine", validation);
  }
  // A settings type may accept more than its schema, but a deployment applies only the schema.
  // The schema's errors also have better suggestions than the worker's.
  const schema = findSettingsSchema(plugin, description);
  const appliesSchema = problems.length > 0 || (!sources.isLocal && !isStaged(plugin, sources));
  const errors = appliesSchema ? ((await listSchemaErrors(plugin, schema)) ?? []) : [];
  checkPluginSettings(plugin, schema, [...errors, ...problems], config, registry);
}
