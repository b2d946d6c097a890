import { runHealthChecks } from "../../shared/client/doctor.ts";
import { createValidationError } from "../../shared/client/errors.ts";
import type { HopCheck } from "../../shared/client/smoke-test.ts";
import type { HealthCheck } from "../../shared/client/support.ts";
import { EXIT_CODES, type Context, type CommandResult } from "../context.ts";
import { formatCount, formatTable, formatUsd } from "../format.ts";
import { applyInvocation } from "../invocation.ts";

interface DoctorOptions {
  readonly local?: boolean;
  readonly smoke?: boolean;
  /** In milliseconds. */
  readonly timeout?: number;
}

export async function executeCommand(
  context: Context,
  { local = false, smoke = false, timeout }: DoctorOptions,
): Promise<CommandResult> {
  const { session } = context;
  if (smoke && local)
    throw createValidationError(
      "--smoke tests a deployment, and --local excludes it.",
      "Omit one of them.",
    );
  if (!smoke && timeout !== undefined)
    throw createValidationError(
      "--timeout applies only to --smoke.",
      "Add --smoke, or omit --timeout.",
    );
  const checks: (HealthCheck | HopCheck)[] = smoke
    ? await runSmokeCommand(context, timeout)
    : await runHealthChecks(session, local);
  const countChecks = (status: HealthCheck["status"]) =>
    checks.filter((check) => check.status === status).length;
  const allPassed = countChecks("ok") === checks.length;
  const rows = checks.flatMap((check) => {
    const columns = [
      check.status,
      check.name,
      ...("latency_ms" in check ? [formatLatency(check)] : []),
    ];
    const fixRows =
      check.fix === null ? [] : [[...columns.map(() => ""), `Fix: ${applyInvocation(check.fix)}`]];
    return [[...columns, check.detail], ...fixRows];
  });
  const lines = [
    formatTable(rows),
    "",
    `${countChecks("ok")} ok, ${formatCount(countChecks("fault"), "error")}, ${countChecks("unknown")} unknown.`,
  ];
  if (!local && !(await session.getDeployment())) {
    lines.push("Only this machine was checked. To check a deployment, pass --deployment.");
  }
  return {
    json: { ok: allPassed, checks },
    text: lines.join("\n"),
    exitCode: allPassed ? EXIT_CODES.success : EXIT_CODES.failed,
  };
}

function formatLatency({ latency_ms }: HopCheck): string {
  return `${(latency_ms / 1000).toFixed(1)} s`;
}

async function runSmokeCommand(
  { session, signal, log }: Context,
  timeoutMs: number | undefined,
): Promise<HopCheck[]> {
  const { runSmokeTest } = await import("../../shared/client/smoke-test.ts");
  const pendingChecks = runSmokeTest(session, {
    timeoutMs,
    signal,
    onStart: (runId, maxCostUsd) =>
      log(
        `Starting the run ${runId}: one Dataproc batch, which costs at most ${formatUsd(maxCostUsd)}.`,
      ),
    onHop: (check) => log(`${check.name}: ${check.status} after ${formatLatency(check)}`),
  });
  return session.awaitOnClose(pendingChecks);
}
