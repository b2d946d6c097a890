import type { Context, CommandResult } from "../context.ts";
import { formatStatusCommand } from "../follow.ts";
import { createProgressReporter } from "../views/progress.ts";
import { isLocal } from "../views/status.ts";
import { applyInvocation } from "../invocation.ts";

export async function executeCommand(
  context: Context,
  runId: string,
  { local, wait }: { readonly local?: boolean; readonly wait?: boolean },
): Promise<CommandResult> {
  const { client } = context;
  let status = await client.cancel(runId, { local });
  // Local workers stop immediately, so a local cancel waits even without --wait.
  if (status.state === "cancelling" && (wait || isLocal(status))) {
    const onStatus = wait ? createProgressReporter(context) : undefined;
    status = await client.wait(runId, { local, onStatus });
  }
  const nextStep =
    status.state === "cancelling"
      ? `To wait for Dataproc to confirm the cancellation, run: ${formatStatusCommand("wait", status, context)}`
      : status.next_step && applyInvocation(status.next_step);
  return { json: status, text: [`${runId}: ${status.state}`, nextStep].filter(Boolean).join("\n") };
}
