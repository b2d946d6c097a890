import type { RepairOptions } from "../../shared/client/repair.ts";
import { EXIT_CODES, type Context, type CommandResult } from "../context.ts";
import { formatCount } from "../format.ts";

const MISMATCH_CAUSE =
  "The code returned different content: its output depends on something that is not pinned, or the settings differ.";
const NO_CHECKSUM_CAUSE = "Only a shard that has a stored checksum can be regenerated.";

export async function executeCommand(
  { client }: Context,
  dataset: string,
  config: string | undefined,
  flags: RepairOptions,
): Promise<CommandResult> {
  const result = await client.repair(dataset, { ...flags, config });
  const { uri, ok, restored, mismatched, failed, faults } = result;
  const lines = [
    `Restored ${formatCount(restored.length, "file")}.`,
    ...restored.map((path) => `  ${path}`),
  ];
  if (ok) return { json: result, text: [...lines, `${uri} is valid.`].join("\n") };
  const causes = new Map([
    ...mismatched.map((path) => [path, MISMATCH_CAUSE] as const),
    ...failed.map(({ path, cause }) => [path, cause] as const),
  ]);
  lines.push(
    `${uri} still has ${formatCount(faults.length, "error")}:`,
    ...faults.map(
      ({ path, fault }) => `  ${path} ${fault}. ${causes.get(path) ?? NO_CHECKSUM_CAUSE}`,
    ),
    "Fix: Restore those files or their inputs from a backup, or regenerate the dataset.",
  );
  return { json: result, text: lines.join("\n"), exitCode: EXIT_CODES.failed };
}
