import type { RunStatus } from "../../shared/client/index.ts";
import type { Context, CommandResult } from "../context.ts";
import { createProgressReporter } from "../views/progress.ts";
import { describeStatus } from "../views/status.ts";

export async function executeCommand(
  context: Context,
  runId: string,
  { local, watch }: { readonly local?: boolean; readonly watch?: boolean },
): Promise<CommandResult> {
  const { client, renderLive } = context;
  const onStatus = renderLive
    ? (status: RunStatus): void => renderLive(describeStatus(status))
    : createProgressReporter(context);
  const status = await (watch
    ? client.watch(runId, { local, onStatus })
    : client.status(runId, { local }));
  return { json: status, text: describeStatus(status) };
}
