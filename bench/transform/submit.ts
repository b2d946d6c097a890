// Usage: node submit.ts CONFIG STATE_DIRECTORY
// Submits a config without starting a batch, and prints the duration and this process's peak memory.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { openLocalContext } from "../../shared/app/wiring.ts";
import { submitRun } from "../../shared/services/submit/submit-run.ts";
import { measureDuration } from "../harness.ts";
import { readPeakMemoryMib } from "../memory.ts";

const [uri = "", stateDirectory = ""] = process.argv.slice(2);
const context = await openLocalContext(stateDirectory, () => {});
const text = await readFile(uri, "utf8");
const source = { text, uri, overrides: null, requested_at: new Date().toISOString() };
const startUsage = process.cpuUsage();
const sample = await measureDuration(async () => {
  assert.deepEqual((await submitRun(source, {}, context)).problems, []);
});
const { user, system } = process.cpuUsage(startUsage);
const peak_mib = await readPeakMemoryMib(process.pid);
console.log(JSON.stringify({ ...sample, cpu_s: (user + system) / 1e6, peak_mib }));
await context.close();
