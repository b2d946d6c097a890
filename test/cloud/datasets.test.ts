// End-to-end tests from config to dataset, with the built functions and real PySpark.
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, it } from "vitest";
import { stringify } from "yaml";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { IMAGE } from "./deployment.ts";
import {
  buildConfig,
  getConfigUri,
  readDatasetContents,
  getDatasetUri,
  createRunHelpers,
} from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const {
  getRun,
  listBatches,
  uploadConfig,
  waitForTerminalState,
  listRunEvents,
  printLogsOnFailure,
} = createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

const RUN_SETTINGS = { num_samples: 25, seed: 7 };

/** Runs the config with the local executor, and returns the hash of each record. */
async function generateLocalRecords(runId: string, sections = {}): Promise<string[]> {
  const path = join(stack.directory, runId);
  const localSections = {
    executor: { name: "local" },
    storage: { path },
    run: { ...RUN_SETTINGS, shard_size: 25 },
  };
  await writeFile(`${path}.yaml`, stringify(buildConfig(runId, { ...sections, ...localSections })));
  const env = { ...process.env, ROOTLAST_HOME: join(stack.directory, "home") };
  const args = [join(REPOSITORY, "bin/rootlast.js"), "run", `${path}.yaml`];
  await promisify(execFile)(process.execPath, args, { env });
  const { records } = await readDatasetContents(stack.python, path);
  expect(new Set(records).size).toBe(25);
  return records;
}

async function expectPublished(runId: string, shardCount: number, expectedRecords: string[]) {
  const root = `${getDatasetUri(runId)}/root.json`;
  expect(await waitForTerminalState(runId)).toMatchObject({
    state: "published",
    root,
    work: { total: shardCount, done: shardCount },
  });
  expect((await readDatasetContents(stack.python, getDatasetUri(runId))).records).toEqual(
    expectedRecords,
  );
  expect(listBatches(runId)).toMatchObject([
    { request: { batch: { runtimeConfig: { containerImage: IMAGE } } } },
  ]);
  await expect
    .poll(() => listRunEvents(runId))
    .toContainEqual(expect.objectContaining({ state: "published", root }));
}

it("generates the same records as a local run from a config uploaded to the bucket", async () => {
  const projections = ["iq", "spectrogram"];
  const executor = { name: "dataproc_serverless", dataproc: { observation_contract_version: 1 } };
  await uploadConfig("copied", { executor, projections, run: { ...RUN_SETTINGS, shard_size: 2 } });
  await expectPublished("copied", 13, await generateLocalRecords("projected", { projections }));
  expect(await stack.readText(getConfigUri("copied.yaml.answer.txt"))).toContain("copied");
});

it("generates the same records from a Pub/Sub request, and then annotates them", async () => {
  const annotation = { name: "captions", template: "caption.declared.v1" };
  await stack.sendRequest({
    action: "run",
    config: buildConfig("sent", { run: { ...RUN_SETTINGS, shard_size: 10 }, annotation }),
  });
  const localRecords = await generateLocalRecords("plain");
  await expectPublished("sent", 3, localRecords);

  expect(await waitForTerminalState("sent-captions")).toMatchObject({
    state: "published",
    parent_run_id: "sent",
  });
  expect(getRun("sent")?.follow_ups).toMatchObject([{ run_id: "sent-captions" }]);
  expect(listBatches("sent-captions")).toHaveLength(1);
  const { records, ids, annotations } = await readDatasetContents(
    stack.python,
    getDatasetUri("sent"),
  );
  expect(records).toEqual(localRecords);
  const values = { caption: expect.stringContaining("SNR") };
  expect(annotations.captions).toMatchObject(
    ids.map((id) => ({ source_record_id: id, status: "success", values })),
  );
});

it("completes the pending actions of the runs above without a sweep or a logged warning", async () => {
  const completed = { state: "published", owes: false };
  await expect
    .poll(() => ["copied", "sent", "sent-captions"].map(getRun))
    .toMatchObject([completed, completed, completed]);
  expect(stack.logs).not.toEqual([]);
  expect(stack.logs.filter((line) => !line.includes('"severity":"INFO"'))).toEqual([]);
});
