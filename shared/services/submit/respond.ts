import type { ServiceContext } from "../../extension/context.ts";
import type { StoredResponse } from "../../schema/messages.ts";
import {
  createRejection,
  formatProblem,
  type Problem,
  type Rejection,
} from "../../schema/problem.ts";
import { createResponse, loadResponse } from "../../store/responses.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { formatTime } from "../../util/time.ts";

/** The request was accepted if `problems` is empty. */
export interface RequestOutcome extends Rejection {
  readonly run_id: string | null;
}

/** With these limits, a response stays far below the document size limit for any input. */
const MAX_STORED_PROBLEMS = 100;
const MAX_TEXT_LENGTH = 1500;

/** Calls `handler` and stores its outcome as the response `id`, unless that response exists. */
export async function handleRequestOnce(
  id: string,
  source: string,
  context: ServiceContext,
  handler: () => Promise<RequestOutcome>,
): Promise<StoredResponse> {
  const existing = await loadResponse(id, context);
  if (existing) return existing;
  const result = await catchPermanentError(handler());
  const outcome =
    result instanceof PermanentError
      ? { run_id: null, ...createRejection("", result.message, result.remedy) }
      : result;
  const { run_id } = outcome;
  const problems = outcome.problems.slice(0, MAX_STORED_PROBLEMS).map(truncateProblem);
  const at = formatTime(context.clock.now());
  const response: StoredResponse = { version: 1, id, source, run_id, problems, created_at: at };
  if (problems.length > 0) {
    // Precedes the commit, which ends the retries, so the event is published at least once.
    const reason = problems.map(formatProblem).join("\n");
    await context.bus.publishEvent({
      version: 1,
      run_id,
      state: "rejected",
      reason,
      root: null,
      at,
    });
    context.log("INFO", `Rejected ${source}`, { run_id: run_id ?? undefined, reason });
  }
  if (await createResponse(response, context)) return response;
  return (await loadResponse(id, context)) ?? response;
}

function truncateProblem(problem: Problem): Problem {
  const { path, cause, fix } = problem;
  // Keeps the end too, where a traceback or an installer's output has the error.
  const half = MAX_TEXT_LENGTH / 2;
  const truncated =
    cause.length > MAX_TEXT_LENGTH ? `${cause.slice(0, half)} … ${cause.slice(-half)}` : cause;
  return {
    ...problem,
    path: path.slice(0, 300),
    cause: truncated,
    fix: fix.slice(0, MAX_TEXT_LENGTH),
  };
}
