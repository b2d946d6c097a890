import type { Context, CommandResult } from "../context.ts";
import { formatBytes, formatCount, formatTable } from "../format.ts";

export async function executeCommand(
  { client }: Context,
  runId: string,
  flags: { readonly local?: boolean; readonly delete?: boolean; readonly dropVersions?: boolean },
): Promise<CommandResult> {
  const garbage = await client.gc(runId, flags);
  const { objects, deleted } = garbage;
  if (objects.length === 0) return { json: garbage, text: "Nothing to delete." };
  const total = `${formatCount(objects.length, "object")}, ${formatBytes(garbage.bytes)}`;
  const lines = formatTable(objects.map(({ kind, size, uri }) => [kind, formatBytes(size), uri]));
  const summary = deleted ? `Deleted ${total}.` : `${total}. Add --delete to delete them.`;
  return { json: garbage, text: `${lines}\n${summary}` };
}
