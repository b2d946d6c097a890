import { getInputDocumentUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { Run } from "../../schema/run.ts";
import { PermanentError } from "../../util/errors.ts";

const MAX_REPORTED_CHANGES = 5;

/** A worker compares a file only while it reads it, so a later change is detected here. */
export async function requireUnchangedInputs(
  run: Run,
  { objects, registry }: ServiceContext,
): Promise<void> {
  const readDocument = async (hash: string): Promise<Uint8Array | undefined> =>
    (await objects.read(getInputDocumentUri(run, hash)))?.bytes;
  const task = registry.getTask(run.spec);
  const changes = (await task.listChangedInputs?.(run.spec.task, readDocument, objects)) ?? [];
  if (changes.length === 0) return;
  const omittedCount = changes.length - MAX_REPORTED_CHANGES;
  const summary =
    changes.slice(0, MAX_REPORTED_CHANGES).join(", ") +
    (omittedCount > 0 ? `, and ${omittedCount} more` : "");
  const alternative = run.table
    ? "run the config again, which keeps the unchanged shards"
    : "choose a new run.run_id and storage.path, or add --fresh to a local run";
  throw new PermanentError(
    `transform.input differs from the files that the run pinned: ${summary}.`,
    `To use the current files, ${alternative}. Otherwise restore the pinned files.`,
  );
}
