// Config parsing shared by the Dataproc executors and the local Spark executor.
import type { ParsedConfig } from "../extension/config.ts";

export const DEFAULT_RUNTIME = "2.3";

export interface Runtime {
  readonly spark: string;
  readonly python: string;
  readonly scala: string;
  readonly java: number;
  readonly supportedUntil: string;
}

/** The Dataproc Serverless runtimes, by `runtime_version`. */
export const RUNTIMES: ReadonlyMap<string, Runtime> = new Map([
  [
    "1.2",
    { spark: "3.5.3", python: "3.12", scala: "2.12", java: 17, supportedUntil: "2027-03-31" },
  ],
  [
    "2.2",
    { spark: "3.5.3", python: "3.12", scala: "2.13", java: 17, supportedUntil: "2027-03-31" },
  ],
  [
    "2.3",
    { spark: "3.5.3", python: "3.11", scala: "2.13", java: 17, supportedUntil: "2027-11-26" },
  ],
  [
    "3.0",
    { spark: "4.0.1", python: "3.12", scala: "2.13", java: 21, supportedUntil: "2027-01-31" },
  ],
]);

/** Dataproc accepts `spark:spark.x` for `spark.x`. */
export function normalizePropertyName(name: string): string {
  return name.trim().replace(/^spark:/, "");
}

export function parseProperties({ dataproc }: ParsedConfig): Record<string, string> {
  const entries = Object.entries(dataproc.values.properties ?? {});
  return Object.fromEntries(entries.map(([name, value]) => [normalizePropertyName(name), value]));
}
