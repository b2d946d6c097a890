import { afterAll, beforeEach, expect, it } from "vitest";
import { stringify } from "yaml";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { createRunHelpers, getConfigUri, getDatasetUri } from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const { getRun, waitForTerminalState, printLogsOnFailure } = createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

function uploadConfig(run_id: string, num_samples: number, reuse_from?: string) {
  const config = {
    generator: "./rows.py:generate",
    storage: { backend: "delta", path: getDatasetUri(run_id) },
    run: { run_id, num_samples, shard_size: 2, reuse_from },
  };
  return stack.putObject(getConfigUri(`${run_id}.yaml`), stringify(config));
}

it("an upload grows a Delta table in place, and another run copies it with no batch", async () => {
  const generator = 'def generate(settings, index, rng):\n    return {"id": index}\n';
  await stack.putObject(getConfigUri("rows.py"), generator);
  await uploadConfig("table", 4);
  expect((await waitForTerminalState("table")).state).toBe("published");

  await uploadConfig("table", 6);
  await expect.poll(() => getRun("table")?.work.total).toBe(3);
  expect(await waitForTerminalState("table")).toMatchObject({
    state: "published",
    batches: [{ work_count: 2 }, { work_count: 1 }],
    table: { versions: [{ number: 0 }, { number: 1, reused_count: 2 }] },
  });

  await uploadConfig("copy", 6, getDatasetUri("table"));
  expect(await waitForTerminalState("copy")).toMatchObject({ state: "published", batches: [] });
  for (const name of ["table", "copy"]) {
    const verification = await verifyDataset(getDatasetUri(name), stack.context);
    expect(verification).toMatchObject({ faults: [], records: 6 });
  }
});
