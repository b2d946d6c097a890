// Usage: npm run bench -- [NAME...] [--json] [--runs N] [--size FACTOR] [--peers daft,pool]
import { parseArgs } from "node:util";
import { ToolError } from "../scripts/tools/install.ts";
import { Bench, type Benchmark, type Statistics, type Result } from "./harness.ts";

// Imported lazily, so that the local benchmarks do not need the cloud test's tools.
const BENCHMARKS: Record<string, () => Promise<Benchmark>> = {
  "publish-threaded": async () => (await import("./publish.ts")).benchmarkPublishThreaded,
  "publish-100k": async () => (await import("./publish.ts")).benchmarkPublish100k,
  "fan-in": async () => (await import("./receipts.ts")).benchmarkFanIn,
  "cold-start": async () => (await import("./receipts.ts")).benchmarkColdStart,
  generate: async () => (await import("./local.ts")).benchmarkGenerate,
  "generate-bucket": async () => (await import("./bucket.ts")).benchmarkGenerateInBucket,
  "table-rows": async () => (await import("./tables.ts")).benchmarkTableRows,
  "table-frames": async () => (await import("./tables.ts")).benchmarkTableFrames,
  "transform-text": async () => (await import("./transform.ts")).benchmarkTransformText,
  "transform-embeddings": async () => (await import("./transform.ts")).benchmarkEmbeddings,
  "transform-killed": async () => (await import("./incremental.ts")).benchmarkRerunAfterKill,
  "transform-added": async () => (await import("./incremental.ts")).benchmarkAddedFiles,
  "transform-submit": async () => (await import("./transform.ts")).benchmarkSubmission,
  spark: async () => (await import("./spark.ts")).benchmarkSpark,
  annotate: async () => (await import("./annotate.ts")).benchmarkAnnotate,
  recover: async () => (await import("./local.ts")).benchmarkRecover,
  "recover-large": async () => (await import("./local.ts")).benchmarkRecoverLarge,
  scale: async () => (await import("./scale.ts")).benchmarkScale,
  commands: async () => (await import("./commands.ts")).benchmarkCommands,
  growth: async () => (await import("./growth.ts")).benchmarkGrowth,
  deployed: async () => (await import("./deployed.ts")).benchmarkDeployed,
};

const roundValue = (value: number) => (value >= 100 ? Math.round(value) : +value.toPrecision(3));
const computeSpeedup = ({ rootlast, baseline }: Result) =>
  baseline && roundValue(baseline.median / rootlast.median);

function formatJson(result: Result): string {
  const { name, rootlast, baseline, unit = "s", goal, note } = result;
  const medians = { rootlast: rootlast.median, baseline: baseline?.median ?? null };
  const ratio = computeSpeedup(result) ?? null;
  return JSON.stringify({
    name,
    ...medians,
    ratio,
    unit,
    goal,
    note,
    details: { rootlast, baseline },
  });
}

function formatText(result: Result): string {
  const { name, rootlast, baseline, unit = "s", goal, note } = result;
  const formatVariant = (label: string, { median, min, max, runs, counts }: Statistics) => {
    const rangeText = runs > 1 ? ` (${roundValue(min)} to ${roundValue(max)} in ${runs} runs)` : "";
    const countTexts = Object.entries(counts).map(
      ([key, count]) => `, ${key} ${roundValue(count)}`,
    );
    return `  ${label.padEnd(9)}${roundValue(median)} ${unit}${rangeText}${countTexts.join("")}`;
  };
  const speedupText = baseline
    ? `: ${computeSpeedup(result)}×${goal ? ` (goal ${goal}×)` : ""}`
    : "";
  const lines = [
    name + speedupText,
    formatVariant("rootlast", rootlast),
    baseline && formatVariant("baseline", baseline),
  ];
  return [...lines, note && `  ${note}`].filter(Boolean).join("\n");
}

function exitWithUsage(message: string): never {
  console.error(
    `${message}\nUsage: npm run bench -- [NAME...] [--json] [--runs N] [--size 0.1] [--peers daft,pool]`,
  );
  console.error(`Names: ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}

function parseArguments() {
  const text = { type: "string" } as const;
  const options = { json: { type: "boolean" }, runs: text, size: text, peers: text } as const;
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return exitWithUsage((error as Error).message);
  }
}

const { values, positionals } = parseArguments();
const size = Number(values.size ?? 1);
const runs = values.runs === undefined ? undefined : Number(values.runs);
if (!(size > 0) || !((runs ?? 1) >= 1))
  exitWithUsage(
    `Expected --runs >= 1 and --size > 0; got --runs ${values.runs} and --size ${values.size ?? 1}.`,
  );
for (const name of positionals) {
  if (!Object.hasOwn(BENCHMARKS, name)) exitWithUsage(`Unknown benchmark ${name}.`);
}

// Keep Google's clients off the metadata server, and ignore the user's deployment.
Object.assign(process.env, { METADATA_SERVER_DETECTION: "none", NO_GCE_CHECK: "true" });
delete process.env.ROOTLAST_DEPLOYMENT;

for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  const bench = new Bench({ size, runs, peers: values.peers?.split(",") });
  const handleInterrupt = () => void bench.close().finally(() => process.exit(130));
  process.once("SIGINT", handleInterrupt);
  try {
    for await (const result of (await BENCHMARKS[name]!())(bench)) {
      console.log(values.json ? formatJson(result) : formatText(result));
    }
  } catch (error) {
    console.error(`${name} failed:`, error instanceof ToolError ? error.message : error);
    process.exitCode = 1;
  } finally {
    await bench.close();
    process.off("SIGINT", handleInterrupt);
  }
}
process.exit();
