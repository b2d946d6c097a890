// Simulates requests that change a Delta table, and copy it with `run.reuse_from`, under faults.
import { setImmediate as flushMicrotasks } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { collectGarbage } from "../../shared/services/maintain/gc.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { sha256 } from "../../shared/util/hash.ts";
import { replayDeltaLog } from "./delta-log.ts";
import { SimulatedFunctions } from "./functions.ts";
import { listWorkIndices, readPlan, SimulatedSpark } from "./spark.ts";
import {
  createSimulationState,
  type SimulationState,
  type Trace,
  ZERO_FAULT_RATES,
} from "./state.ts";

const MINUTE_MS = 60_000;
const MAX_SWEEPS = 40;
const GENERATORS = ["first", "second"];

/** Returns each version's row count. */
function checkTable(
  runId: string,
  codeHashes: ReadonlyMap<string, string>,
  state: SimulationState,
): number[] {
  const { objects, corruptUris, checkInvariant } = state;
  const base = `gs://datasets/${runId}/`;
  return replayDeltaLog(base, objects).map(({ commitUri, commitInfo, paths }) => {
    const { rootlast, rootlastShardCount } = commitInfo;
    const workIndices = paths.map((path) => parseInt(path.slice("data/".length), 10));
    checkInvariant(
      isDeepStrictEqual(
        workIndices.toSorted((a, b) => a - b),
        listIndices(rootlastShardCount),
      ),
      `${commitUri} loses or doubles rows: its work indices are ${workIndices.join()}`,
    );
    for (const path of paths.filter((candidate) => !corruptUris.has(base + candidate))) {
      const [runKey = "", workId] = objects.text(base + path)?.split(" ") ?? [];
      checkInvariant(
        path.startsWith(`data/${workId}-`) && codeHashes.get(runKey) === rootlast.code_sha256,
        `${commitUri} references ${path}, which is missing or has other rows or code`,
      );
    }
    return paths.length;
  });
}

/** @public Loaded through `loadSimulation`. */
export async function runVersionSimulation(seed: number, trace?: Trace) {
  const state = createSimulationState(seed, trace);
  const { random, clock, eventQueue, objects, model, violations, listRuns, checkInvariant } = state;
  const spark = new SimulatedSpark(state);
  const functions = new SimulatedFunctions(state, state.context);
  const getTableRun = () => listRuns().find(({ run_id }) => run_id === "table");
  /** By run key. */
  const codeHashes = new Map<string, string>();
  state.batchListeners.push((batch) => {
    const plan = readPlan(batch, state);
    if (plan) codeHashes.set(plan.run_key, plan.code.hash);
    const liveCount = model.listLiveBatches().filter(({ id }) => id.startsWith("table-")).length;
    checkInvariant(liveCount <= 1, `the table has ${liveCount} live batches`);
  });
  for (const name of GENERATORS) objects.put(`gs://configs/${name}/rows.py`, name);

  function sendRequest(request: object): void {
    trace?.("request", request);
    const data = Buffer.from(JSON.stringify(request));
    eventQueue.push({ type: "request", id: state.nextEventId(), data, sentAt: ++clock.time });
  }

  function submitConfig(run_id: string, num_samples: number, generator: string): void {
    const reuse_from = run_id === "table" ? undefined : "gs://datasets/table";
    const config = {
      generator: "./rows.py:generate",
      storage: { backend: "delta", path: `gs://datasets/${run_id}` },
      run: { run_id, num_samples, shard_size: 1, reuse_from },
    };
    // The sweep submits only a config that has a YAML or JSON extension.
    const config_uri = `gs://configs/${generator}/${run_id}-${num_samples}.config`;
    objects.put(config_uri, JSON.stringify(config));
    sendRequest({ action: "run", config_uri });
  }

  async function executeStep(): Promise<boolean> {
    const actions: (() => unknown)[] = [];
    if (functions.pendingCalls.length > 0)
      actions.push(...Array(6).fill(() => functions.completeCall()));
    if (eventQueue.length > 0) actions.push(() => functions.deliverEvent());
    if (spark.isBusy) actions.push(() => spark.executeStep());
    if (actions.length === 0 || violations.length > 0) return false;
    clock.time += 1 + random.nextInt(100);
    await random.pickItem(actions)();
    await flushMicrotasks();
    return true;
  }

  function enqueueSweep(): void {
    clock.time += 2 * MINUTE_MS;
    eventQueue.push({ type: "sweep", id: state.nextEventId() });
  }

  async function runUntilQuiescent(): Promise<void> {
    for (let sweepCount = 0; sweepCount < MAX_SWEEPS; sweepCount++) {
      while (await executeStep());
      if (!listRuns().some(({ owes }) => owes)) return;
      enqueueSweep();
    }
    checkInvariant(false, `no quiescence after MAX_SWEEPS=${MAX_SWEEPS}`);
  }

  const pickGenerator = () => GENERATORS[random.nextBoolean(0.2) ? 1 : 0]!;
  for (let step = 0; step < 1500 && violations.length === 0; step++) {
    const hasProgressed = await executeStep();
    if (random.nextBoolean(state.faultRates.objectCorruption / 4)) spark.corruptRandomObject();
    if (random.nextBoolean(hasProgressed ? 0.01 : 0.3)) functions.releaseStalledCall();
    if (!hasProgressed && random.nextBoolean(0.5)) enqueueSweep();
    if (!random.nextBoolean(hasProgressed ? 0.01 : 0.3)) continue;
    const action = random.pickItem(["table", "table", "table", "copy", "cancel", "resume"]);
    if (action === "cancel" || action === "resume") sendRequest({ action, run_id: "table" });
    else submitConfig(action, 1 + random.nextInt(5), pickGenerator());
  }
  state.faultRates = ZERO_FAULT_RATES;
  model.createErrors.length = 0;
  while (functions.releaseStalledCall());
  await runUntilQuiescent();

  // Without faults, a change is always committed, and the next one computes only its new shard.
  for (const sampleCount of [6, 7]) {
    submitConfig("table", sampleCount, "first");
    await runUntilQuiescent();
    const run = getTableRun();
    checkInvariant(
      run?.state === "published" && checkTable("table", codeHashes, state).at(-1) === sampleCount,
      `the version with ${sampleCount} samples is ${run?.state}: ${run?.reason}`,
    );
  }
  const plan = readPlan(model.batches.at(-1)!, state)!;
  checkInvariant(
    isDeepStrictEqual(listWorkIndices(plan), [6]) && plan.code.files[0]?.sha256 === sha256("first"),
    `the last version computes ${listWorkIndices(plan).join()}; expected 6`,
  );
  for (const run of listRuns()) await collectGarbage(run, { delete: true }, state.context);
  checkTable("copy", codeHashes, state);
  const versionCount = checkTable("table", codeHashes, state).length;
  return { violation: violations[0], versionCount };
}
