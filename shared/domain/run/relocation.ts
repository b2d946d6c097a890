import type { Registry } from "../../extension/context.ts";
import type { Claim } from "../../schema/output.ts";
import type { ConfigSource, Run } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { isWithin } from "../../util/uri.ts";
import { diffSettings, serializeSettings } from "./settings.ts";

/** The new locations of a local run's files. */
export interface RunLocations {
  readonly stagingUri: string;
  readonly outputUri: string | undefined;
  readonly configUri: string | null;
}

/** Replaces the prefix `from` of `path` with `to`. Any other path is returned unchanged. */
export function rebasePath(path: string, from: string, to: string): string {
  return isWithin(path, from) ? to + path.slice(from.length) : path;
}

/** Returns `spec` with the run key that it would have if its output were at `identityUri`. */
export function setIdentityUri(spec: RunSpec, identityUri: string | undefined): RunSpec {
  const { identity_uri: _, ...rest } = spec;
  const isRedundant = identityUri === undefined || identityUri === spec.output?.uri;
  return isRedundant ? rest : { ...rest, identity_uri: identityUri };
}

/** The output URI in `claim`, if that is the only setting in which it differs from `spec`. */
export function findClaimedOutputUri(
  claim: Claim,
  spec: RunSpec,
  registry: Registry,
): string | undefined {
  const [difference, ...others] = diffSettings(claim.settings, serializeSettings(spec, registry));
  if (claim.run_id !== spec.run_id || difference === undefined || others.length > 0) return;
  const isOutputUri = difference.requested === JSON.stringify(spec.output?.uri);
  return isOutputUri && difference.stored.startsWith('"')
    ? String(JSON.parse(difference.stored))
    : undefined;
}

/** Rewrites every stored path of `run`. Its run key does not change. */
export function relocateRun(run: Run, { stagingUri, outputUri, configUri }: RunLocations): Run {
  const { spec, source, root } = run;
  const output = spec.output && { ...spec.output, uri: outputUri ?? spec.output.uri };
  const getStateDirectory = (uri: string): string => uri.slice(0, uri.lastIndexOf("/"));
  const [from, to] = [getStateDirectory(spec.staging_uri), getStateDirectory(stagingUri)];
  const relocateSource = (other: ConfigSource): ConfigSource =>
    other.uri === source.uri ? { ...other, uri: configUri } : other;
  return {
    ...run,
    spec: setIdentityUri(
      { ...spec, staging_uri: stagingUri, output },
      spec.identity_uri ?? spec.output?.uri,
    ),
    source: relocateSource(source),
    root: root && spec.output && output && rebasePath(root, spec.output.uri, output.uri),
    batches: run.batches.map((batch) => ({
      ...batch,
      output_uri: batch.output_uri && rebasePath(batch.output_uri, from, to),
    })),
    follow_ups: run.follow_ups.map((followUp) => ({
      ...followUp,
      source: relocateSource(followUp.source),
    })),
  };
}
