import { getConfigOptions, getOptionalConfigPath, type ConfigFlags } from "../config-argument.ts";
import type { Context, CommandResult } from "../context.ts";
import { handleSubmittedRun } from "../follow.ts";

export async function executeCommand(
  context: Context,
  runId: string,
  configArgument: string | undefined,
  flags: ConfigFlags & { readonly newCode?: boolean; readonly wait?: boolean },
): Promise<CommandResult> {
  const { newCode, wait } = flags;
  const config = getOptionalConfigPath(configArgument, flags);
  const status = await context.client.resume(runId, {
    ...getConfigOptions(flags),
    newCode,
    config,
  });
  return handleSubmittedRun(context, status, wait);
}
