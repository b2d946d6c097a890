import { setImmediate as flushMicrotasks } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { collectGarbage } from "../../shared/services/maintain/gc.ts";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { SimulatedFunctions } from "./functions.ts";
import { INJECTED_BUGS } from "./injected-bugs.ts";
import { interceptPorts } from "./intercept.ts";
import { InvariantChecker } from "./invariants.ts";
import { checkAfterSweep, checkAllRunsComplete, checkQuiescentState } from "./liveness.ts";
import { SimulatedSpark } from "./spark.ts";
import { createSimulationState, type Trace, ZERO_FAULT_RATES } from "./state.ts";
import { SimulatedUsers } from "./users.ts";

export { runVersionSimulation } from "./versions.ts";

interface SimulationOptions {
  injectedBug?: keyof typeof INJECTED_BUGS;
  trace?: Trace;
}

interface SimulationResult {
  /** The first invariant violation. */
  violation: string | undefined;
  stepCount: number;
  /** The state of each run after fault injection, before the final resumes. */
  runStates: string[];
}

const MINUTE_MS = 60_000;
const MAX_STEPS = 50_000;
const MAX_SWEEPS = 40;

/**
 * Simulates a deployment in three phases: fault injection, a fault-free run until quiescence, and
 * a resume of every incomplete run.
 * @public Loaded through `loadSimulation`.
 */
