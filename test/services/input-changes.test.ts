import { expect, test } from "vitest";
import { interceptPorts } from "../simulation/intercept.ts";
import { CONFIG_URI, createTableHarness } from "./table-harness.ts";

const INPUT = "gs://datasets/in";

async function startTransform(backend: string) {
  const harness = createTableHarness(backend);
  for (const name of ["a", "b", "x/c"]) harness.objects.put(`${INPUT}/${name}.csv`, name);
  const config = {
    transform: { input: `${INPUT}/**/*.csv`, function: "./rows.py:transform", shard_bytes: 1 },
    storage: { backend, path: "gs://datasets/a" },
    run: { run_id: "a" },
  };
  harness.objects.put(CONFIG_URI, JSON.stringify(config));
  const requestRun = () => harness.sendRequest({ action: "run", config_uri: CONFIG_URI });
  await requestRun();
  return { ...harness, requestRun };
}

test("an input that changes after its shard is finished stops the run by name", async () => {
  const harness = await startTransform("files");
  harness.objects.put(`${INPUT}/a.csv`, "A");
  harness.objects.all.delete(`${INPUT}/x/c.csv`);
  await harness.finishBatch();
  expect(harness.getRun()).toMatchObject({
    state: "failed",
    reason: expect.stringContaining(`${INPUT}/a.csv has changed, ${INPUT}/x/c.csv was removed`),
  });
  expect(harness.objects.listUris("gs://datasets/a/data/")).toEqual([]);

  for (const name of ["a", "x/c"]) harness.objects.put(`${INPUT}/${name}.csv`, name);
  await harness.sendRequest({ action: "resume", run_id: "a" });
  expect([harness.getRun().state, harness.model.batches.length]).toEqual(["published", 1]);
});

test("a new or rewritten file does not stop the run, whose check is one listing", async () => {
  const harness = await startTransform("files");
  await harness.finishBatch([0, 1]);
  harness.objects.put(`${INPUT}/a.csv`, "a");
  harness.objects.put(`${INPUT}/new.csv`, "new");
  const inputCalls: string[] = [];
  const context = interceptPorts(harness.context, ({ name, args, perform }) => {
    if (String(args[0]).startsWith(INPUT)) inputCalls.push(`${name} ${args[0]}`);
    return perform();
  });
  await harness.finishBatch([2], context);
  expect(harness.getRun().state).toBe("published");
  // The interceptor reports the page, and the end of the listing.
  expect(inputCalls).toEqual(Array(2).fill(`objects.list ${INPUT}/`));
});

test("the next scheduled request computes only the file that stopped a table", async () => {
  const harness = await startTransform("delta");
  harness.objects.put(`${INPUT}/b.csv`, "B");
  await harness.finishBatch();
  expect(harness.getRun().state).toBe("failed");
  await harness.requestRun();
  expect(await harness.finishBatch()).toEqual([1]);
  expect(await harness.readRows()).toEqual(["0:a", "1:a", "2:a"]);
});
