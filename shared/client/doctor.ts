import { loadDeploymentDoctor, loadLocalDoctor } from "../app/wiring.ts";
import type { CheckResult, HealthCheck, HealthChecks } from "../schema/health-check.ts";
import { getErrorMessage, PermanentError } from "../util/errors.ts";
import type { Session } from "./session.ts";

export function createUnknownResult(error: unknown): CheckResult {
  const fix = error instanceof PermanentError ? error.remedy : null;
  return { status: "unknown", detail: getErrorMessage(error), fix };
}

/** Checks this machine and, unless `local`, the deployment if there is one. It changes nothing. */
export async function runHealthChecks(session: Session, local: boolean): Promise<HealthCheck[]> {
  const deployment = local ? undefined : await session.getDeployment();
  const checks: HealthChecks = {
    ...(await loadLocalDoctor()).createLocalChecks(session.stateDirectory),
    ...(deployment &&
      (await loadDeploymentDoctor()).createDeploymentChecks(deployment, await session.openCloud())),
  };
  return Promise.all(
    Object.entries(checks).map(async ([name, runCheck]): Promise<HealthCheck> => {
      try {
        return { name, ...(await runCheck()) };
      } catch (error) {
        return { name, ...createUnknownResult(error) };
      }
    }),
  );
}
