import { beforeEach, describe, expect, it } from "vitest";
import { CREATE_WINDOW_MS } from "../../shared/executors/dataproc/limits.ts";
import type { BatchClient } from "../../shared/ports/batch-client.ts";
import type { BatchRef, BatchSpec } from "../../shared/schema/batch.ts";

/** `hangs` runs until it is cancelled. */
type Behaviour = "succeeds" | "fails" | "hangs";

interface BatchesFixture {
  batches: BatchClient;
  /** A batch with a new ID that, once created, has this behaviour without further calls. */
  createSpec(behaviour: Behaviour): BatchSpec | Promise<BatchSpec>;
}

/** `createFixture` is called before each test. */
export function testBatchesContract(
  name: string,
  createFixture: () => BatchesFixture | Promise<BatchesFixture>,
) {
  describe(`batches: ${name}`, () => {
    let fixture: BatchesFixture;
    let batches: BatchClient;

    beforeEach(async () => {
      fixture = await createFixture();
      batches = fixture.batches;
    });

    const createBatch = (spec: BatchSpec) => batches.create(spec, Date.now() + CREATE_WINDOW_MS);
    const getState = async (ref: BatchRef) => (await batches.get(ref))?.state;

    it("ignores a batch that was never created", async () => {
      const { ref } = await fixture.createSpec("succeeds");
      await batches.cancel(ref);
      await batches.delete(ref);
      expect(await batches.get(ref)).toBeUndefined();
    });

    it("runs a batch once, keeps its terminal state, and deletes it", async () => {
      const spec = await fixture.createSpec("succeeds");
      expect(await Promise.all([createBatch(spec), createBatch(spec)])).toEqual([
        undefined,
        undefined,
      ]);
      expect(await batches.get(spec.ref)).toBeDefined();
      await expect.poll(() => getState(spec.ref)).toBe("succeeded");
      expect(await createBatch(spec)).toBeUndefined();
      await batches.cancel(spec.ref);
      expect(await batches.get(spec.ref)).toMatchObject({ state: "succeeded", failure: null });
      await batches.delete(spec.ref);
      expect(await batches.get(spec.ref)).toBeUndefined();
    });

    it("reports a failed batch's error message", async () => {
      const spec = await fixture.createSpec("fails");
      await createBatch(spec);
      await expect.poll(() => getState(spec.ref)).toBe("failed");
      expect((await batches.get(spec.ref))?.failure?.message).toMatch(/\w/);
    });

    it("cancels a live batch idempotently", async () => {
      const spec = await fixture.createSpec("hangs");
      await createBatch(spec);
      expect(["pending", "running"]).toContain(await getState(spec.ref));
      await batches.cancel(spec.ref);
      await batches.cancel(spec.ref);
      await expect.poll(() => getState(spec.ref)).toBe("cancelled");
    });

    it("creates nothing after the deadline", async () => {
      const spec = await fixture.createSpec("succeeds");
      // `create` may return a failure or throw; either way there must be no batch.
      await batches.create(spec, Date.now() - 1).catch(() => undefined);
      expect(await batches.get(spec.ref)).toBeUndefined();
    });
  });
}
