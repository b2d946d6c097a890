import * as z from "zod";
import { HOUR_S } from "../util/time.ts";

export const Prices = z.object({ dcu_hour_usd: z.number(), shuffle_gb_month_usd: z.number() });
export type Prices = z.infer<typeof Prices>;

/** Standard tier, us-central1. */
export const LIST_PRICES: Prices = { dcu_hour_usd: 0.06, shuffle_gb_month_usd: 0.04 };

/** `retry.prices`: US dollar prices of the resources that have no default price. */
export const UserPrices = z
  .object({
    premium_dcu_hour_usd: z.number(),
    premium_shuffle_gb_month_usd: z.number(),
    accelerator_hour_usd: z.number(),
    million_input_tokens_usd: z.number(),
    million_output_tokens_usd: z.number(),
  })
  .partial();
export type PriceKey = keyof z.infer<typeof UserPrices>;

export const BILLING_MONTH_S = 730 * HOUR_S;

export function computeStandardCost(dcuSeconds: number, gbSeconds: number, prices: Prices): number {
  return (
    (dcuSeconds / HOUR_S) * prices.dcu_hour_usd +
    (gbSeconds / BILLING_MONTH_S) * prices.shuffle_gb_month_usd
  );
}
