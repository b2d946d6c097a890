// Every local command, the client and the status page, on a small project and on a large one.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "../shared/client/index.ts";
import { createSqliteStore } from "../shared/adapters/local/sqlite-store.ts";
import type { DocumentStore } from "../shared/ports/document-store.ts";
import { splitIntoChunks, listIndices } from "../shared/util/collections.ts";
import {
  type Bench,
  type Benchmark,
  summarizeSamples,
  readCommandOutput,
  type Result,
  measureDuration,
} from "./harness.ts";
import { NOISE_GENERATOR, createProject, ROOTLAST_BIN } from "./local.ts";

export const benchmarkCommands: Benchmark = async function* (bench) {
  const timeEmptyProcess = () =>
    measureDuration(() => readCommandOutput(process.execPath, ["-e", "0"]));
  const { rootlast } = await bench.measure({ rootlast: timeEmptyProcess });
  const note = `The target for a command is under ${(2 * rootlast.median + 0.1).toFixed(3)} s: twice this time plus 0.1 s.`;
  yield { name: "commands/node -e 0", rootlast, note };
  yield* measureProject(bench, "small", 10, 0);
  yield* measureProject(bench, "large", bench.scaleCount(10_000), bench.scaleCount(2000));
};

async function* measureProject(
  bench: Bench,
  size: string,
  shardCount: number,
  otherRunCount: number,
) {
  const run = { num_samples: 4 * shardCount, shard_size: 4 };
  const local = await createProject(bench, run, { generator: NOISE_GENERATOR });
  const { config, dataset, directory, stateDirectory, runRootlast } = local;
  const qualifyName = (label: string) => `commands/${size}/${label}`;
  async function measureRepeatedly(label: string, work: (run: number) => unknown): Promise<Result> {
    return {
      name: qualifyName(label),
      ...(await bench.measure({ rootlast: (n) => measureDuration(() => work(n)) })),
    };
  }
  async function measureOnce(label: string, work: () => unknown): Promise<Result> {
    return { name: qualifyName(label), rootlast: summarizeSamples([await measureDuration(work)]) };
  }
  const measureCommand = (label: string, ...args: string[]) =>
    measureRepeatedly(label, () => runRootlast([label.split(" ")[0]!, ...args]));

  yield await measureCommand("--help");
  yield await measureRepeatedly("init", (n) =>
    runRootlast(["init", "narrowband-baseline", `${directory}/${n}`]),
  );
  yield await measureCommand("validate", config);
  yield await measureCommand("plan", config);
  yield await measureCommand("run --preview", config, "--preview=4");
  yield await measureOnce("run", () => local.runWithFailures([0]));
  await copyRun(createSqliteStore(join(stateDirectory, "local.sqlite")), otherRunCount);

  // An unfinished run is the more expensive to query: its counts are computed from its blocks.
  yield await measureCommand("status", "a");
  yield await measureCommand("logs", "a");
  yield await measureCommand("replay", "a", "1");
  const client = await bench.registerResource(createClient({ home: stateDirectory }));
  for (const [label, query] of await prepareInProcessQueries(bench, client, local.env)) {
    yield await measureRepeatedly(label, query);
  }

  yield await measureOnce("resume", () => runRootlast(["resume", "a"]));
  yield await measureCommand("run (published)", config);
  yield await measureCommand("list");
  yield await measureCommand("wait", "a");
  yield await measureCommand("gc", "a");
  yield await measureCommand("show", dataset);
  yield await measureCommand("doctor");
  const catArgs = ["-c", 'find "$0" -type f -exec cat {} + > /dev/null', dataset];
  const statistics = await bench.measure({
    rootlast: () => measureDuration(() => runRootlast(["verify", dataset])),
    baseline: () => measureDuration(() => readCommandOutput("sh", catArgs)),
  });
  yield {
    name: qualifyName("verify"),
    ...statistics,
    note: "The baseline only reads the files, with cat.",
  };

  const slowEnv = { BENCH_CPU_SECONDS: "60" };
  const runResult = runRootlast(["run", config, "--fresh"], slowEnv).catch((error) => error.code);
  // Cancel on cleanup: if the benchmark fails, this run would otherwise continue for weeks.
  await bench.registerResource({
    close: () => runRootlast(["cancel", "a"]).catch(() => undefined),
  });
  // The run document may be briefly absent while --fresh replaces it.
  const getStatus = () => client.status("a").catch(() => undefined);
  while ((await getStatus())?.batches.at(-1)?.state !== "running") await sleep(100);
  yield await measureOnce("cancel --wait", () => runRootlast(["cancel", "a", "--wait"]));
  assert.equal(await runResult, 3);
}

/** Returns the queries of run `a` that spawn no process: client calls and status page requests. */
export async function prepareInProcessQueries(
  bench: Bench,
  client: Client,
  env: NodeJS.ProcessEnv,
) {
  const ui = spawn(process.execPath, [ROOTLAST_BIN, "ui"], { env, stdio: "pipe" });
  await bench.registerResource({ close: () => ui.kill() });
  const url = String((await once(ui.stdout, "data"))[0]).trim();
  async function fetchPage(path: string): Promise<void> {
    const response = await fetch(url + path);
    assert(response.ok, await response.text());
  }
  return Object.entries({
    "client.status": () => client.status("a"),
    "client.list": () => client.list({ limit: 20 }),
    "page /": () => fetchPage(""),
    "page /run": () => fetchPage("run?id=a"),
  });
}

/** Stores `copyCount` terminal copies of run `a`, so that listings have many runs to scan. */
export async function copyRun(documents: DocumentStore, copyCount: number): Promise<void> {
  const [run] = await documents.get(["runs/a"]);
  const terminalFields = { state: "failed", owes: false, slot: null };
  const buildCopy = (id: string) => ({
    path: `runs/${id}`,
    set: { ...run?.fields, run_id: id, run_key: id, ...terminalFields },
  });
  for (const indices of splitIntoChunks(listIndices(copyCount), 500)) {
    await documents.commit(indices.map((index) => buildCopy(`copy-${index}`)));
  }
}
