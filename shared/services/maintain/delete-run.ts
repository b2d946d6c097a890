import { createBatchRef } from "../../domain/run/identity.ts";
import { getLastBatchNumber } from "../../domain/run/states.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import { deleteContained } from "../../ports/delete-files.ts";
import type { Run, RunRef } from "../../schema/run.ts";
import { getBlocksCollection } from "../../store/blocks.ts";
import { getRunPath, parseValidRuns } from "../../store/runs.ts";
import { listIndices } from "../../util/collections.ts";
import { listStagedFiles } from "./ownership.ts";

/** Whether a publication under `claimPrefix` is invalid without the root of `layout`. */
export function isDependentPrefix(claimPrefix: string, layout: OutputLayout): boolean {
  return claimPrefix !== layout.claimPrefix && claimPrefix.startsWith(layout.claimPrefix);
}

/** The runs that add attachments to the dataset of `layout`. */
export async function listDependentRuns(
  layout: OutputLayout,
  { documents, registry }: ServiceContext,
): Promise<Run[]> {
  const where = [{ field: ["spec", "output", "uri"], equals: layout.output.uri }];
  return parseValidRuns(await documents.query({ collection: "runs", where }), registry).filter(
    (run) => isDependentPrefix(registry.getLayout(run)?.claimPrefix ?? "", layout),
  );
}

export async function deleteBatches(run: Run, { batches }: ServiceContext): Promise<void> {
  // By number, because `run.batches` omits some interrupted batches.
  for (const index of listIndices(getLastBatchNumber(run))) {
    await batches.delete(createBatchRef(run.run_key, index + 1, run.spec.executor));
  }
}

/** Deletes the run's documents and batches. Its files can still be adopted afterwards. */
export async function deleteRunRecords(run: Run, context: ServiceContext): Promise<void> {
  const { documents } = context;
  await deleteBatches(run, context);
  const blocks = await documents.query({ collection: getBlocksCollection(run.run_id) });
  const paths = [...blocks.map(({ path }) => path), getRunPath(run.run_id)];
  await documents.commit(paths.map((path) => ({ path, delete: true })));
}

/** Takes `stagingUri` because a claim may name another state directory, whose files must remain. */
export async function deleteStagedFiles(
  { run_key, spec }: RunRef,
  stagingUri: string,
  context: ServiceContext,
): Promise<void> {
  const run = { run_key, spec: { ...spec, staging_uri: stagingUri } };
  await deleteContained(stagingUri, await listStagedFiles(run, context.objects), context);
}
