import { createRejection, formatProblem, type Problem, type Rejection } from "../schema/problem.ts";

/** The input is invalid. Nothing was started or changed. */
export class RefusedError extends Error {
  override readonly name = "RefusedError";
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    super(problems.map(formatProblem).join("\n"));
    this.problems = problems;
  }
}

/** A wait timed out. The operation that it waited for is unaffected. */
export class TimeoutError extends Error {
  override readonly name = "TimeoutError";
}

export function createValidationError(cause: string, fix: string): RefusedError {
  return new RefusedError(createRejection("", cause, fix).problems);
}

export function throwIfRejected<T extends object>(
  result: (T & { problems?: never }) | Rejection,
): T {
  if (result.problems) throw new RefusedError(result.problems);
  return result;
}
