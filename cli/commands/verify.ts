import type { DatasetOptions } from "../../shared/client/datasets.ts";
import { formatCommand, type Verification } from "../../shared/client/support.ts";
import { EXIT_CODES, type Context, type CommandResult } from "../context.ts";
import { formatBytes, formatCount } from "../format.ts";
import { applyInvocation } from "../invocation.ts";

export async function executeCommand(
  { client }: Context,
  dataset: string,
  flags: DatasetOptions,
): Promise<CommandResult> {
  const result = await client.verify(dataset, flags);
  const { uri, ok, faults, annotation_sets, without_checksum } = result;
  if (!ok) {
    const lines = faults.map(({ path, fault }) => `  ${path} ${fault}`);
    const fix = applyInvocation(suggestFix(result));
    const text = [
      `${uri} has ${formatCount(faults.length, "error")}:`,
      ...lines,
      `Fix: ${fix}`,
    ].join("\n");
    return { json: result, text, exitCode: EXIT_CODES.failed };
  }
  const totals = [
    formatCount(result.records, "record"),
    formatCount(result.shards, "shard"),
    ...(annotation_sets.length > 0 ? [formatCount(annotation_sets.length, "annotation set")] : []),
    `${formatBytes(result.bytes)} in ${formatCount(result.objects, "object")}`,
  ];
  const checksumNote =
    without_checksum === 0
      ? "Every count, size and checksum matches."
      : `Every count and size matches. No checksum was stored for ${formatCount(without_checksum, "object")}.`;
  return { json: result, text: `${uri} is valid: ${totals.join(", ")}.\n${checksumNote}` };
}

function suggestFix({ uri, format, faults }: Verification): string {
  if (format !== null) {
    return `\`${formatCommand("repair", uri)}\` regenerates shards. Restore other files from a backup, or regenerate the dataset (locally, with \`rootlast run CONFIG --fresh\`).`;
  }
  // Do not suggest --fresh: it never removes a root whose owner it cannot identify.
  return faults[0]?.fault === "is missing"
    ? "Pass the directory that contains root.json or _delta_log (the config's storage.path, or one split in it)."
    : "Restore root.json from a backup, or delete it and publish the run again with `rootlast resume RUN`.";
}
