import { readFile } from "node:fs/promises";

/** Linux only. Reads VmHWM, because `maxRSS` includes the parent's memory at the time of the fork. */
export async function readPeakMemoryMib(pid: number): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, "utf8").catch(() => "");
  return Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) / 1024;
}
