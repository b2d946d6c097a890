// Validation looks for a dataset above or below an output before any claim is written, so two
// concurrent submissions can both pass it. After both have written their claims, one sees the other.
import { CLAIM_PATH, getClaimUri } from "../../domain/run/locations.ts";
import type { ServiceContext } from "../../extension/context.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import { readClaim } from "../../store/claims.ts";
import { loadRun } from "../../store/runs.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { listAncestors } from "../../util/uri.ts";
import type { PreparedRun } from "./prepare-run.ts";

const CLAIM_SUFFIX = `/${CLAIM_PATH}`;

/** Call after the claims of `runs` are written. If it rejects them, it deletes their new claims. */
export async function rejectNestedClaims(
  runs: readonly PreparedRun[],
  context: ServiceContext,
): Promise<Rejection | "conflict" | undefined> {
  const newRuns = runs.flatMap(({ run, stored, output }) =>
    !stored && output?.layout.claimPrefix === "" && !output.ownRoot && !output.ownClaim?.replaces
      ? { run, layout: output.layout }
      : [],
  );
  const causes = await Promise.all(
    newRuns.map(({ layout }) => describeNesting(layout.output.uri, context)),
  );
  const cause = causes.find(Boolean);
  if (cause === undefined) return undefined;
  for (const { run, layout } of newRuns) {
    const stored = await readClaim(layout, context);
    // A concurrent submission of the same config may have passed this check.
    if (await loadRun(run.run_id, context)) return "conflict";
    if (stored?.claim?.run_key !== run.run_key) continue;
    await context.objects.delete(getClaimUri(layout), stored.generation);
  }
  const fix = "Put it beside that dataset. If that run was also rejected, submit this one again.";
  return createRejection("storage.path", cause, fix);
}

/** Reads one listing page: a new output has few other objects. */
async function describeNesting(
  uri: string,
  { objects }: ServiceContext,
): Promise<string | undefined> {
  const findInnerClaim = async (): Promise<string | undefined> => {
    for await (const page of objects.list(`${uri}/`)) {
      const uris = page.map((info) => info.uri);
      return uris.find((other) => other.endsWith(CLAIM_SUFFIX) && other !== uri + CLAIM_SUFFIX);
    }
    return undefined;
  };
  const ancestors = listAncestors(uri);
  const [innerClaim, ...outerClaims] = await Promise.all([
    findInnerClaim(),
    ...ancestors.map((ancestor) => catchPermanentError(objects.stat(ancestor + CLAIM_SUFFIX))),
  ]);
  const outer = ancestors.find((_, index) => {
    const claim = outerClaims[index];
    return claim !== undefined && !(claim instanceof PermanentError);
  });
  if (outer !== undefined) return `is inside the dataset at ${outer}`;
  return innerClaim && `contains the dataset at ${innerClaim.slice(0, -CLAIM_SUFFIX.length)}`;
}
