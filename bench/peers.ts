// The tools that users would pick instead, and the bare process pool that bounds them all.
import assert from "node:assert/strict";
import { join } from "node:path";
import { installCondaPackages, installIfChanged, runCommand } from "../scripts/tools/install.ts";
import { type Bench, measureDuration, readCommandOutput, type Sample } from "./harness.ts";

const PEERS = ["daft", "datasets", "ray", "pool"] as const;
export type Tool = "rootlast" | (typeof PEERS)[number];
export type Command = readonly [program: string, args: readonly string[]];

const PEER_PACKAGES = ["daft==0.7.26", "datasets==5.3.0", "ray[data]==2.61.0"];
export const OFFLINE_ENVIRONMENT = {
  DO_NOT_TRACK: "1",
  HF_HUB_OFFLINE: "1",
  HF_HUB_DISABLE_TELEMETRY: "1",
  RAY_USAGE_STATS_ENABLED: "0",
};
/** Within 15% of the pool, which has no receipts, checksums or fsyncs. */
const POOL_GOAL = 0.87;

/** The peers have their own environment, because they constrain the version of pyarrow. */
export function installPeers(extraPackages: readonly string[] = []): string {
  const prefix = installCondaPackages("peers", ["python=3.14", "uv"]);
  const python = join(prefix, "bin/python");
  const packages = [...PEER_PACKAGES, ...extraPackages];
  installIfChanged(join(prefix, ".peers"), packages, () => {
    const options = ["--quiet", "--compile-bytecode", "--python", python];
    runCommand(join(prefix, "bin/uv"), ["pip", "install", ...options, ...packages]);
  });
  return python;
}

/** The pool runs in the worker's environment, which has no pandas for pyarrow to import. */
export function getPeerCommand(
  tool: Tool,
  pythons: { readonly peers: string; readonly worker: string },
  [script, ...args]: readonly [string, ...(string | number)[]],
): Command {
  const scriptArgs = [script, tool, ...args.map(String)];
  if (tool !== "ray") return [tool === "pool" ? pythons.worker : pythons.peers, scriptArgs];
  // Ray probes outside addresses, so it gets only loopback. Its daemons end with the PID namespace.
  const namespaces = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"];
  const shell = ["sh", "-c", 'ip link set lo up && "$@"', "sh"];
  return ["unshare", [...namespaces, ...shell, pythons.peers, ...scriptArgs]];
}

/** Returns a function that times a command, and asserts that every command writes the same rows. */
export function createOutputTimer(python: string, directory: string) {
  const script = join(import.meta.dirname, "hash_rows.py");
  let expectedHash: string | undefined;
  return async (rowCount: number, writeOutput: () => Promise<unknown>): Promise<Sample> => {
    // Flush earlier writes, which would otherwise compete for the disk.
    await readCommandOutput("sync", []);
    const sample = await measureDuration(writeOutput);
    const actualHash = await readCommandOutput(python, [script, directory]);
    assert.equal(parseInt(actualHash), rowCount);
    assert.equal(actualHash, (expectedHash ??= actualHash));
    return sample;
  };
}

export async function* compareWithPeers(
  bench: Bench,
  { name, goal, note }: { readonly name: string; readonly goal: number; readonly note: string },
  measureTool: (tool: Tool) => Promise<Sample>,
) {
  const peers = PEERS.filter((peer) => bench.includesPeer(peer));
  const variants = (["rootlast", ...peers] as const).map((tool) => [tool, () => measureTool(tool)]);
  const statistics = await bench.measure<Tool>(Object.fromEntries(variants));
  for (const peer of peers) {
    yield {
      name: `${name}/${peer}`,
      goal: peer === "pool" && goal <= 2 ? POOL_GOAL : goal,
      note,
      rootlast: statistics.rootlast,
      baseline: statistics[peer],
    };
  }
}
