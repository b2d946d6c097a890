import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { EVENT_PARSERS, type FunctionName } from "../../functions/entries.ts";
import { parsePush } from "../../functions/push.ts";
import topology from "../../functions/topology.json" with { type: "json" };

const SEEDED = { seed: 20, numRuns: 200 };
const FUNCTION_NAMES = Object.keys(EVENT_PARSERS) as FunctionName[];
const publishTime = "2030-01-02T03:04:05.678901234Z";
const DISCARDED = { dropped: expect.any(String) };

function parseMessage(name: FunctionName, message: object) {
  return parsePush({ message: { messageId: "1", publishTime, ...message } }, EVENT_PARSERS[name]);
}
const encodeMessageData = (value: unknown) => ({
  data: Buffer.from(JSON.stringify(value)).toString("base64"),
});

it("has an entry point for each function that is deployed", () => {
  expect(Object.values(topology.functions).map(({ entry_point }) => entry_point)).toEqual(
    FUNCTION_NAMES,
  );
});

it("discards any body that is not a Pub/Sub push", async () => {
  const body = fc.oneof(fc.anything(), fc.record({ message: fc.jsonValue() }));
  const property = fc.property(fc.constantFrom(...FUNCTION_NAMES), body, (name, value) => {
    expect(parsePush(value, EVENT_PARSERS[name])).toEqual(DISCARDED);
  });
  await fc.assert(property, SEEDED);
});

it("preserves the message ID for any data and attributes", async () => {
  const data = fc.oneof(
    fc.jsonValue().map(encodeMessageData),
    fc.record({ data: fc.base64String() }),
  );
  const attributeMaps = fc.dictionary(fc.string(), fc.string());
  const property = fc.property(
    fc.constantFrom(...FUNCTION_NAMES),
    data,
    attributeMaps,
    (name, body, attributes) => {
      expect(parseMessage(name, { ...body, attributes }).id).toBe("1");
    },
  );
  await fc.assert(property, SEEDED);
});

it("returns a request's bytes, even if empty, and its publish time", async () => {
  const property = fc.property(fc.uint8Array(), (bytes) => {
    const data = Buffer.from(bytes);
    expect(
      parseMessage("on-request", data.length > 0 ? { data: data.toString("base64") } : {}),
    ).toEqual({
      type: "request",
      id: "1",
      data,
      sentAt: Date.UTC(2030, 0, 2, 3, 4, 5, 678),
    });
  });
  await fc.assert(property, SEEDED);
});

describe("a Storage notification", () => {
  const buildNotification = (
    objectId: string,
    objectGeneration: string,
    eventType = "OBJECT_FINALIZE",
  ) => ({
    attributes: { eventType, bucketId: "b", objectId, objectGeneration },
  });

  it("yields the exact object name and generation", async () => {
    const name = fc.string({ unit: "grapheme", minLength: 1 });
    const generations = fc.bigInt({ min: 1n, max: 2n ** 63n }).map(String);
    const property = fc.property(name, generations, (objectId, generation) => {
      const uri = `gs://b/${objectId}`;
      const message = buildNotification(objectId, generation);
      expect(parseMessage("on-config", message)).toEqual({
        type: "config",
        id: "1",
        uri,
        generation,
      });
      expect(parseMessage("on-receipt", message)).toEqual({ type: "receipt", id: "1", uri });
    });
    await fc.assert(property, SEEDED);
  });

  it.each(["OBJECT_DELETE", "OBJECT_ARCHIVE", "OBJECT_METADATA_UPDATE"])(
    "of type %s is discarded",
    (type) => {
      expect(parseMessage("on-config", buildNotification("a.yaml", "1", type))).toMatchObject(
        DISCARDED,
      );
    },
  );
});

describe("an audit entry", () => {
  const location = "projects/p/locations/us-central1";

  it.each([
    { protoPayload: { resourceName: location, request: { batchId: "b-1" } } },
    { protoPayload: { resourceName: `${location}/batches/b-1` } },
    { protoPayload: { response: { name: `${location}/batches/b-1` } } },
    {
      protoPayload: {
        response: {
          name: `${location}/operations/9`,
          metadata: { batch: `${location}/batches/b-1` },
        },
      },
    },
    { protoPayload: { resourceName: location }, resource: { labels: { batch_id: "b-1" } } },
    { protoPayload: { request: { job: { reference: { jobId: "b-1" } } } } },
    { protoPayload: { resourceName: "projects/p/regions/us-central1/jobs/b-1" } },
  ])("yields the batch ID from %j", (entry) => {
    expect(parseMessage("on-batch", encodeMessageData(entry))).toEqual({
      type: "batch",
      id: "1",
      batchId: "b-1",
    });
  });

  it.each([null, {}, { protoPayload: { resourceName: location, request: { batchId: 7 } } }])(
    "is discarded when it is %j",
    (entry) => expect(parseMessage("on-batch", encodeMessageData(entry))).toMatchObject(DISCARDED),
  );
});

it("accepts a reconcile request only for a valid run ID", () => {
  expect(parseMessage("publish", encodeMessageData({ run_id: "é 1" }))).toMatchObject({
    runId: "é 1",
  });
  expect(parseMessage("publish", encodeMessageData({ run_id: "a/blocks/0" }))).toMatchObject(
    DISCARDED,
  );
});
