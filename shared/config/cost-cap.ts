import type { Diagnostics } from "../extension/config.ts";
import type { PriceKey } from "../schema/prices.ts";
import type { RunSpec } from "../schema/spec.ts";
import type { PremiumResources } from "../schema/usage.ts";

/** Rejects a `retry.max_cost_usd` that cannot be enforced because a billed resource has no price. */
export function checkCostCap(
  retry: RunSpec["retry"],
  { compute, disk, accelerator, tokens }: PremiumResources & { readonly tokens: boolean },
  diagnostics: Diagnostics,
): void {
  if (retry.max_cost_usd === null || diagnostics.hasError("retry.max_cost_usd")) return;
  const resources: readonly [key: PriceKey, isUsed: boolean, unit: string][] = [
    ["premium_dcu_hour_usd", compute, "one DCU-hour of the premium compute tier"],
    ["premium_shuffle_gb_month_usd", disk, "one GB-month of the premium disk tier"],
    ["accelerator_hour_usd", accelerator, "one accelerator-hour"],
    ["million_input_tokens_usd", tokens, "a million input tokens of the model"],
    ["million_output_tokens_usd", tokens, "a million output tokens of the model"],
  ];
  for (const [key, isUsed, unit] of resources) {
    const path = `retry.prices.${key}`;
    if (!isUsed || retry.prices?.[key] !== undefined || diagnostics.hasError(path)) continue;
    diagnostics.reject(
      path,
      `is missing, so retry.max_cost_usd (${retry.max_cost_usd}) cannot be enforced`,
      `Set it to the price in US dollars of ${unit}, or remove retry.max_cost_usd.`,
    );
  }
}
