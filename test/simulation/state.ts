import type { Run } from "../../shared/schema/run.ts";
import type { ModelBatch } from "../servers/batch-model.ts";
import { createMemoryDeployment } from "./memory-ports.ts";
import { createRandom, type Random } from "./random.ts";

/** The highest probability that a seed can give each fault, per opportunity. */
const MAX_FAULT_RATES = {
  droppedEvent: 0.6,
  duplicateEvent: 0.3,
  transientError: 0.04,
  instanceCrash: 0.02,
  permissionDenied: 0.004,
  stalledCall: 0.04,
  shardFailure: 0.3,
  invalidReceipt: 0.15,
  schemaChange: 0.2,
  speculativeTask: 0.3,
  sparkDelay: 0.95,
  batchFailure: 0.3,
  objectCorruption: 0.02,
  userCommand: 0.02,
  clockJump: 0.02,
};
type FaultRates = typeof MAX_FAULT_RATES;

function scaleFaultRates(getFactor: () => number): FaultRates {
  return Object.fromEntries(
    Object.entries(MAX_FAULT_RATES).map(([name, maxRate]) => [name, maxRate * getFactor()]),
  ) as FaultRates;
}

export const ZERO_FAULT_RATES = scaleFaultRates(() => 0);

/** Each seed disables some faults, because a fault that is always enabled can mask another. */
function pickFaultRates(random: Random): FaultRates {
  return scaleFaultRates(() => random.pickItem([0, 0.3, 1]));
}

export type Trace = (message: string, detail?: unknown) => void;

/** The state shared by the simulated functions, Spark and users of one seed. */
export function createSimulationState(seed: number, trace: Trace | undefined) {
  const random = createRandom(seed);
  const batchListeners: ((batch: ModelBatch) => void)[] = [];
  const memory = createMemoryDeployment({
    deployment: { max_live_batches: random.pickItem([1, 2, 10]) },
    pageSize: random.pickItem([3, 1000]),
    onBatchChange: (batch) => batchListeners.forEach((listener) => listener(batch)),
  });
  const violations: string[] = [];
  let eventCount = 0;
  return {
    ...memory,
    random,
    trace,
    faultRates: pickFaultRates(random),
    batchListeners,
    /** The URIs of objects that the simulation corrupted or deleted, as they would be published. */
    corruptUris: new Set<string>(),
    /** Once the run documents are deleted, invariants that depend on them are not checked. */
    documentsDeleted: false,
    /** Keys of runs that left `publishing` or `published`. A publisher may still write the root. */
    revertedRunKeys: new Set<string>(),
    /** Invariant violations, oldest first. The simulation stops at the first. */
    violations,
    /** Records `message` instead of throwing, because the services would catch an exception. */
    checkInvariant: (condition: unknown, message: string): void => {
      if (!condition) violations.push(message);
    },
    nextEventId: () => `e${++eventCount}`,
    listRuns: () =>
      memory.documents.query({ collection: "runs" }).map(({ fields }) => fields as Run),
  };
}
export type SimulationState = ReturnType<typeof createSimulationState>;
