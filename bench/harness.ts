import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Extra, prepareWorkerPython } from "../shared/adapters/python/environment.ts";

/** One run's measurements. `value` is compared; the other counts are reported from the median run. */
export interface Sample {
  readonly value: number;
  readonly [count: string]: number;
}

export interface Statistics {
  readonly median: number;
  readonly min: number;
  readonly max: number;
  readonly runs: number;
  readonly counts: Readonly<Record<string, number>>;
}

/** One entry of the report. Lower values are better. */
export interface Result {
  readonly name: string;
  readonly rootlast: Statistics;
  readonly baseline?: Statistics | undefined;
  /** Defaults to seconds. */
  readonly unit?: string;
  readonly goal?: number | undefined;
  readonly note?: string;
}

export type Benchmark = (bench: Bench) => AsyncIterable<Result>;

const DEFAULT_RUN_COUNT = 3;
/** A variant whose total time exceeds this limit is not repeated, unless --runs is given. */
const VARIANT_TIME_LIMIT_MS = 20_000;

export function summarizeSamples(samples: readonly Sample[]): Statistics {
  const sorted = samples.toSorted((a, b) => a.value - b.value);
  const { value: median, ...counts } = sorted[Math.floor(sorted.length / 2)]!;
  return { median, min: sorted[0]!.value, max: sorted.at(-1)!.value, runs: sorted.length, counts };
}

export async function measureDuration(work: () => unknown): Promise<Sample> {
  const start = performance.now();
  await work();
  return { value: (performance.now() - start) / 1000 };
}

export async function readCommandOutput(
  program: string,
  args: readonly string[],
  { env = process.env, input = "" } = {},
): Promise<string> {
  const execution = promisify(execFile)(program, args, { env, maxBuffer: Infinity });
  execution.child.stdin?.on("error", () => {}).end(input);
  return (await execution).stdout;
}

/** Returns a function that calls a function of library.py in a new Python process. */
export async function createLibraryCaller(extras: readonly Extra[] = []) {
  const python = await prepareWorkerPython({ extras, requirements: "" });
  const script = join(import.meta.dirname, "library.py");
  return async (name: string, request: object, env: object = {}) => {
    const options = { env: { ...python.env, ...env }, input: JSON.stringify(request) };
    return JSON.parse(await readCommandOutput(python.executable, [script, name], options));
  };
}

interface BenchOptions {
  readonly size: number;
  readonly runs: number | undefined;
  readonly peers: readonly string[] | undefined;
}

/** One benchmark's settings, and the resources that it must release. */
export class Bench {
  readonly #options: BenchOptions;
  readonly #cleanups: (() => unknown)[] = [];

  constructor(options: BenchOptions) {
    this.#options = options;
  }

  get runs(): number {
    return this.#options.runs ?? DEFAULT_RUN_COUNT;
  }

  includesPeer(name: string): boolean {
    return this.#options.peers?.includes(name) ?? true;
  }

  scaleCount(count: number): number {
    return Math.ceil(count * this.#options.size);
  }

  /** Interleaves the variants, so that a change in the machine's load affects them equally. */
  async measure<Variant extends string>(
    variants: Record<Variant, (run: number) => Promise<Sample>>,
    defaultRunCount = DEFAULT_RUN_COUNT,
  ): Promise<Record<Variant, Statistics>> {
    const { runs } = this.#options;
    const names = Object.keys(variants) as Variant[];
    const records = names.map((name) => ({ name, samples: [] as Sample[], elapsedMs: 0 }));
    for (let run = 0; run < (runs ?? defaultRunCount); run++) {
      for (const record of records) {
        if (runs === undefined && record.elapsedMs > VARIANT_TIME_LIMIT_MS) continue;
        const start = performance.now();
        record.samples.push(await variants[record.name](run));
        record.elapsedMs += performance.now() - start;
      }
    }
    const statistics = records.map(({ name, samples }) => [name, summarizeSamples(samples)]);
    return Object.fromEntries(statistics);
  }

  async registerResource<Resource extends { close(): unknown }>(
    pendingResource: Resource | Promise<Resource>,
  ): Promise<Resource> {
    const resource = await pendingResource;
    this.#cleanups.push(() => resource.close());
    return resource;
  }

  async createTemporaryDirectory(): Promise<string> {
    const directory = await mkdtemp(join(tmpdir(), "rootlast-bench-"));
    this.#cleanups.push(() => removeRecursively(directory));
    return directory;
  }

  async close(): Promise<void> {
    for (const cleanup of this.#cleanups.splice(0).toReversed()) await cleanup();
  }
}

export function removeRecursively(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}
