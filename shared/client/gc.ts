import {
  collectGarbage,
  type GarbageOptions,
  type GarbageReport,
} from "../services/maintain/gc.ts";
import { expandGroup } from "../store/groups.ts";
import { sumBy } from "../util/collections.ts";
import { throwIfRejected } from "./errors.ts";
import { type FoundRun, requireOwnOutput } from "./runs.ts";

/** For a group, nothing is deleted unless every member can be cleaned up. */
export async function collectRunGarbage(
  found: FoundRun,
  { delete: shouldDelete = false, dropVersions }: GarbageOptions,
): Promise<GarbageReport> {
  const { run, context } = found;
  await requireOwnOutput(found);
  const runs = await expandGroup(run, context);
  const collectFromRuns = async (deleted: boolean): Promise<GarbageReport> => {
    const reports: GarbageReport[] = [];
    for (const targetRun of runs)
      reports.push(
        throwIfRejected(
          await collectGarbage(targetRun, { delete: deleted, dropVersions }, context),
        ),
      );
    const objects = reports.flatMap((report) => report.objects);
    return { run_id: run.run_id, deleted, bytes: sumBy(reports, ({ bytes }) => bytes), objects };
  };
  if (shouldDelete && runs.length > 1) await collectFromRuns(false);
  return collectFromRuns(shouldDelete);
}