export async function runSimulation(
  seed: number,
  { injectedBug, trace }: SimulationOptions = {},
): Promise<SimulationResult> {
  const state = createSimulationState(seed, trace);
  const { random, clock, eventQueue, documents, violations, listRuns, checkInvariant } = state;
  const spark = new SimulatedSpark(state);
  const users = new SimulatedUsers(state);
  const checker = new InvariantChecker(state, spark);
  const observedContext = interceptPorts(state.context, checker.observeCall);
  const functions = new SimulatedFunctions(
    state,
    injectedBug
      ? interceptPorts(observedContext, (call) => INJECTED_BUGS[injectedBug](call, state))
      : observedContext,
  );
  const enqueueSweep = () => eventQueue.push({ type: "sweep", id: state.nextEventId() });
  const needsReconcile = () => listRuns().some(({ owes }) => owes);
  let stepCount = 0;

  /** Executes one random action of one actor. Returns false if no action is possible. */
  async function executeStep({ includeSpark = true } = {}): Promise<boolean> {
    const actions: (() => unknown)[] = [];
    // A port call is four times as likely as each other action.
    if (functions.pendingCalls.length > 0) {
      actions.push(...Array(4).fill(() => functions.completeCall()));
    }
    if (eventQueue.length > 0) actions.push(() => functions.deliverEvent());
    const isSparkDelayed = actions.length > 0 && random.nextBoolean(state.faultRates.sparkDelay);
    if (includeSpark && spark.isBusy && !isSparkDelayed) actions.push(() => spark.executeStep());
    if (users.hasUnsentConfigs) actions.push(() => users.submitNextConfig());
    if (actions.length === 0 || violations.length > 0) return false;
    checkInvariant(++stepCount <= MAX_STEPS, `no quiescence after MAX_STEPS=${MAX_STEPS}`);
    clock.time += 1 + random.nextInt(100);
    await random.pickItem(actions)();
    // The services use no timers, so each has now either finished or is awaiting a port call.
    await flushMicrotasks();
    return true;
  }

  async function runWithFaults(maxSteps: number): Promise<void> {
    const { faultRates } = state;
    let injectDataLoss =
      random.nextBoolean(0.25) && random.pickItem([deleteRunDocuments, deletePublishedOutput]);
    const dataLossStep = random.nextInt(Math.min(maxSteps, 150));
    for (let step = 0; step < maxSteps && violations.length === 0; step++) {
      const hasProgressed = await executeStep();
      if (random.nextBoolean(faultRates.objectCorruption)) spark.corruptRandomObject();
      if (random.nextBoolean(faultRates.userCommand)) users.executeRandomAction();
      if (random.nextBoolean(hasProgressed ? 0.01 : 0.3)) functions.releaseStalledCall();
      if (injectDataLoss && step >= dataLossStep && injectDataLoss()) injectDataLoss = false;
      if (hasProgressed && !random.nextBoolean(faultRates.clockJump)) continue;
      if (!hasProgressed && !needsReconcile() && random.nextBoolean(0.3)) return;
      clock.time += random.pickItem([1, 1, 1, 3, 11]) * MINUTE_MS;
      enqueueSweep();
    }
  }

  async function runUntilQuiescent(): Promise<void> {
    for (let sweepCount = 0; sweepCount < MAX_SWEEPS && violations.length === 0; sweepCount++) {
      while (await executeStep({ includeSpark: false }));
      if (sweepCount > 0 && !spark.isBusy && !needsReconcile()) break;
      clock.time += 2 * MINUTE_MS;
      enqueueSweep();
      while (await executeStep({ includeSpark: false }));
      checkAfterSweep(state);
      while (await executeStep());
    }
    checkQuiescentState(state, users, checker.terminalTransitions);
  }

  /** Deletes every run and block document, and resubmits each config. */
  function deleteRunDocuments(): boolean {
    const runPaths = listRuns().map(({ run_id }) => `runs/${run_id}`);
    const blockPaths = runPaths.flatMap((runPath) =>
      documents.query({ collection: `${runPath}/blocks` }).map(({ path }) => path),
    );
    documents.commit([...runPaths, ...blockPaths].map((path) => ({ path, delete: true })));
    trace?.("run documents deleted");
    state.documentsDeleted = true;
    checker.onDocumentsDeleted();
    for (const submission of users.submissions) users.submitConfig(submission);
    return true;
  }

  const listPublishedGenerateRuns = () =>
    listRuns().filter((run) => run.state === "published" && run.spec.task.route === "generate");

  /**
   * Returns false and deletes nothing if an active publisher could recreate the root, or if the
   * conflicting run could claim the output.
   */
  function deletePublishedOutput(): boolean {
    if (!functions.isIdle || users.submissions.some(({ runId }) => runId === "output-conflict"))
      return false;
    const run = listPublishedGenerateRuns().find(({ follow_ups }) => follow_ups.length === 0);
    if (run === undefined) return false;
    checker.onRootDeleted(run);
    spark.deleteOutput(run.spec.output!.uri);
    return true;
  }

  async function checkGarbageCollection(uri: string): Promise<void> {
    const expected = await verifyDataset(uri, state.context);
    for (const run of listRuns()) await collectGarbage(run, { delete: true }, state.context);
    checkInvariant(
      isDeepStrictEqual(await verifyDataset(uri, state.context), expected),
      `gc deleted an object that the root of ${uri} references`,
    );
  }

  await runWithFaults(random.pickItem([60, 150, 400]));
  state.faultRates = ZERO_FAULT_RATES;
  state.model.createErrors.length = 0;
  while (functions.releaseStalledCall());
  await runUntilQuiescent();
  const runStates = listRuns().map((run) => run.state);

  if (random.nextBoolean(0.05)) deletePublishedOutput();
  const listIncompleteRuns = () =>
    listRuns().filter((run) => run.state !== "succeeded" && !state.objects.all.has(run.root ?? ""));
  // Checksums are compared only at publication, when the first resume may have exhausted
  // `retry.max_batches`. A second resume regenerates the corrupt shards.
  for (let round = 0; round < 2 && listIncompleteRuns().length > 0; round++) {
    users.fixGenerators();
    for (const { run_id } of listIncompleteRuns()) users.sendCommand("resume", run_id);
    await runUntilQuiescent();
  }
  const output = listPublishedGenerateRuns()[0]?.spec.output;
  if (output?.format === "signal_dataset" && random.nextBoolean(0.05)) {
    users.submitConcurrentAnnotations(output.uri);
    await runUntilQuiescent();
  }
  checkAllRunsComplete(state);
  if (output && random.nextBoolean(0.1)) await checkGarbageCollection(output.uri);
  checkInvariant(functions.isIdle, "an event handler is deadlocked");
  return { violation: violations[0], stepCount, runStates };
}
