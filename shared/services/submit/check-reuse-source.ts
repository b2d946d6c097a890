import type { ServiceContext } from "../../extension/context.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { readDatasetSnapshot } from "../../store/datasets.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";

/** Only for a new run: a run that exists does not depend on its source. */
export async function checkReuseSource(
  { reuse_from, task }: RunSpec,
  context: ServiceContext,
): Promise<Rejection | undefined> {
  if (reuse_from === undefined) return undefined;
  const snapshot = await catchPermanentError(readDatasetSnapshot(reuse_from, context));
  if (snapshot instanceof PermanentError) {
    return createRejection("run.reuse_from", snapshot.message, snapshot.remedy);
  }
  // A split may be new.
  if (snapshot.format !== null || "split" in task) return undefined;
  return createRejection(
    "run.reuse_from",
    `no dataset is published at ${reuse_from}`,
    "Set it to the storage.path of a published run, or remove the key.",
  );
}
