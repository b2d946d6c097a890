// A shard key identifies a shard's records. It depends on no run ID, location, total or executor.
import type { Registry } from "../../extension/context.ts";
import type { KeyDigests } from "../../schema/shard-index.ts";
import type { Code, RunSpec } from "../../schema/spec.ts";
import { sha256 } from "../../util/hash.ts";
import { stringifySorted } from "../../util/json.ts";

const MAX_REPORTED_PACKAGES = 5;

const DIGEST_DESCRIPTIONS: Readonly<Record<keyof KeyDigests, string>> = {
  settings: "the settings",
  code: "the code",
  dependencies: "the locked requirements or the image",
  encoding: "storage.backend or storage.schema",
};

/** Undefined for a task whose shards have no keys. */
export function digestShardSettings(spec: RunSpec, registry: Registry): string | undefined {
  const settings = registry.getTask(spec).getShardSettings?.(spec.task);
  return settings && sha256(stringifySorted(settings));
}

/** `dataFiles` has the SHA-256 of each unstaged file that `code` read, by path. */
export function computeKeyDigests(
  spec: RunSpec,
  code: Code,
  dataFiles: Readonly<Record<string, string>>,
  registry: Registry,
): KeyDigests {
  const { output, plan_version = 1 } = spec;
  const computeDigest = (value: object): string => sha256(stringifySorted(value));
  return {
    settings: digestShardSettings(spec, registry) ?? sha256(""),
    code: computeDigest([code.source_hash ?? code.hash, dataFiles]),
    dependencies: computeDigest([code.lock?.sha256 ?? null, code.image]),
    encoding: computeDigest([output?.format ?? null, output?.columns ?? [], plan_version]),
  };
}

export function computeShardKey(digests: KeyDigests, inputIdentity: string): string {
  const { settings, code, dependencies, encoding } = digests;
  return sha256(`${settings} ${code} ${dependencies} ${encoding} ${inputIdentity}`);
}

/** Names what differs between the environment of a dataset and that of `code`. */
export function describeEnvironmentChanges(
  stored: Pick<Code, "image" | "lock">,
  code: Pick<Code, "image" | "lock">,
): string[] {
  const changes: string[] = [];
  if (stored.lock?.sha256 !== code.lock?.sha256) {
    const listVersions = (lock: Code["lock"]): Map<string, string> =>
      new Map(lock && [["Python", lock.python], ...Object.entries(lock.packages)]);
    const [before, after] = [listVersions(stored.lock), listVersions(code.lock)];
    const versions = [...new Set([...before.keys(), ...after.keys()])]
      .filter((name) => before.get(name) !== after.get(name))
      .map(
        (name) =>
          `${name} was ${before.get(name) ?? "absent"} and is ${after.get(name) ?? "absent"}`,
      );
    changes.push(...versions.slice(0, MAX_REPORTED_PACKAGES));
    const omittedCount = versions.length - MAX_REPORTED_PACKAGES;
    if (omittedCount > 0) changes.push(`${omittedCount} more packages differ`);
    if (versions.length === 0) changes.push("a package has another source or content");
  }
  if (stored.image !== code.image) {
    changes.push(`the image was ${stored.image ?? "none"} and is ${code.image ?? "none"}`);
    if (stored.image && code.image && !stored.lock && !code.lock)
      changes.push("to keep it, set executor.dataproc.image_uri");
  }
  return changes;
}

/** Undefined if the digests are equal. */
export function describeDigestChanges(stored: KeyDigests, current: KeyDigests): string | undefined {
  const changes = (["settings", "code", "dependencies", "encoding"] as const)
    .filter((name) => stored[name] !== current[name])
    .map((name) => DIGEST_DESCRIPTIONS[name]);
  return changes.length > 0 ? `${changes.join(" and ")} changed` : undefined;
}
