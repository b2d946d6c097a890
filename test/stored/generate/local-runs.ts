import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getArchivePath, getOriginalDirectory } from "../archives.ts";

const NARROWBAND_CONFIG = `\
executor: {name: local, parallelism: 1}
storage: {path: ./dataset}
run: {run_id: radio, num_samples: 12, shard_size: 2, seed: 7}
scene: {samples: 128}
channel: {snr_db: [3.0, 20], fading: rician}
projections: [iq, {name: spectrogram, settings: {fft_size: 16}}]
annotation: {name: captions}
`;

const FILES_CONFIG = `\
executor: {name: local, parallelism: 1}
storage: {backend: files, path: ./dataset}
run: {run_id: rows, num_samples: 12, shard_size: 2, seed: 7}
generator: ./rows.py:generate
gain: 3.0
`;

const FILES_GENERATOR = `\
def generate(settings, index, rng):
    return {"index": index, "gain": settings["gain"], "draw": int(rng.integers(1_000_000))}
`;

const PROJECT_FILES = {
  "signal-dataset": { "config.yaml": NARROWBAND_CONFIG },
  files: { "config.yaml": FILES_CONFIG, "rows.py": FILES_GENERATOR },
  requirements: {
    "config.yaml": `${FILES_CONFIG}requirements: ./requirements.txt\n`,
    "rows.py": `import tomli_w\n${FILES_GENERATOR}`,
    "requirements.txt": "# Writes TOML.\r\ntomli-w\r\n",
  },
};
const SHARD_COUNT = 6;
const MAX_INTERRUPT_ATTEMPTS = 10;

function countReceipts(directory: string): number {
  return globSync(".rootlast/staging/receipts/*/*/*.json", { cwd: directory }).length;
}

function startRun(checkout: string, directory: string, files: Record<string, string>) {
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  const args = [join(checkout, "bin/rootlast.js"), "run", "config.yaml"];
  const env = { ...process.env, ROOTLAST_HOME: undefined, ROOTLAST_DEPLOYMENT: undefined };
  return spawn(process.execPath, args, { cwd: directory, env, detached: true, stdio: "inherit" });
}

async function publishRun(checkout: string, directory: string, files: Record<string, string>) {
  const [exitCode] = await once(startRun(checkout, directory, files), "exit");
  if (exitCode !== 0) throw new Error(`The run in ${directory} exited with ${exitCode}, not 0.`);
}

/** Sends SIGKILL to the process group after the second receipt; retries if every shard finished. */
async function interruptRun(checkout: string, directory: string, files: Record<string, string>) {
  for (let attempt = 0; attempt < MAX_INTERRUPT_ATTEMPTS; attempt++) {
    const child = startRun(checkout, directory, files);
    const exited = once(child, "exit");
    while (child.exitCode === null && countReceipts(directory) < 2) await sleep(1);
    if (child.exitCode === null) process.kill(-child.pid!, "SIGKILL");
    await exited;
    // Worker processes outside the group exit when their parent does.
    await sleep(2000);
    const receiptCount = countReceipts(directory);
    if (receiptCount >= 2 && receiptCount < SHARD_COUNT) return;
  }
  throw new Error(`Could not interrupt ${directory} in ${MAX_INTERRUPT_ATTEMPTS} attempts.`);
}

/** Archives a published and an interrupted project directory for each project. */
export async function archiveLocalRuns(checkout: string): Promise<void> {
  const runners = { published: publishRun, interrupted: interruptRun };
  for (const [backend, files] of Object.entries(PROJECT_FILES)) {
    for (const [state, executeRun] of Object.entries(runners)) {
      const name = `${backend}-${state}`;
      const directory = getOriginalDirectory(name);
      await executeRun(checkout, directory, files);
      const owner = ["--owner=0", "--group=0", "--numeric-owner"];
      execFileSync("tar", ["-czf", getArchivePath(name), ...owner, "-C", directory, "."]);
      rmSync(directory, { recursive: true });
    }
  }
}
