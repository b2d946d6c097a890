import { expect, test } from "vitest";
import { requireConfigForNewCode } from "../../shared/client/upload.ts";
import { buildConfig, createHarness } from "./harness.ts";

async function prepareNewCodeCheck(bucket: string) {
  const harness = createHarness();
  const prefix = `gs://${bucket}/uploads/123e4567-e89b-12d3-a456-426614174000`;
  harness.objects.put(`${prefix}/gen.py`, "one");
  harness.objects.put(
    `${prefix}/a.json`,
    JSON.stringify(buildConfig("a", 1, { generator: "./gen.py:make" })),
  );
  expect(
    (await harness.sendRequest({ action: "run", config_uri: `${prefix}/a.json` })).problems,
  ).toEqual([]);
  return () => requireConfigForNewCode(harness.getRun(), harness.context.environment);
}

test("`--new-code` requires a config only if the code is under `uploads/` in the config bucket", async () => {
  expect(await prepareNewCodeCheck("configs")).toThrow("Add the config's path");
  expect(await prepareNewCodeCheck("datasets")).not.toThrow();
});
