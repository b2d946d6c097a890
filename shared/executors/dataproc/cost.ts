import { computeStandardCost, type Prices } from "../../schema/prices.ts";
import type { DataprocSpec, RunSpec } from "../../schema/spec.ts";
import type { PremiumResources } from "../../schema/usage.ts";

/** The sweep reads usage once a minute, and a cancellation takes about as long again. */
const COST_CAP_OVERSHOOT_S = 120;

/** A resource is premium if the driver's or the executors' is. */
export function findPremiumResources(
  properties: Readonly<Record<string, string>>,
): PremiumResources {
  const hasProperty = (namePattern: RegExp, valuePattern: RegExp): boolean =>
    Object.entries(properties).some(
      ([name, value]) => namePattern.test(name.trim()) && valuePattern.test(value.trim()),
    );
  return {
    compute: hasProperty(/\bdataproc\.(?:(?:driver|executor)\.compute\.)?tier$/, /^premium$/i),
    disk: hasProperty(/\bdataproc\.(?:driver|executor)\.disk\.tier$/, /^premium$/i),
    accelerator: hasProperty(/\bdataproc\.\w+\.resource\.accelerator\.type$/, /./),
  };
}

/** The value of a secret property is unknown before submission, so it counts as premium. */
export function findRequestedResources(executor: DataprocSpec): PremiumResources {
  const secrets = Object.keys(executor.secret_properties).map((name) => [name, "premium"]);
  return findPremiumResources({ ...executor.properties, ...Object.fromEntries(secrets) });
}

/** Assumes that every batch that the caps allow runs at full size until its TTL. */
export function estimateServerlessMaxCost(
  { executor, retry, output }: RunSpec & { executor: DataprocSpec },
  prices: Prices,
): number | null {
  if (Object.values(findRequestedResources(executor)).includes(true)) return null;
  const { properties } = executor;
  const getCostPerSecond = (role: "driver" | "executor"): number => {
    const cores = Number(properties[`spark.${role}.cores`] ?? 4);
    // A core with its default memory is one DCU, and 4/3 DCU with the tier's maximum memory.
    const hasCustomMemory = Object.keys(properties).some((name) =>
      name.startsWith(`spark.${role}.memory`),
    );
    const disk = properties[`spark.dataproc.${role}.disk.size`];
    const diskGb = disk ? parseFloat(disk) * (/t/i.test(disk) ? 1024 : 1) : cores * 100;
    return computeStandardCost(cores * (hasCustomMemory ? 4 / 3 : 1), diskGb, prices);
  };
  const costPerSecond =
    getCostPerSecond("driver") + executor.max_executors * getCostPerSecond("executor");
  const batchCount = Math.min(retry.max_batches, output === null ? retry.shard_tries : Infinity);
  const cappedCost = (retry.max_cost_usd ?? Infinity) + costPerSecond * COST_CAP_OVERSHOOT_S;
  const maxCost = Math.min(costPerSecond * executor.ttl_s * batchCount, cappedCost);
  return Number.isFinite(maxCost) ? maxCost : null;
}
