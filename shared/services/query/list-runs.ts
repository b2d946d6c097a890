import pMap from "p-map";
import type { RunStatus } from "../../domain/run/status.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { REQUEST_CONCURRENCY } from "../../ports/object-operations.ts";
import type { Run, RunState } from "../../schema/run.ts";
import { RunId, Time } from "../../schema/values.ts";
import { getRunPath, parseValidRuns } from "../../store/runs.ts";
import { getLiveStatus } from "./status.ts";

export interface RunFilter {
  readonly state?: RunState | undefined;
  readonly labels?: Readonly<Record<string, string>> | undefined;
  readonly limit?: number | undefined;
  /** The `next` of the previous page. */
  readonly after?: string | undefined;
}

/** Based on the creation time, so that one cursor is valid for every document store. */
function formatCursor(run: Run): string {
  return `${run.created_at}/${run.run_id}`;
}

export function parseCursor(cursor: string): { path: string; value: string } | undefined {
  const [, value = "", runId = ""] = /^([^/]+)\/(.+)$/s.exec(cursor) ?? [];
  const isValid = Time.safeParse(value).success && RunId.safeParse(runId).success;
  return isValid ? { path: getRunPath(runId), value } : undefined;
}

/** The newest `limit` of `candidates`. `hasMore` means that older runs exist beyond them. */
export function createPage<R extends Run>(
  candidates: readonly R[],
  limit: number,
  hasMore: boolean,
): { runs: R[]; next: string | null } {
  const runs = candidates
    .toSorted((a, b) => (formatCursor(a) < formatCursor(b) ? 1 : -1))
    .slice(0, limit);
  const last = runs.at(-1);
  return { runs, next: last && (hasMore || candidates.length > limit) ? formatCursor(last) : null };
}

/** Newest first. */
export async function listRuns(
  { state, labels = {}, limit = 50, after }: RunFilter,
  context: ServiceContext,
): Promise<{ runs: RunStatus[]; next: string | null }> {
  const where = [
    ...(state === undefined ? [] : [{ field: ["state"], equals: state }]),
    ...Object.entries(labels).map(([key, equals]) => ({ field: ["labels", key], equals })),
  ];
  const cursor = parseCursor(after ?? "");
  const pagination = {
    orderBy: { field: "created_at", direction: "desc" } as const,
    limit: limit + 1,
    ...(cursor && { after: cursor }),
  };
  // An ordered query would need an index for each label, so label matches are sorted in memory.
  const hasLabels = Object.keys(labels).length > 0;
  const documents = await context.documents.query({
    collection: "runs",
    where,
    ...(!hasLabels && pagination),
  });
  const candidates = parseValidRuns(documents, context.registry).filter(
    (run) => !hasLabels || after === undefined || formatCursor(run) < after,
  );
  const page = createPage(candidates, limit, !hasLabels && documents.length > limit);
  const runs = await pMap(page.runs, (run) => getLiveStatus(run, context), {
    concurrency: REQUEST_CONCURRENCY,
  });
  return { runs, next: page.next };
}
