import type { RunStatus } from "../../shared/client/index.ts";
import { formatInteger, formatTable } from "../format.ts";

/** One line for each run of a group: its ID, state, progress and output. */
export function describeMembers({ members = [] }: RunStatus): string {
  return formatTable(
    members.map(({ run_id, state, progress, work, spec }) => [
      run_id,
      progress.interrupted ? "interrupted" : state,
      `${formatInteger(work.done)}/${formatInteger(work.total)}`,
      spec.output?.uri ?? "",
    ]),
  );
}
