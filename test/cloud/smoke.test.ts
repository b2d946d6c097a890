// `doctor --smoke` against the loopback deployment, with a fake worker instead of Spark.
import { afterAll, beforeEach, expect, it, onTestFinished } from "vitest";
import { Project } from "../cli/project.ts";
import { createFakeWorker, readPlan } from "./fake-worker.ts";
import { createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const { bridges, dataproc, context } = stack;
const { listObjectUris, waitForTerminalState, printLogsOnFailure } = createRunHelpers(stack);
dataproc.runSpark = false;
afterAll(stack.close);
beforeEach(printLogsOnFailure);

async function runSmokeTest(exitCode, args = [], env = stack.env) {
  const project = new Project();
  Object.assign(project.env, env);
  return project.expectExit(exitCode, "doctor", "--smoke", ...args);
}

async function waitForNextBatch() {
  const index = dataproc.model.batches.length;
  await expect.poll(() => dataproc.model.batches[index]).toBeDefined();
  return dataproc.model.batches[index];
}

async function completeNextBatch() {
  const batch = await waitForNextBatch();
  dataproc.model.start(batch);
  await createFakeWorker(await readPlan(batch, context.objects), context.objects).finish();
  dataproc.model.end(batch);
}

const parseChecks = ({ stdout }) => JSON.parse(stdout).checks;

it("states the maximum cost first, and reports every hop with its latency", async () => {
  const [{ stdout, stderr }] = await Promise.all([runSmokeTest(0), completeNextBatch()]);
  expect(stderr.split("\n")[0]).toMatch(/^Starting the run smoke-\w+: .* at most \$0\.20\.$/);
  const hopNames = [...stdout.matchAll(/^ok +(.+?) +\d+\.\d s /gm)].map((match) => match[1]);
  expect(hopNames).toEqual([
    "upload",
    "config notification",
    "config function",
    "batch",
    "worker",
    "receipt notification",
    "receipt function",
    "root",
    "run event",
    "audit log",
  ]);
  expect(await stack.pubsub.listSubscriptionNames()).not.toContainEqual(
    expect.stringContaining("smoke"),
  );
});

it("reports the topic hops as unknown to a submitter, who passes the others", async () => {
  const [result] = await Promise.all([
    runSmokeTest(1, ["--json"], stack.submitterEnv),
    completeNextBatch(),
  ]);
  const checks = parseChecks(result);
  const unknown = { status: "unknown", fix: expect.stringContaining("roles/pubsub.editor") };
  expect(checks).toHaveLength(10);
  expect(checks.filter(({ status }) => status !== "ok")).toMatchObject(Array(4).fill(unknown));
  expect(new Set(stack.iam.violations.splice(0))).toEqual(
    new Set([expect.stringMatching(/^submitter does not have pubsub.subscriptions.create/)]),
  );
});

it("stops at a batch that cannot be created, with the run's remedy", async () => {
  onTestFinished(stack.iam.revokePermission("control", "dataproc.batches.create"));
  const checks = parseChecks(await runSmokeTest(1, ["--json"]));
  expect(checks.at(-1)).toMatchObject({
    name: "batch",
    status: "fault",
    detail: expect.stringContaining("dataproc.batches.create"),
    fix: expect.stringMatching(/grant|role/i),
  });
  expect(stack.iam.violations.splice(0)).not.toEqual([]);
});

it("stops at a function that receives no push, and deletes the config", async () => {
  bridges["on-config"].pause();
  onTestFinished(bridges["on-config"].resume);
  const checks = parseChecks(await runSmokeTest(1, ["--json", "--timeout=10s"]));
  expect(checks).toMatchObject([
    { name: "upload", status: "ok" },
    { name: "config notification", status: "ok" },
    {
      name: "config function",
      status: "fault",
      fix: expect.stringContaining("logs read rootlast-on-config"),
    },
  ]);
  expect(await listObjectUris(checks[0].detail)).toEqual([]);
});

it("cancels its run when it is interrupted", async () => {
  const project = new Project();
  Object.assign(project.env, stack.env);
  const command = project.start(["doctor", "--smoke"]);
  const batch = await waitForNextBatch();
  process.kill(command.pid, "SIGINT");
  const { run_id } = await readPlan(batch, context.objects);
  expect(await waitForTerminalState(run_id)).toMatchObject({ state: "cancelled" });
});

it("reports an audit-log entry in which on-batch finds no batch ID", async () => {
  const pendingResult = runSmokeTest(1, ["--json"]);
  const batch = await waitForNextBatch();
  const entry = { operation: { id: batch.operation, last: true }, protoPayload: { unexpected: 1 } };
  await stack.pubsub.publish("projects/demo-rootlast/topics/rootlast-batches", entry);
  await createFakeWorker(await readPlan(batch, context.objects), context.objects).finish();
  expect(parseChecks(await pendingResult).at(-1)).toMatchObject({
    name: "audit log",
    status: "fault",
    detail: expect.stringContaining('"unexpected":1'),
  });
});
