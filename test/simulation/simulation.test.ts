import { expect, test } from "vitest";
import { loadSimulation } from "./bundle.ts";
import type { INJECTED_BUGS } from "./injected-bugs.ts";

const SEED_COUNT = 300;
const VERSION_SEED_COUNT = 30;
const { runSimulation, runVersionSimulation } = await loadSimulation();

test(`the invariants hold in ${SEED_COUNT} fault-injection runs`, async () => {
  const terminalStates = new Set<string>();
  for (let seed = 0; seed < SEED_COUNT; seed++) {
    const { violation, runStates } = await runSimulation(seed);
    expect(violation, `npm run simulate -- --first ${seed} --seeds 1 --trace`).toBeUndefined();
    for (const state of runStates) terminalStates.add(state);
  }
  expect(terminalStates).toEqual(new Set(["published", "succeeded", "failed", "cancelled"]));
});

test(`no table version loses or doubles rows in ${VERSION_SEED_COUNT} fault-injection runs`, async () => {
  let maxVersionCount = 0;
  for (let seed = 0; seed < VERSION_SEED_COUNT; seed++) {
    const { violation, versionCount } = await runVersionSimulation(seed);
    expect(violation, `seed ${seed}`).toBeUndefined();
    maxVersionCount = Math.max(maxVersionCount, versionCount);
  }
  expect(maxVersionCount).toBeGreaterThan(4);
});

test("the trace depends only on the seed", async () => {
  const recordTrace = async (seed: number) => {
    const lines: string[] = [];
    await runSimulation(seed, { trace: (...line) => lines.push(JSON.stringify(line)) });
    return lines;
  };
  expect(await recordTrace(7)).toEqual(await recordTrace(7));
  expect(await recordTrace(7)).not.toEqual(await recordTrace(8));
});

test.each<[keyof typeof INJECTED_BUGS, RegExp]>([
  ["a commit ignores its preconditions", /two live batches|illegal transition|max_live_batches/],
  ["a write ignores its precondition", /root .* was modified/],
  ["a move keeps its source", /also stored as an attempt/],
  ["a listing omits receipts", /recomputes finished work/],
  ["a listing returns a corrupt object's original checksum", /never listed as valid/],
  ["a running batch is reported as succeeded", /two live batches/],
  ["a cancel has no effect", /has a live batch/],
  ["a run event is discarded", /no run event was published/],
  ["the sweep's query returns no runs", /did not terminate/],
])("the checker reports a violation when %s", async (injectedBug, expectedViolation) => {
  let violation = "";
  for (let seed = 0; seed < SEED_COUNT && !expectedViolation.test(violation); seed++) {
    violation = (await runSimulation(seed, { injectedBug })).violation ?? "";
  }
  expect(violation).toMatch(expectedViolation);
});
