import { describe, expect, it } from "vitest";
import { CREATE_WINDOW_MS } from "../../../shared/executors/dataproc/limits.ts";
import type { BatchSpec } from "../../../shared/schema/batch.ts";
import {
  BatchModel,
  FAILURES,
  createModelBatchClient,
  CREATE_ERRORS,
} from "../../servers/batch-model.ts";
import { createBatchSpec } from "../../servers/batch-spec.ts";
import { formatExecutorLoss, formatProgramFailure } from "../../servers/dataproc-texts.ts";

function createFixture(spec: BatchSpec = createBatchSpec()) {
  const clock = { time: 1e12, now: () => clock.time };
  const model = new BatchModel(clock);
  const batches = createModelBatchClient(model, clock);
  return {
    clock,
    model,
    create: () => batches.create(spec, clock.time + CREATE_WINDOW_MS),
    getStatus: () => batches.get(spec.ref),
    cancel: () => batches.cancel(spec.ref),
    getBatch: () => model.find(spec.ref.id)!,
  };
}

async function getFailureAfter(text: string, started: boolean) {
  const { model, create, getStatus, getBatch } = createFixture();
  await create();
  if (started) model.start(getBatch());
  model.end(getBatch(), text);
  return (await getStatus())?.failure;
}

describe("create", () => {
  it.each([
    ["quota", "capacity", "quota"],
    ["stockout", "capacity", "another region"],
    ["subnetNotReady", "capacity", "subnet"],
    ["rateLimit", "capacity", "quota"],
    ["apiDisabled", "permanent", "services enable"],
    ["actAs", "permanent", "serviceAccountUser"],
    ["privateAccess", "permanent", "--enable-private-ip-google-access"],
  ] as const)("classifies the rejection %s as %s", async (name, kind, remedy) => {
    const { model, create } = createFixture();
    model.createErrors.push(CREATE_ERRORS[name]);
    expect(await create()).toEqual({
      kind,
      message: CREATE_ERRORS[name].details,
      remedy: expect.stringContaining(remedy),
    });
    expect(model.batches).toEqual([]);
  });

  it("retries after UNAVAILABLE", async () => {
    const { model, create } = createFixture();
    model.createErrors.push(CREATE_ERRORS.unavailable, CREATE_ERRORS.unavailable);
    expect(await create()).toBeUndefined();
    expect(model.batches).toHaveLength(1);
  });

  it("throws, and reports no rejection, after an attempt that may still take effect", async () => {
    const { model, create } = createFixture();
    model.createErrors.push(CREATE_ERRORS.unavailable, CREATE_ERRORS.quota, CREATE_ERRORS.quota);
    await expect(create()).rejects.toThrow("did not confirm");
  });

  it("reports no rejection for a batch that an earlier request created", async () => {
    const { model, create } = createFixture();
    await create();
    model.createErrors.push(CREATE_ERRORS.quota);
    expect(await create()).toBeUndefined();
  });

  it("adopts a batch whose request ID has expired in the service", async () => {
    const spec = createBatchSpec();
    const { model, clock, create } = createFixture(spec);
    await createModelBatchClient(model, clock).create({ ...spec, requestId: "other" }, Infinity);
    expect(await create()).toBeUndefined();
    expect(model.batches).toHaveLength(1);
  });
});

