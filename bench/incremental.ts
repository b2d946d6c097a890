// The second command of a transform: after a kill at 90%, and after 1% more input files.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Benchmark } from "./harness.ts";
import { compareWithPeers } from "./peers.ts";
import { prepareTransform, TEXT_TRANSFORM } from "./transform.ts";

const FILE_COUNT = 100;
const TEXT_WORKLOAD = { name: "text", transform: TEXT_TRANSFORM } as const;
const POLL_INTERVAL_MS = 20;
const PROGRESS_TIMEOUT_MS = 3_600_000;

/** Resolves once the function has been called for `rowCount` rows. */
export async function waitForProgress(progressPath: string, rowCount: number): Promise<void> {
  const signal = AbortSignal.timeout(PROGRESS_TIMEOUT_MS);
  while (statSync(progressPath).size < rowCount)
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
}

export const benchmarkRerunAfterKill: Benchmark = async function* (bench) {
  const rowCount = bench.scaleCount(30_000) * FILE_COUNT;
  const workload = await prepareTransform(bench, {
    ...TEXT_WORKLOAD,
    rowCount,
    fileCount: FILE_COUNT,
  });
  const progressPath = join(workload.directory, "progress");
  const env = { ...workload.env, BENCH_PROGRESS: progressPath };
  const note = "Killed at 90% and run again: the second command. Each peer keeps its own cache.";
  yield* compareWithPeers(bench, { name: "transform-killed", goal: 5, note }, async (tool) => {
    await workload.resetDirectory();
    writeFileSync(progressPath, "");
    const child = spawn(...workload.getCommand(tool), { env, detached: true, stdio: "ignore" });
    const exited = once(child, "exit");
    await Promise.race([exited, waitForProgress(progressPath, 0.9 * rowCount)]);
    // Throws if the tool has already exited.
    process.kill(-child.pid!, "SIGKILL");
    await exited;
    return workload.timeOutput(rowCount, () => workload.runTool(tool));
  });
};

export const benchmarkAddedFiles: Benchmark = async function* (bench) {
  const fileCount = FILE_COUNT + 1;
  const rowCount = bench.scaleCount(150_000) * fileCount;
  const workload = await prepareTransform(bench, { ...TEXT_WORKLOAD, rowCount, fileCount });
  const lastName = `${String(FILE_COUNT).padStart(5, "0")}.parquet`;
  const [addedPath, withheldPath] = [
    join(workload.input, lastName),
    join(workload.directory, lastName),
  ];
  const note = "1% more input files: the second command. Each peer keeps its own cache.";
  yield* compareWithPeers(bench, { name: "transform-added", goal: 20, note }, async (tool) => {
    await workload.resetDirectory();
    renameSync(addedPath, withheldPath);
    // The other tools store nothing that a second command could use.
    if (tool === "rootlast" || tool === "datasets") await workload.runTool(tool);
    renameSync(withheldPath, addedPath);
    return workload.timeOutput(rowCount, () => workload.runTool(tool));
  });
};
