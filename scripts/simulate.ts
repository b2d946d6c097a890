// Usage: npm run simulate -- [--seeds N] [--first SEED] [--trace]
import { parseArgs } from "node:util";
import { loadSimulation } from "../test/simulation/bundle.ts";

const { values } = parseArgs({
  options: {
    seeds: { type: "string", default: "1000" },
    first: { type: "string", default: "0" },
    trace: { type: "boolean", default: false },
  },
});
const [firstSeed, seedCount] = [Number(values.first), Number(values.seeds)];
if (!Number.isInteger(firstSeed) || !(seedCount >= 1))
  throw new Error(
    `Expected an integer --first and --seeds >= 1; got ${values.first} and ${values.seeds}.`,
  );

function logTrace(eventName: string, detail?: unknown): void {
  const decodeBuffers = (_key: string, value: any) =>
    value?.type === "Buffer" ? Buffer.from(value.data).toString().slice(0, 200) : value;
  console.log(eventName, JSON.stringify(detail, decodeBuffers) ?? "");
}

const { runSimulation } = await loadSimulation();
const finalStateCounts: Record<string, number> = {};
let [steps, failureCount] = [0, 0];
for (let seed = firstSeed; seed < firstSeed + seedCount; seed++) {
  const outcome = await runSimulation(seed, values.trace ? { trace: logTrace } : {});
  steps += outcome.stepCount;
  for (const state of outcome.runStates)
    finalStateCounts[state] = (finalStateCounts[state] ?? 0) + 1;
  if (outcome.violation === undefined) continue;
  failureCount++;
  console.log(`${outcome.violation}\n  npm run simulate -- --first ${seed} --seeds 1 --trace`);
}
console.log(
  `${steps} steps; run states before the final resume: ${JSON.stringify(finalStateCounts)}`,
);
console.log(`${seedCount - failureCount} passed, ${failureCount} failed`);
process.exitCode = failureCount > 0 ? 1 : 0;