describe("a failed batch", () => {
  it.each([
    ["quota", "capacity", "quota"],
    ["stockout", "capacity", "another region"],
    ["subnetNotReady", "capacity", "subnet"],
    ["notAcquired", "startup", "error recurs"],
    ["driverNode", "startup", "Private Google Access"],
    ["resourceManager", "permanent", "cloudresourcemanager"],
    ["imagePull", "permanent", "artifactregistry.reader"],
    ["noCluster", "permanent", "Start the cluster"],
    ["clusterDown", "permanent", "Start the cluster"],
  ] as const)("that never ran, with %s, is %s", async (name, kind, remedy) => {
    expect(await getFailureAfter(FAILURES[name], false)).toEqual({
      kind,
      message: FAILURES[name],
      remedy: expect.stringContaining(remedy),
    });
  });

  it.each([
    [
      "Permission 'dataprocrm.nodePools.update' denied on resource '//dataprocrm.googleapis.com/projects/p'",
      "dataprocrm.nodePools.update",
    ],
    [
      "Required 'compute.networks.get' permission for 'projects/p/global/networks/n'",
      "compute.networks.get",
    ],
    [
      "w@p.iam.gserviceaccount.com does not have storage.objects.create access to the bucket",
      "storage.objects.create",
    ],
    [
      "Service account is missing required permissions: [storage.buckets.get]",
      "storage.buckets.get",
    ],
  ])("names the missing permission in: %s", async (text, permission) => {
    expect(await getFailureAfter(text, false)).toMatchObject({
      kind: "permanent",
      remedy: expect.stringContaining(`permission ${permission}`),
    });
    expect(await getFailureAfter(formatProgramFailure(text), true)).toMatchObject({
      kind: "program",
    });
  });

  it("names the image when the driver reports ROOTLAST_NO_WORKER", async () => {
    expect(await getFailureAfter(FAILURES.noWorker, true)).toMatchObject({
      kind: "permanent",
      remedy: expect.stringContaining("worker/Dockerfile"),
    });
  });

  it.each([
    [FAILURES.memory, "spark.driver.memory "],
    ["Driver received SIGTERM/SIGKILL signal and exited with 137 code", "spark.driver.memory "],
    [formatProgramFailure("Lost task 1.3: java.lang.OutOfMemoryError"), "spark.executor.memory "],
    [formatExecutorLoss(52), "spark.executor.memory "],
    [formatExecutorLoss(137), "spark.executor.memoryOverhead "],
  ])("names the property to raise after %s", async (text, property) => {
    expect(await getFailureAfter(text, true)).toMatchObject({
      kind: "memory",
      remedy: expect.stringContaining(property),
    });
  });

  it.each([
    FAILURES.program,
    FAILURES.noCause,
    FAILURES.quota,
    formatProgramFailure(`ApiError: ${FAILURES.stockout}`),
    formatProgramFailure(`ApiError: ${CREATE_ERRORS.apiDisabled.details}`),
    "Something new",
  ])("that ran is classified as a program failure: %s", async (text) => {
    expect(await getFailureAfter(text, true)).toMatchObject({ kind: "program", message: text });
  });

  it("that never ran, with an unknown cause, is a startup failure", async () => {
    expect(await getFailureAfter("Something new", false)).toMatchObject({ kind: "startup" });
  });
});

describe.each(["dataproc_serverless", "dataproc_cluster"] as const)(
  "the terminal state on %s",
  (name) => {
    const createRunningFixture = async () => {
      const fixture = createFixture(createBatchSpec({ executor: { name, ttl_s: 600 } }));
      await fixture.create();
      fixture.model.start(fixture.getBatch());
      return fixture;
    };

    it("is a failure at the TTL, and is never reported as a cancellation", async () => {
      const { clock, model, getStatus, getBatch } = await createRunningFixture();
      clock.time += 599_000;
      await getStatus();
      expect(getBatch().state).toBe("RUNNING");
      clock.time += 2000;
      await getStatus();
      expect(getBatch().state).toBe("CANCELLING");
      expect((await getStatus())?.state).toBe("running");
      model.end(getBatch());
      expect(await getStatus()).toMatchObject({ state: "failed", failure: { kind: "ttl" } });
    });

    it("is cancelled after a cancel request, even if the TTL expires meanwhile", async () => {
      const { clock, model, getStatus, cancel, getBatch } = await createRunningFixture();
      await cancel();
      clock.time += 601_000;
      expect((await getStatus())?.state).toBe("cancelling");
      model.end(getBatch());
      expect(await getStatus()).toMatchObject({ state: "cancelled", failure: null });
    });
  },
);

it.each(["dataproc_serverless", "dataproc_cluster"] as const)(
  "on %s, a batch with another owner label is not adopted, read, cancelled or deleted",
  async (name) => {
    const spec = createBatchSpec({ executor: { name } });
    const { model, clock, create, getBatch } = createFixture({
      ...spec,
      ref: { ...spec.ref, owner_id: "dev" },
    });
    await create();
    const batches = createModelBatchClient(model, clock);
    const ref = { ...spec.ref, owner_id: "prod" };
    expect(await batches.create({ ...spec, ref, requestId: "prod" }, Infinity)).toMatchObject({
      kind: "permanent",
      message: expect.stringContaining("label is dev, expected prod"),
    });
    expect(await batches.get(ref)).toBeUndefined();
    await batches.cancel(ref);
    expect(getBatch().state).toBe("PENDING");
    model.end(getBatch());
    await batches.delete(ref);
    expect(model.batches).toMatchObject([{ deleted: false }]);
  },
);

it("leaves usage unknown until Dataproc reports it", async () => {
  const { clock, model, create, getStatus, getBatch } = createFixture();
  await create();
  model.start(getBatch());
  clock.time += 100_000;
  model.end(getBatch(), FAILURES.program);
  expect((await getStatus())?.usage).toBeNull();
  clock.time += 30_000;
  expect((await getStatus())?.usage).toMatchObject({
    dcu_seconds: 1200,
    shuffle_gb_seconds: 120_000,
  });
});
