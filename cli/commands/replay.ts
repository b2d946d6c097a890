import type { ReplayOptions } from "../../shared/client/dry-runs.ts";
import type { Context, CommandResult } from "../context.ts";
import { formatCount, formatDecimal } from "../format.ts";

export async function executeCommand(
  { client }: Context,
  runId: string,
  workIndex: number,
  config: string | undefined,
  flags: ReplayOptions,
): Promise<CommandResult> {
  const result = await client.replay(runId, workIndex, { ...flags, config });
  const { work_id, samples, seconds } = result;
  const summary = `${formatCount(samples, "sample")} in ${formatDecimal(seconds)} s`;
  return {
    json: result,
    text: `Work ID ${work_id}: ${summary}, with no error. Nothing was stored.`,
  };
}
