import { isDeepStrictEqual } from "node:util";
import { updateDerivedFields } from "../domain/run/lifecycle.ts";
import type { Registry, ServiceContext } from "../extension/context.ts";
import type { DocumentQuery, DocumentWrite, StoredDocument } from "../ports/document-store.ts";
import { Run } from "../schema/run.ts";
import { RunId } from "../schema/values.ts";
import { retryOnConflict } from "../util/concurrency.ts";
import { PermanentError } from "../util/errors.ts";
import { formatTime } from "../util/time.ts";

export interface StoredRun {
  readonly run: Run;
  readonly revision: string;
}

type DocumentContext = Pick<ServiceContext, "documents">;

export function getRunPath(runId: string): string {
  return `runs/${runId}`;
}

function parseRun({ path, fields, revision }: StoredDocument): StoredRun {
  const parsed = Run.safeParse(fields);
  if (parsed.success) return { run: parsed.data, revision };
  throw new PermanentError(
    `The document ${path} is corrupt, or was written by a newer rootlast.`,
    "Upgrade rootlast, or delete the document and submit the same config to adopt its work.",
  );
}

/** Skips a document that is corrupt or from a newer release, so that it does not hide the others. */
export function parseValidRuns(documents: readonly StoredDocument[], { formats }: Registry): Run[] {
  return documents
    .flatMap(({ fields }) => Run.safeParse(fields).data ?? [])
    .filter(({ spec: { output } }) => output === null || Object.hasOwn(formats, output.format));
}

export async function loadRun(
  runId: string,
  { documents }: DocumentContext,
): Promise<StoredRun | undefined> {
  if (!RunId.safeParse(runId).success) return undefined;
  const [document] = await documents.get([getRunPath(runId)]);
  return document && parseRun(document);
}

export function createRunQuery(field: keyof Run, equals: string | boolean): DocumentQuery {
  return { collection: "runs", where: [{ field: [field], equals }] };
}

export async function findRunByKey(
  runKey: string,
  { documents }: DocumentContext,
): Promise<Run | undefined> {
  const [document] = await documents.query({ ...createRunQuery("run_key", runKey), limit: 1 });
  return document && parseRun(document).run;
}

/**
 * Replaces `previous` (undefined for a new run) with `next`, in one commit with `extraWrites`.
 * Returns the stored run, or undefined if a concurrent commit changed it first.
 */
export async function saveRun(
  previous: StoredRun | undefined,
  next: Run,
  context: ServiceContext,
  extraWrites: readonly DocumentWrite[] = [],
): Promise<Run | undefined> {
  const run = updateDerivedFields(next, context);
  if (extraWrites.length === 0 && isDeepStrictEqual(run, previous?.run)) return run;
  const write = createRunWrite(previous, run, context);
  return (await context.documents.commit([write, ...extraWrites])) ? write.set : undefined;
}

/** The conditional write that replaces `previous` with `next`. */
export function createRunWrite(
  previous: StoredRun | undefined,
  next: Run,
  context: ServiceContext,
): DocumentWrite & { readonly set: Run } {
  const updated_at = formatTime(context.clock.now());
  const set = { ...updateDerivedFields(next, context), updated_at };
  return { path: getRunPath(next.run_id), set, ifRevision: previous?.revision ?? null };
}

/** Applies `update` to the current document. Undefined if the run no longer exists. */
export function updateRun(
  { run_id, run_key }: Pick<Run, "run_id" | "run_key">,
  update: (run: Run) => Run,
  context: ServiceContext,
): Promise<Run | undefined> {
  return retryOnConflict(getRunPath(run_id), async () => {
    const stored = await loadRun(run_id, context);
    if (stored?.run.run_key !== run_key) return undefined;
    return (await saveRun(stored, update(stored.run), context)) ?? "conflict";
  });
}
