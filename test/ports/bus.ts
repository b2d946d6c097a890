import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, it } from "vitest";
import type { RunEvent, InboundEvent } from "../../shared/schema/messages.ts";
import type { MessageBus } from "../../shared/ports/message-bus.ts";

interface Fixture {
  bus: MessageBus;
  /** The events received so far from the requests and publish topics. */
  events(): readonly InboundEvent[] | Promise<readonly InboundEvent[]>;
  /** The messages received so far from the events topic. */
  runEvents(): readonly RunEvent[] | Promise<readonly RunEvent[]>;
}

/** `createFixture` is called before each test. Messages of earlier tests may still be present. */
export function testBusContract(name: string, createFixture: () => Fixture | Promise<Fixture>) {
  describe(`bus: ${name}`, () => {
    let fixture: Fixture;

    beforeEach(async () => {
      fixture = await createFixture();
    });

    it("delivers a request with its data, a message ID and its publish time", async () => {
      const data = Buffer.concat([Buffer.from([0, 0xff]), Buffer.from(randomUUID())]);
      const findEvent = async () =>
        (await fixture.events()).find(
          (event) => event.type === "request" && data.equals(event.data),
        );
      await fixture.bus.sendRequest(data);
      await expect.poll(findEvent).toBeDefined();
      expect(await findEvent()).toMatchObject({
        id: expect.any(String),
        sentAt: expect.any(Number),
      });
    });

    it("delivers a reconcile request as a reconcile event", async () => {
      const runId = `é "${randomUUID()}"`;
      await fixture.bus.requestReconcile(runId);
      await expect
        .poll(() => fixture.events())
        .toContainEqual(expect.objectContaining({ type: "reconcile", runId }));
    });

    it.each([
      { run_id: "a-run", state: "published", root: "gs://b/k/root.json" },
      { run_id: null, state: "rejected", root: null },
    ] as const)("publishes a $state event", async (fields) => {
      const at = "2030-01-01T00:00:00.000Z";
      const runEvent = { version: 1, reason: randomUUID(), at, ...fields } as const;
      await fixture.bus.publishEvent(runEvent);
      await expect.poll(() => fixture.runEvents()).toContainEqual(runEvent);
    });
  });
}
