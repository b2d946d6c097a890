import type { DomainContext } from "../../extension/context.ts";
import { BILLING_MONTH_S, computeStandardCost, type PriceKey } from "../../schema/prices.ts";
import type { Counters } from "../../schema/receipt.ts";
import type { Run } from "../../schema/run.ts";
import type { RunSpec } from "../../schema/spec.ts";
import { addUsage, assignPremiumUsage, NO_USAGE, type Usage } from "../../schema/usage.ts";
import { HOUR_S } from "../../util/time.ts";

export interface CostEstimate {
  /** Omits what has no price, except that premium usage then counts at the standard price. */
  readonly known_usd: number;
  /** The keys of `retry.prices` that are unset although the run has used their resource. */
  readonly missing_prices: readonly PriceKey[];
}

/** Prices the executor's usage and model tokens. Entries of `usages` that are null are skipped. */
export function estimateCost(
  { executor, retry }: RunSpec,
  usages: readonly (Usage | null)[],
  { input_tokens = 0, output_tokens = 0 }: Counters,
  { environment: { prices }, registry }: DomainContext,
): CostEstimate {
  const requested = registry.getExecutor(executor.name).findPremiumResources(executor);
  // A usage record without a tier field takes its tier from the run's properties.
  const total = usages
    .filter((usage) => usage !== null)
    .map((usage) => ({ ...assignPremiumUsage(usage, requested), ...usage }))
    .reduce((sum, usage) => addUsage(sum, usage), NO_USAGE);
  const { premium_dcu_seconds = 0, premium_shuffle_gb_seconds = 0 } = total;
  const items: readonly [key: PriceKey, quantity: number, fallbackPrice: number][] = [
    ["premium_dcu_hour_usd", premium_dcu_seconds / HOUR_S, prices.dcu_hour_usd],
    [
      "premium_shuffle_gb_month_usd",
      premium_shuffle_gb_seconds / BILLING_MONTH_S,
      prices.shuffle_gb_month_usd,
    ],
    ["accelerator_hour_usd", (total.accelerator_seconds ?? 0) / HOUR_S, 0],
    ["million_input_tokens_usd", input_tokens / 1e6, 0],
    ["million_output_tokens_usd", output_tokens / 1e6, 0],
  ];
  let known_usd = computeStandardCost(
    total.dcu_seconds - premium_dcu_seconds,
    total.shuffle_gb_seconds - premium_shuffle_gb_seconds,
    prices,
  );
  const missing_prices: PriceKey[] = [];
  for (const [key, quantity, fallbackPrice] of items) {
    const price = retry.prices?.[key];
    known_usd += quantity * (price ?? fallbackPrice);
    if (quantity > 0 && price === undefined) missing_prices.push(key);
  }
  return { known_usd, missing_prices };
}

/** `cost_usd` is null instead of a total that omits unknown usage or a resource without a price. */
export function computeCost(
  run: Run,
  context: DomainContext,
): { cost_usd: number | null; cost: CostEstimate } {
  const { executor } = run.spec;
  const usages = [run.earlier_usage, ...run.batches.map(({ usage }) => usage)];
  const cost = estimateCost(run.spec, usages, run.counters, context);
  const { accelerator } = context.registry
    .getExecutor(executor.name)
    .findPremiumResources(executor);
  const isUsageMissing = usages.some(
    (usage) =>
      usage === null ||
      (accelerator && usage.dcu_seconds > 0 && usage.accelerator_seconds === undefined),
  );
  const isComplete = !isUsageMissing && cost.missing_prices.length === 0;
  return { cost_usd: isComplete ? cost.known_usd : null, cost };
}
