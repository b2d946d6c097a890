import { expect, test } from "vitest";
import { getConfigJsonSchema } from "../../shared/client/templates.ts";
import { SCHEMA_FILE } from "../../shared/config/templates.ts";
import { listPendingConfigs } from "../../shared/services/config-upload.ts";
import { buildConfig, createHarness } from "./harness.ts";

const CONFIG_URI = "gs://configs/demo/config.yaml";

async function uploadObject(harness: ReturnType<typeof createHarness>, uri: string, text: string) {
  harness.objects.put(uri, text);
  const { generation } = (await harness.context.objects.stat(uri))!;
  harness.eventQueue.push({ type: "config", id: uri, uri, generation });
  await harness.drainEvents();
  return generation;
}

test("the JSON Schema in a copied init directory is not treated as a config", async () => {
  const harness = createHarness();
  await uploadObject(harness, `gs://configs/demo/${SCHEMA_FILE}`, await getConfigJsonSchema());
  await uploadObject(harness, CONFIG_URI, JSON.stringify(buildConfig()));
  await harness.runSweep(3_600_000);
  expect(harness.getRun().state).toBe("running");
  expect(harness.documents.query({ collection: "rejections" })).toEqual([]);
  const responseUris = harness.objects
    .listUris("gs://configs/")
    .filter((uri) => uri.endsWith(".txt"));
  expect(responseUris).toEqual([`${CONFIG_URI}.answer.txt`]);
});

test("a response file is matched to its config by the generation code alone", async () => {
  const harness = createHarness();
  const generation = await uploadObject(harness, CONFIG_URI, JSON.stringify(buildConfig()));
  const countPendingConfigs = async () =>
    (await listPendingConfigs("configs", 0, harness.context)).length;
  expect(await countPendingConfigs()).toBe(0);
  harness.objects.put(
    `${CONFIG_URI}.answer.txt`,
    `Reworded. [ROOTLAST_GENERATION=${generation}]\n`,
  );
  expect(await countPendingConfigs()).toBe(0);
  harness.objects.put(
    `${CONFIG_URI}.answer.txt`,
    `Reworded. [ROOTLAST_GENERATION=9${generation}]\n`,
  );
  expect(await countPendingConfigs()).toBe(1);
});

test("a copied project waits for its files, and its data files get no response", async () => {
  const harness = createHarness();
  const config = buildConfig();
  const include = ["./early.json", "./data", "./late.yaml"];
  await uploadObject(harness, "gs://configs/demo/early.json", "[1, 2]");
  await uploadObject(
    harness,
    CONFIG_URI,
    JSON.stringify({ ...config, run: { ...config.run, include } }),
  );
  await uploadObject(harness, "gs://configs/demo/late.yaml", JSON.stringify(config));
  await uploadObject(harness, "gs://configs/demo/data/a.json", "{}");
  await harness.runSweep(30_000);
  await uploadObject(harness, "gs://configs/demo/data/b.yaml", "a: [");
  await harness.runSweep(61_000);
  const names = harness.getRun().codes[0]!.files.map(({ name }) => name);
  expect(names).toEqual(["data/a.json", "data/b.yaml", "early.json", "late.yaml"]);

  await harness.runSweep(3_600_000);
  expect(harness.documents.query({ collection: "rejections" })).toEqual([]);
  const responseUris = harness.objects
    .listUris("gs://configs/")
    .filter((uri) => uri.endsWith(".txt"));
  expect(responseUris).toEqual([`${CONFIG_URI}.answer.txt`]);
  expect(await listPendingConfigs("configs", 0, harness.context)).toEqual([]);
});

test("an object that is not a config and that no config includes is rejected after the timeout", async () => {
  const harness = createHarness();
  await uploadObject(harness, "gs://configs/orphan.json", "[1, 2]");
  expect(harness.documents.query({ collection: "rejections" })).toEqual([]);
  await harness.runSweep(301_000);
  expect(harness.documents.query({ collection: "rejections" })).toHaveLength(1);
});
