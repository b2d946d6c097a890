// Reads a checkpoint: Parquet files with the actions of one table version. rootlast writes none, but
// other engines do, and then delete the commits that precede it.
import { parquetReadObjects } from "hyparquet";
import * as z from "zod";
import type { DocumentReader } from "../../extension/output-format.ts";
import { Count } from "../../schema/values.ts";
import { listIndices } from "../../util/collections.ts";
import { Action, getVersionStem, LAST_CHECKPOINT_PATH } from "./actions.ts";

const LastCheckpoint = z.object({ version: Count, parts: z.int().min(1).max(100_000).nullish() });
const ACTION_COLUMNS = ["protocol", "metaData", "add", "remove"];

/** Reports an error and returns undefined if a file is missing or corrupt. */
export async function readLastCheckpoint(
  reader: DocumentReader,
): Promise<{ version: number; actions: Action[] } | undefined> {
  const pointer = await reader.read({ path: LAST_CHECKPOINT_PATH }, LastCheckpoint);
  if (pointer === undefined) return undefined;
  const { version, parts } = pointer.value;
  const formatPart = (number: number): string => String(number).padStart(10, "0");
  const suffixes = parts
    ? listIndices(parts).map((index) => `.${formatPart(index + 1)}.${formatPart(parts)}`)
    : [""];
  const actions: Action[] = [];
  for (const suffix of suffixes) {
    const path = `${getVersionStem(version)}.checkpoint${suffix}.parquet`;
    const bytes = await reader.readBytes({ path });
    if (bytes === undefined) return undefined;
    try {
      const file = new Uint8Array(bytes).buffer;
      for (const row of await parquetReadObjects({ file, columns: ACTION_COLUMNS }))
        actions.push(Action.parse(row));
    } catch (error) {
      return reader.reportError(path, `is corrupt: ${String(error)}`);
    }
  }
  return { version, actions };
}
