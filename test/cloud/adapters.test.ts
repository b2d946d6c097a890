import { afterAll, expect, it } from "vitest";
import { parseRequestEvent } from "../../functions/on-request.ts";
import { parsePublishEvent } from "../../functions/publish.ts";
import { parsePush, type EventParser } from "../../functions/push.ts";
import topology from "../../functions/topology.json" with { type: "json" };
import { RunEvent, type InboundEvent } from "../../shared/schema/messages.ts";
import { createPubsubBus, getTopicPath } from "../../shared/adapters/google/pubsub.ts";
import { createCloudStorageStore } from "../../shared/adapters/google/storage.ts";
import { testBusContract } from "../ports/bus.ts";
import { testObjectsContract } from "../ports/objects.ts";
import { parsePushData, type Push, startPubsub } from "../servers/pubsub.ts";
import { startStorage } from "../servers/storage.ts";
import { DEPLOYMENT } from "./deployment.ts";

const pubsub = await startPubsub(DEPLOYMENT.project);
const storage = await startStorage();
afterAll(() => Promise.all([pubsub.close(), storage.close()]));
process.env.PUBSUB_EMULATOR_HOST = pubsub.host;
process.env.STORAGE_EMULATOR_HOST = storage.url;

const objects = createCloudStorageStore();
await storage.createBucket("contract");
testObjectsContract("Cloud Storage", () => ({ objects, root: "gs://contract" }));

it("lists objects across several pages", async () => {
  const uris = Array.from({ length: 1001 }, (_, index) => `gs://contract/many/${index}`);
  for (const uri of uris) await objects.write(uri, new Uint8Array(), null);
  const pages = [];
  for await (const page of objects.list("gs://contract/many/")) pages.push(page);
  expect(pages).toHaveLength(2);
  expect(pages.flat().map(({ uri }) => uri)).toEqual(uris.toSorted());
});

it("reports the name of a bucket that does not exist", async () => {
  await expect(objects.write("gs://absent/a", new Uint8Array(), null)).rejects.toMatchObject({
    message: "The bucket absent does not exist",
    remedy: expect.stringContaining("Create it"),
  });
});

const bus = createPubsubBus(DEPLOYMENT);
const events: InboundEvent[] = [];
const eventPushes: Push[] = [];
const collectEvents = (parse: EventParser) => (push: Push) =>
  events.push(parsePush(push, parse) as InboundEvent);
await pubsub.createTopic(
  getTopicPath(DEPLOYMENT, topology.functions["on-request"].topic),
  collectEvents(parseRequestEvent),
);
await pubsub.createTopic(
  getTopicPath(DEPLOYMENT, topology.functions.publish.topic),
  collectEvents(parsePublishEvent),
);
await pubsub.createTopic(getTopicPath(DEPLOYMENT, topology.events_topic), (push) =>
  eventPushes.push(push),
);

testBusContract("Pub/Sub", () => ({
  bus,
  events: () => events,
  runEvents: () => eventPushes.map((push) => RunEvent.parse(parsePushData(push))),
}));

it("sets run_id and state as message attributes, for subscription filters", async () => {
  const fields = { version: 1, reason: null, root: null, at: "2030-01-01T00:00:00.000Z" } as const;
  await bus.publishEvent({ ...fields, run_id: "filtered", state: "failed" });
  await bus.publishEvent({ ...fields, run_id: null, state: "rejected" });
  await expect
    .poll(() => eventPushes.map(({ message }) => message.attributes))
    .toEqual(
      expect.arrayContaining([{ run_id: "filtered", state: "failed" }, { state: "rejected" }]),
    );
});

it("reports the name of a topic that does not exist", async () => {
  await expect(
    createPubsubBus({ ...DEPLOYMENT, prefix: "absent" }).requestReconcile("a"),
  ).rejects.toMatchObject({
    message: expect.stringContaining("topics/absent-publish"),
    remedy: expect.stringContaining("Terraform"),
  });
});
