import { expect, test } from "vitest";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness } from "./harness.ts";

test.each([
  ["x", "x/train", "contains the dataset at gs://datasets/x/train"],
  ["x/train", "x", "is inside the dataset at gs://datasets/x"],
])("%s is rejected if %s is submitted just before its claim", async (path, otherPath, cause) => {
  const harness = createHarness();
  const createConfig = (runId: string, name: string) =>
    buildConfig(runId, 1, { storage: { path: `gs://datasets/${name}` } });
  const context = interceptPorts(harness.context, async ({ name, args, perform }) => {
    if (name === "objects.write" && args[0].endsWith("/claim.json"))
      await harness.submitConfig(createConfig("other", otherPath));
    return perform();
  });
  const request = { action: "run", config: createConfig("a", path) };
  const { problems } = await harness.sendRequest(request, undefined, context);
  expect(problems).toMatchObject([{ path: "storage.path", cause }]);
  expect(harness.objects.listUris("gs://datasets/")).toEqual([
    `gs://datasets/${otherPath}/_rootlast/claim.json`,
  ]);
  await harness.finishBatch();
  expect([harness.getRun(), harness.getRun("other").state]).toEqual([undefined, "published"]);
});
