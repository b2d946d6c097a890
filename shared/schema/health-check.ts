/** One result of `doctor`. A check that could not run is `unknown`, never `ok`. */
export interface HealthCheck {
  readonly name: string;
  readonly status: "ok" | "fault" | "unknown";
  readonly detail: string;
  /** For `fault`, how to correct the error; for `unknown`, how to make the check possible. */
  readonly fix: string | null;
}

export type CheckResult = Omit<HealthCheck, "name">;

export function createOkResult(detail: string): CheckResult {
  return { status: "ok", detail, fix: null };
}

export function createErrorResult(detail: string, fix: string): CheckResult {
  return { status: "fault", detail, fix };
}

/** Checks by name. A check that throws gets the status `unknown`. */
export type HealthChecks = Readonly<Record<string, () => Promise<CheckResult>>>;
