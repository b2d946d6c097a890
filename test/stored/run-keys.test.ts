import { expect, test } from "vitest";
import { WorkerDescription } from "../../shared/schema/worker.ts";
import { createHarness } from "../services/harness.ts";
import fixture from "./fixtures/run-keys.json" with { type: "json" };

const CONFIG_URI = "gs://configs/config.yaml";

test.each(fixture.vectors)("$name has its version 1 run key", async ({ config, run_key }) => {
  const { objects, documents, sendRequest } = createHarness({
    // A new run is rejected unless its image implements version 2.
    description: WorkerDescription.parse({ ...fixture.description, contract_versions: [1, 2] }),
  });
  for (const [uri, text] of Object.entries(fixture.objects)) objects.put(uri, text);
  objects.put(CONFIG_URI, config);
  expect((await sendRequest({ action: "run", config_uri: CONFIG_URI })).problems).toEqual([]);
  expect(documents.query({ collection: "runs" })).toMatchObject([{ fields: { run_key } }]);
});
