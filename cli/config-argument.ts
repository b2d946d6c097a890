import type { ConfigOptions } from "../shared/client/config-source.ts";
import { parseOverrides } from "../shared/client/overrides.ts";
import { createValidationError } from "../shared/client/errors.ts";

export interface ConfigFlags {
  readonly configDir?: string;
  readonly local?: boolean;
  readonly set?: readonly string[];
}

export function getConfigOptions({ local, set }: ConfigFlags): ConfigOptions {
  return { local, overrides: set && parseOverrides(set) };
}

export function getOptionalConfigPath(config: string | undefined, { configDir }: ConfigFlags) {
  if (config !== undefined && configDir !== undefined) {
    throw createValidationError(
      `Both CONFIG (${config}) and --config-dir (${configDir}) are set.`,
      "Pass only one of them.",
    );
  }
  return config ?? configDir;
}

/** Defaults to the current directory, where `init` writes config.yaml by default. */
export function getConfigPath(config: string | undefined, flags: ConfigFlags): string {
  return getOptionalConfigPath(config, flags) ?? ".";
}
