import { loadLocalWorker } from "../app/wiring.ts";
import type { TableOpener } from "../extension/output-format.ts";
import { TableProfile } from "../schema/table-profile.ts";
import { formatPythonShellCommand } from "./python-shell.ts";

export interface TableDescription extends TableProfile {
  readonly row_count: number;
  /** `shell` starts an interpreter, in which the line `python` opens the table. */
  readonly open: { readonly shell: string; readonly python: string };
}

interface TableFiles {
  readonly uri: string;
  /** Relative to `uri`, in row order. */
  readonly paths: readonly string[];
  /** According to the root. */
  readonly recordCount: number;
}

export async function describeTable(
  { uri, paths, recordCount }: TableFiles,
  { packages, imports, expression }: TableOpener,
  count: number,
): Promise<TableDescription> {
  const worker = await loadLocalWorker();
  const profile = TableProfile.parse(await worker.callWorker("show_table", { uri, paths, count }));
  return {
    ...profile,
    row_count: profile.row_count ?? recordCount,
    open: {
      shell: await formatPythonShellCommand(packages),
      python: `${imports}; table = ${expression}; print(table.head().collect())`,
    },
  };
}
