// `run.splits` through the built functions, with real PySpark.
import { afterAll, beforeEach, expect, it } from "vitest";
import { createRunHelpers, getConfigUri, getDatasetUri, readDatasetContents } from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const { listBatches, uploadConfig, waitForTerminalState, listRunEvents, printLogsOnFailure } =
  createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

it("publishes each split of an uploaded config, and then publishes the group's event", async () => {
  await uploadConfig("radio", { run: { num_samples: undefined, splits: { train: 3, test: 2 } } });
  expect(await waitForTerminalState("radio")).toMatchObject({
    state: "published",
    work: { total: 3, done: 3 },
  });
  expect(await stack.readText(getConfigUri("radio.yaml.answer.txt"))).toContain("the run radio.");
  await expect
    .poll(() => listRunEvents("radio"))
    .toContainEqual(expect.objectContaining({ state: "published" }));

  const records = [];
  for (const split of ["train", "test"]) {
    expect(listBatches(`radio-${split}`)).toHaveLength(1);
    const uri = `${getDatasetUri("radio")}/${split}`;
    records.push(...(await readDatasetContents(stack.python, uri)).records);
  }
  expect(new Set(records).size).toBe(5);
});
