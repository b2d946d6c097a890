import { getConfigOptions, getConfigPath, type ConfigFlags } from "../config-argument.ts";
import type { Context, CommandResult } from "../context.ts";
import { formatValidationNotes, describeWork } from "../views/config.ts";

export async function executeCommand(
  { client }: Context,
  config: string | undefined,
  flags: ConfigFlags,
): Promise<CommandResult> {
  const result = await client.validate(getConfigPath(config, flags), getConfigOptions(flags));
  const text = [
    "The config is valid.",
    describeWork(result),
    ...formatValidationNotes(result),
  ].join("\n");
  return { json: result, text };
}
