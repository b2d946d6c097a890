import { describe, expect, test } from "vitest";
import { describeStatus } from "../../cli/views/status.ts";
import { Run } from "../../shared/schema/run.ts";
import { writeEntries } from "../../shared/store/blocks.ts";
import { readStatus } from "../../shared/services/query/status.ts";
import { buildConfig, createHarness, MINUTE_MS } from "./harness.ts";

const COMPUTE = { "spark.dataproc.executor.compute.tier": "premium" };
const DISK = { "spark:spark.dataproc.driver.disk.tier": "PREMIUM" };
const GPU = { "spark.dataproc.executor.resource.accelerator.type": "l4" };
const TOKEN_PRICES = { million_input_tokens_usd: 1, million_output_tokens_usd: 10 };
const ANNOTATION = { name: "captions", inference: { model: "gemini-test" } };
/** One hour of the test server's batch: 12 DCUs and 1,200 GB at the standard prices. */
const [COMPUTE_USD, DISK_USD] = [12 * 0.06, (1200 * 0.04) / 730];

function buildConfigWithProperties(properties: object, retry: object = {}) {
  return buildConfig("a", 4, { executor: { dataproc: { properties } }, retry });
}

async function runForOneHour(properties: object, retry: object = {}) {
  const harness = createHarness();
  expect(
    (await harness.submitConfig(buildConfigWithProperties(properties, retry))).problems,
  ).toEqual([]);
  harness.model.start(harness.getLastBatch());
  await harness.runSweep(60 * MINUTE_MS);
  return harness;
}

describe.each([
  ["premium_dcu_hour_usd", COMPUTE, 1, 12 + DISK_USD],
  ["premium_dcu_hour_usd", { "dataproc.tier": "premium" }, 1, 12 + DISK_USD],
  ["premium_shuffle_gb_month_usd", DISK, 7.3, COMPUTE_USD + 12],
  ["accelerator_hour_usd", GPU, 3, COMPUTE_USD + DISK_USD + 6],
])("%s with %o", (key, properties, price, expectedUsd) => {
  const prices = { [key]: price };

  test("is required by a cap", async () => {
    const { problems } = await createHarness().submitConfig(
      buildConfigWithProperties(properties, { max_cost_usd: 5 }),
    );
    expect(problems.map(({ path }) => path)).toEqual([`retry.prices.${key}`]);
  });

  test("counts against the cap while the batch runs", async () => {
    const harness = await runForOneHour(properties, { max_cost_usd: 5, prices });
    expect(harness.getRun().reason).toContain(
      `$${expectedUsd.toFixed(2)}, past retry.max_cost_usd`,
    );
    expect(harness.getLastBatch().state).toBe("CANCELLING");
  });

  test("counts in the final cost", async () => {
    const harness = await runForOneHour(properties, { prices });
    await harness.finishBatch();
    await harness.runSweep();
    expect(harness.getRun().batches).toMatchObject([{ usage_final: true }]);
    expect(harness.getRun().cost_usd).toBeCloseTo(expectedUsd);
  });

  test("when unset, makes cost_usd null and is named by status", async () => {
    const harness = await runForOneHour(properties);
    expect(harness.getRun().cost_usd).toBeNull();
    const text = describeStatus((await readStatus("a", harness.context))!);
    expect(text).toMatch(/Cost +at least \$0\.79/);
    expect(text).toContain(`retry.prices.${key}`);
  });
});

test("a premium batch keeps its price after the run moves to the standard tier", async () => {
  const prices = { premium_dcu_hour_usd: 1 };
  const harness = await runForOneHour(COMPUTE, { prices });
  await harness.submitConfig(buildConfigWithProperties({}, { prices }));
  expect(harness.getRun().spec.executor).toHaveProperty("properties", {});
  expect(harness.getRun().cost_usd).toBeCloseTo(12 + DISK_USD);
});

test.each([COMPUTE, GPU])(
  "a run with %o stored without tier usage has no cost_usd",
  async (properties) => {
    const harness = await runForOneHour(properties);
    const run = Run.parse(harness.getRun());
    run.batches[0]!.usage = { dcu_seconds: 3600, shuffle_gb_seconds: 0 };
    harness.documents.commit([{ path: "runs/a", set: { ...run, cost_usd: 0.06 } }]);
    expect((await readStatus("a", harness.context))?.cost_usd).toBeNull();
  },
);

describe("model tokens", () => {
  async function spendTokens(retry: object) {
    const harness = createHarness();
    expect(
      (await harness.submitConfig(buildConfig("a", 2, { annotation: ANNOTATION, retry }))).problems,
    ).toEqual([]);
    await harness.finishBatch();
    const counters = { input_tokens: 2e6, output_tokens: 1e6 };
    const entry = { index: 0, attempt: 1, entry: { error: "timeout", counters } };
    await writeEntries(harness.getRun("a-captions"), [entry], harness.context);
    harness.model.start(harness.getLastBatch());
    await harness.runSweep(1000);
    return harness;
  }

  test("need prices under a cap, also in a follow-up run", async () => {
    const capped = buildConfig("a", 2, { annotation: ANNOTATION, retry: { max_cost_usd: 5 } });
    const { problems } = await createHarness().submitConfig(capped);
    expect(problems.map(({ path }) => path)).toEqual(
      Object.keys(TOKEN_PRICES).map((key) => `retry.prices.${key}`),
    );
  });

  test("count against the cap, which a resume resets", async () => {
    const harness = await spendTokens({ max_cost_usd: 5, prices: TOKEN_PRICES });
    expect(harness.getRun("a-captions").reason).toContain("$12.00, past retry.max_cost_usd");
    harness.model.end(harness.getLastBatch());
    await harness.sendRequest({ action: "resume", run_id: "a-captions" });
    await harness.runSweep();
    expect(harness.getRun("a-captions").state).toBe("running");
    expect((await readStatus("a-captions", harness.context))?.cost.known_usd).toBeGreaterThan(12);
  });

  test("without prices make cost_usd null", async () => {
    const harness = await spendTokens({});
    expect(await readStatus("a-captions", harness.context)).toMatchObject({
      cost_usd: null,
      cost: { missing_prices: Object.keys(TOKEN_PRICES) },
    });
  });
});
