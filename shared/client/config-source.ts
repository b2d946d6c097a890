import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parseConfig } from "../config/parse.ts";
import { selectExecutor } from "../config/resolve.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { ConfigSource } from "../schema/run.ts";
import { readConfigSource } from "../services/submit/config-source.ts";
import { validateConfig, type ValidatedConfig } from "../services/submit/validate-config.ts";
import { mergeDeep, type PlainObject } from "../util/json.ts";
import { formatTime } from "../util/time.ts";
import { isGcsUri } from "../util/uri.ts";
import { RefusedError, throwIfRejected } from "./errors.ts";
import type { Session } from "./session.ts";

export interface ConfigOptions {
  /** Run on this machine, whichever executor the config names. */
  readonly local?: boolean | undefined;
  /** Deep-merged over the config. */
  readonly overrides?: PlainObject | undefined;
}

/** A config that has been read, and the context in which it would run. */
export interface LoadedConfig {
  readonly uri: string;
  readonly overrides: PlainObject | undefined;
  readonly source: ConfigSource;
  readonly context: ServiceContext;
}

/** `config` is a file, a directory that contains config.yaml, or a `gs://` URI. */
export async function loadConfig(
  session: Session,
  config: string,
  options: ConfigOptions,
): Promise<LoadedConfig> {
  const uri = isGcsUri(config) ? config : await resolveConfigFile(config);
  const overrides = options.local
    ? mergeDeep(options.overrides ?? {}, { executor: { name: "local" } })
    : options.overrides;
  const isInBucket = isGcsUri(uri) && !options.local;
  const reader = isInBucket ? await session.openCloud() : await session.openLocal();
  const result = await readConfigSource(
    uri,
    {
      overrides: overrides ? JSON.stringify(overrides) : null,
      requestedAt: formatTime(Date.now()),
    },
    reader,
  );
  if (result === undefined) {
    const fix =
      "Name a config, or a directory that contains config.yaml. `rootlast init` writes one.";
    throw new RefusedError([{ file: uri, path: "", cause: "there is no such file", fix }]);
  }
  const source = throwIfRejected(result);
  const preferLocal = options.local === true || !(await session.getDeployment());
  const parsed = parseConfig(source, reader.registry);
  const isLocal =
    !isInBucket &&
    ("problems" in parsed
      ? preferLocal
      : selectExecutor(parsed, reader.registry, preferLocal).isLocal);
  return {
    uri,
    overrides,
    source,
    context: await (isLocal ? session.openLocal() : session.openCloud()),
  };
}

type ConfigInContext = Pick<LoadedConfig, "source" | "context">;

/** Runs every check that submission runs. */
export async function validateOnline({
  source,
  context,
}: ConfigInContext): Promise<ValidatedConfig> {
  return throwIfRejected(await validateConfig(source, context));
}

/** Runs the checks that need no credentials. */
export async function validateOffline({
  source,
  context,
}: ConfigInContext): Promise<ValidatedConfig> {
  return throwIfRejected(await validateConfig(source, context, { offline: true }));
}

async function resolveConfigFile(path: string): Promise<string> {
  // Reading the file reports any error in the path.
  const stats = await stat(path).catch(() => undefined);
  return resolve(stats?.isDirectory() ? join(path, "config.yaml") : path);
}
