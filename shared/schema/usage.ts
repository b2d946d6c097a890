import * as z from "zod";

export const Usage = z.object({
  dcu_seconds: z.number(),
  shuffle_gb_seconds: z.number(),
  /** The parts of the two totals that are billed at the premium tier. */
  premium_dcu_seconds: z.number().optional(),
  premium_shuffle_gb_seconds: z.number().optional(),
  accelerator_seconds: z.number().optional(),
});
export type Usage = z.infer<typeof Usage>;

export const NO_USAGE: Usage = { dcu_seconds: 0, shuffle_gb_seconds: 0 };

/** Returns `total + addend × factor`. A field that both operands omit stays omitted. */
export function addUsage(total: Usage, addend: Usage, factor = 1): Usage {
  const result = { ...total };
  for (const field of Usage.keyof().options) {
    const value = addend[field];
    if (value !== undefined) result[field] = (total[field] ?? 0) + value * factor;
  }
  return result;
}

/** The resources that are not billed at the standard tier's prices. */
export interface PremiumResources {
  readonly compute: boolean;
  readonly disk: boolean;
  readonly accelerator: boolean;
}

export const NO_PREMIUM_RESOURCES = { compute: false, disk: false, accelerator: false };

/**
 * Dataproc's totals do not separate the tiers. All usage of a resource that is premium for either
 * the driver or the executors is therefore counted as premium, which is an upper bound.
 */
export function assignPremiumUsage(usage: Usage, { compute, disk }: PremiumResources): Usage {
  return {
    ...usage,
    premium_dcu_seconds: compute ? usage.dcu_seconds : 0,
    premium_shuffle_gb_seconds: disk ? usage.shuffle_gb_seconds : 0,
  };
}
