import { RUNTIMES } from "../../config/spark.ts";
import type { Diagnostics } from "../../extension/config.ts";
import type { DataprocBlock } from "../../schema/config-blocks.ts";
import type { DataprocSpec, Program } from "../../schema/spec.ts";
import { DAY_S } from "../../util/time.ts";
import type { KeyPath } from "../../util/tree.ts";

const UNSUPPORTED_KEYS = new Map<string, readonly (keyof DataprocBlock)[]>([
  ["3.0", ["staging_bucket", "history_server"]],
]);

const UNSUPPORTED_RUNTIMES = new Set(["1.0", "1.1", "2.0", "2.1"]);

/** How long before the end of support a config gets a warning. */
const WARNING_PERIOD_MS = 90 * DAY_S * 1000;

export function listUnsupportedKeys(version: string): readonly (keyof DataprocBlock)[] {
  return UNSUPPORTED_KEYS.get(version) ?? [];
}

export function checkRuntime(
  at: KeyPath,
  version: string,
  now: string,
  diagnostics: Diagnostics,
): void {
  const runtime = RUNTIMES.get(version);
  if (UNSUPPORTED_RUNTIMES.has(version)) {
    const fix = `Use one of: ${[...RUNTIMES.keys()].join(", ")}.`;
    diagnostics.reject(at, `runtime ${version} is unsupported`, fix);
  } else if (runtime === undefined) {
    diagnostics.warn(`rootlast does not know runtime ${version}, nor what it supports.`);
  } else if (now.slice(0, 10) > runtime.supportedUntil) {
    diagnostics.warn(
      `Support for runtime ${version} ended on ${runtime.supportedUntil}, and Dataproc removes it two years later.`,
    );
  } else if (Date.parse(runtime.supportedUntil) - Date.parse(now) <= WARNING_PERIOD_MS) {
    diagnostics.warn(`Support for runtime ${version} ends on ${runtime.supportedUntil}.`);
  }
}

/** Only warns, because a jar's name does not prove its content. */
export function checkScalaVersions(
  { main, jars }: Program,
  { runtime_version }: DataprocSpec,
  diagnostics: Diagnostics,
): void {
  const expected = RUNTIMES.get(runtime_version)?.scala;
  for (const jar of [main, ...jars]) {
    const actual = /_(2\.1[123])(?:-[^/]{0,80})?\.jar$/.exec(jar)?.[1];
    if (expected !== undefined && actual !== undefined && actual !== expected) {
      diagnostics.warn(
        `${jar} is named for Scala ${actual}, but runtime ${runtime_version} has Scala ${expected}.`,
      );
    }
  }
}
