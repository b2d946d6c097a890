// Every stack runs under the Terraform module's grants. These tests check the enforcement itself.
import { afterAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { createFakeWorker, readPlan } from "./fake-worker.ts";
import { createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const { context, dataproc, iam } = stack;
const { uploadConfig, waitForBatch, waitForTerminalState, printLogsOnFailure } =
  createRunHelpers(stack);
dataproc.runSpark = false;
afterAll(stack.close);
beforeEach(printLogsOnFailure);

const ENVIRONMENTS = {
  control: stack.controlEnv,
  worker: stack.workerEnv,
  submitter: stack.submitterEnv,
};
const PUBLISHED = "b/datasets/o/set%2Fdata%2Fa";
const PRIVATE = "b/datasets/o/set%2F_rootlast%2Fa";
const formatUploadPath = (bucket, name) =>
  `b/${bucket}/o?uploadType=media&name=${encodeURIComponent(name)}`;

it.for([
  ["worker", "POST", formatUploadPath("datasets", "set/data/new"), null],
  [
    "worker",
    "POST",
    formatUploadPath("datasets", "set/data/a"),
    "does not have storage.objects.delete",
  ],
  ["worker", "POST", formatUploadPath("staging", "rootlast/new"), null],
  [
    "worker",
    "POST",
    formatUploadPath("staging", "other/new"),
    "does not have storage.objects.create",
  ],
  ["worker", "POST", formatUploadPath("configs", "new"), "does not have storage.objects.create"],
  ["worker", "DELETE", PRIVATE, "does not have storage.objects.delete"],
  ["worker", "GET", "b/images/o", "does not have storage.objects.list"],
  ["control", "DELETE", PRIVATE, null],
  ["control", "DELETE", PUBLISHED, "does not have storage.objects.delete"],
  ["control", "POST", `${PRIVATE}/moveTo/o/set%2Fdata%2Fb?ifGenerationMatch=0`, null],
  [
    "control",
    "POST",
    `${PUBLISHED}/moveTo/o/set%2Fdata%2Fc?ifGenerationMatch=0`,
    "does not have storage.objects.move",
  ],
  ["control", "POST", `${PUBLISHED}/rewriteTo/b/staging/o/rootlast%2Fcopy`, null],
  [
    "control",
    "POST",
    `${PUBLISHED}/rewriteTo/b/images/o/copy`,
    "does not have storage.objects.create",
  ],
  ["control", "PATCH", PUBLISHED, "does not map"],
  ["submitter", "GET", PUBLISHED, null],
  [
    "submitter",
    "POST",
    formatUploadPath("datasets", "new"),
    "does not have storage.objects.create",
  ],
])("%s %s %s: %s", async ([principal, method, path, violation]) => {
  for (const name of ["data/a", "_rootlast/a"])
    await stack.putObject(`gs://datasets/set/${name}`, "a");
  const api = path.includes("uploadType") ? "upload/storage/v1" : "storage/v1";
  const url = `${ENVIRONMENTS[principal].STORAGE_EMULATOR_HOST}/${api}/${path}`;
  const { status } = await fetch(url, { method, ...(method === "POST" && { body: "{}" }) });
  expect(iam.violations.splice(0)).toEqual(violation ? [expect.stringContaining(violation)] : []);
  expect(status).toBe(violation ? 403 : 200);
});

it.for([
  ["actas", "iam.serviceAccounts.actAs"],
  ["entities", "datastore.entities.create"],
  ["objects", "storage.objects.get"],
])("%s: a config starts no batch if the functions do not have %s", async ([runId, permission]) => {
  const batchCount = dataproc.model.batches.length;
  onTestFinished(iam.revokePermission("control", permission));
  const ackCount = stack.bridges["on-config"].acknowledged.length;
  await uploadConfig(runId);
  await expect.poll(() => iam.violations[0]).toContain(`control does not have ${permission}`);
  await expect.poll(() => stack.bridges["on-config"].acknowledged.length).toBeGreaterThan(ackCount);
  await stack.bridges["on-config"].waitUntilIdle();
  expect(dataproc.model.batches).toHaveLength(batchCount);
  iam.violations.length = 0;
});

it("publishes a run, and cancels another, with the module's grants", async () => {
  await Promise.all([uploadConfig("granted"), uploadConfig("cancelled")]);
  const batch = await waitForBatch("granted");
  await createFakeWorker(await readPlan(batch, context.objects), context.objects).finish();
  await waitForBatch("cancelled");
  await stack.sendRequest({ action: "cancel", run_id: "cancelled" });
  expect(await waitForTerminalState("granted")).toMatchObject({ state: "published" });
  expect(await waitForTerminalState("cancelled")).toMatchObject({ state: "cancelled" });
  await stack.runSweep();
  expect(iam.violations).toEqual([]);
});
