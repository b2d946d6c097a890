import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { createLocalBatchClient } from "../../adapters/local/batch-client.ts";
import { type BatchProgram, INTERRUPTED } from "../../adapters/local/batch-process.ts";
import { describeExit, type ExitStatus } from "../../adapters/local/subprocess.ts";
import type { BatchFailure, BatchSpec } from "../../schema/batch.ts";
import type { InboundEvent } from "../../schema/messages.ts";

/** The pool's exit code when a write to disk fails, which a new batch would not fix. */
const EXIT_STORAGE_ERROR = 78;
const MAX_MESSAGE_LENGTH = 2000;

type Program = Omit<BatchProgram, "classifyExit">;

async function getPoolProgram({ ref, plan, executor, code }: BatchSpec): Promise<Program> {
  if (!plan || executor.name !== "local") {
    throw new Error(
      `Batch ${ref.id} has no plan or has executor ${executor.name}; expected a plan and local.`,
    );
  }
  const { getEnvironmentRequirements } = await import("../../adapters/python/worker.ts");
  const { getWorkerProgram } = await import("../../adapters/python/worker-program.ts");
  const { prepareWorkerPython } = await import("../../adapters/python/environment.ts");
  const { takeStandby } = await import("../../adapters/python/standby.ts");
  const request = { plan: JSON.parse(await readFile(plan.uri, "utf8")) };
  const python = await prepareWorkerPython(await getEnvironmentRequirements(request, code.files));
  const processes = String(executor.parallelism ?? availableParallelism());
  const args = ["pool", plan.uri, plan.sha256, "--processes", processes];
  return { ...getWorkerProgram(python, ...args), takeProcess: () => takeStandby(python, args) };
}

function classifyExit(exitStatus: ExitStatus, output: string): BatchFailure {
  // Ctrl-C reaches the pool as well as this process, and the pool may exit first.
  const interruptStatuses = ["SIGINT", "SIGTERM", "SIGHUP", 129, 130, 143];
  if (interruptStatuses.includes(exitStatus.signal ?? exitStatus.code ?? 0)) return INTERRUPTED;
  const lastLine =
    exitStatus.signal === null && output.trim().split("\n").at(-1)?.slice(-MAX_MESSAGE_LENGTH);
  const message = lastLine || `The worker ${describeExit(exitStatus)}.`;
  return exitStatus.code === EXIT_STORAGE_ERROR
    ? { kind: "permanent", message, remedy: "Free some space, or make the path writable." }
    : { kind: "program", message, remedy: null };
}

export function createProcessBatchClient(
  batchesDirectory: string,
  pushEvent: (event: InboundEvent) => void,
  buildProgram: (spec: BatchSpec) => Promise<Program> = getPoolProgram,
): ReturnType<typeof createLocalBatchClient> {
  return createLocalBatchClient(batchesDirectory, pushEvent, async (spec) => ({
    ...(await buildProgram(spec)),
    classifyExit,
  }));
}
