import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseRequest } from "../../shared/config/request.ts";
import { createReceiptValidator } from "../../shared/domain/shards/receipts.ts";
import { handleEvent } from "../../shared/services/handle-event.ts";
import { interceptPorts } from "../simulation/intercept.ts";
import { buildConfig, createHarness } from "./harness.ts";

const SEEDED = { seed: 20270102, numRuns: 300 };
const encodeJson = (value: unknown) => Buffer.from(JSON.stringify(value));

async function createReceipt() {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  const receipt = await (await harness.createWorker()).storeShard(1);
  const checkReceipt = (bytes: Uint8Array) =>
    createReceiptValidator(harness.getRun(), harness.context.registry)(
      { index: 1, attempt: receipt.attempt },
      bytes,
    );
  return { receipt, checkReceipt };
}

test("a truncated receipt and arbitrary bytes are rejected", async () => {
  const { receipt, checkReceipt } = await createReceipt();
  const validBytes = encodeJson(receipt);
  expect(checkReceipt(validBytes)).toHaveProperty("value.records", 1);
  const truncations = fc.nat(validBytes.length - 1).map((length) => validBytes.subarray(0, length));
  const bytes = fc.oneof(truncations, fc.uint8Array(), fc.jsonValue().map(encodeJson));
  await fc.assert(
    fc.property(bytes, (content) => "error" in checkReceipt(content)),
    SEEDED,
  );
});

test("a receipt with any one field changed is rejected", async () => {
  const { receipt, checkReceipt } = await createReceipt();
  const fields = fc.constantFrom(...Object.keys(receipt), "extra");
  const values = fc.oneof(fc.jsonValue(), fc.nat(5), fc.constantFrom("00000002", "failure"));
  const changedReceipts = fc
    .tuple(fields, values)
    .map(([field, value]) => encodeJson({ ...receipt, [field]: value }));
  await fc.assert(
    fc.property(
      changedReceipts,
      (bytes) => bytes.equals(encodeJson(receipt)) || "error" in checkReceipt(bytes),
    ),
    SEEDED,
  );
});

test("a receipt is rejected if an object path differs from its attempt's", async () => {
  const { receipt, checkReceipt } = await createReceipt();
  const [data, metadata] = receipt.objects;
  const affix = fc.oneof(
    fc.string({ minLength: 1 }),
    fc.constantFrom("../unit/", "/", "gs://other/", "\n"),
  );
  const paths = affix.chain((text) =>
    fc.constantFrom(text + data!.path, data!.path + text, metadata!.path),
  );
  const encodeWithPath = (path: string) =>
    encodeJson({ ...receipt, objects: [{ ...data, path }, metadata] });
  await fc.assert(
    fc.property(paths, (path) => "error" in checkReceipt(encodeWithPath(path))),
    SEEDED,
  );
});

test("concurrent receipts share commits, and the last one publishes before the batch ends", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig("a", 600));
  await (await harness.createWorker()).finish();
  let commitCount = 0;
  const countingContext = interceptPorts(
    harness.context,
    ({ name, perform }) => ((commitCount += Number(name === "documents.commit")), perform()),
  );
  const uris = harness.objects.listUris(`${harness.deployment.staging_uri}/receipts/`);
  const deliverReceipts = (receiptUris: string[]) =>
    Promise.all(
      receiptUris.map((uri) => handleEvent({ type: "receipt", id: uri, uri }, countingContext)),
    );

  expect(new Set(await deliverReceipts([...uris.slice(1), ...uris.slice(1, 100)]))).toEqual(
    new Set(["ack"]),
  );
  expect(commitCount).toBeLessThan(5);
  expect(harness.eventQueue).toEqual([]);
  await deliverReceipts(uris.slice(0, 1));
  await harness.drainEvents();
  expect([harness.getRun().state, harness.getLastBatch().state]).toEqual(["published", "PENDING"]);
});

test("a receipt is not acknowledged unless its commit succeeded", async () => {
  const harness = createHarness();
  await harness.submitConfig(buildConfig());
  const { storeShard, storeReceipt } = await harness.createWorker();
  const uri = await storeReceipt(await storeShard(0));
  const failingContext = interceptPorts(harness.context, ({ name, perform }) =>
    name === "documents.commit" ? Promise.reject(new Error("503")) : perform(),
  );
  expect(await handleEvent({ type: "receipt", id: "e", uri }, failingContext)).toBe("retry");
});

test("every message parses to a request or to a problem with a cause", async () => {
  const fields = fc.constantFrom(
    "action",
    "config",
    "config_uri",
    "overrides",
    "run_id",
    "new_code",
    "request_id",
  );
  const values = fc.oneof(fc.jsonValue(), fc.constantFrom("run", "cancel", "resume"));
  const messages = fc.oneof(
    fc.uint8Array(),
    fc.jsonValue().map(encodeJson),
    fc.dictionary(fields, values).map(encodeJson),
  );
  const parsesAsExpected = (data: Uint8Array) => {
    const parsed = parseRequest(data);
    return "problems" in parsed
      ? parsed.problems[0]!.cause.length > 0
      : /^(run|cancel|resume)$/.test(parsed.action);
  };
  await fc.assert(fc.property(messages, parsesAsExpected), { ...SEEDED, numRuns: 1000 });
  const deeplyNestedText = `{"action": "run", "config": {"a": ${"[".repeat(100_000)}${"]".repeat(100_000)}}}`;
  expect(parseRequest(Buffer.from(deeplyNestedText))).toHaveProperty("problems");
});

test("numbers in a message keep their literal text", () => {
  const text =
    '\uFEFF{"action": "run", "config": {"seed": 18446744073709551615}, "overrides": {"x": 3.0}}';
  expect(parseRequest(Buffer.from(text))).toMatchObject({
    configText: expect.stringContaining("18446744073709551615"),
    overridesText: expect.stringContaining("3.0"),
  });
});
