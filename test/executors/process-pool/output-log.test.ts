import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { createProcessBatchClient } from "../../../shared/executors/process-pool/batch-client.ts";
import { MAX_OUTPUT_BYTES } from "../../../shared/adapters/local/output-log.ts";
import { createTemporaryDirectory } from "../../cli/temporary-directory.ts";
import { getScriptProgram, createScriptSpec } from "../../adapters/script-batches.ts";

it("stores a bounded tail of a local batch's output, with the count of dropped bytes", async () => {
  const directory = createTemporaryDirectory();
  const { promise: hasEnded, resolve } = Promise.withResolvers();
  const batches = createProcessBatchClient(directory, resolve, getScriptProgram);
  const spec = createScriptSpec(
    "verbose",
    "yes 123456789 | head -c 30000000 >&2; echo last >&2; exit 1",
  );
  await batches.create(spec, Infinity);
  await hasEnded;
  expect((await batches.get(spec.ref))?.failure?.message).toBe("last");
  expect(readdirSync(join(directory, "verbose"))).toEqual(["end.json", "output.log", "owner"]);

  const log = readFileSync(join(directory, "verbose/output.log"), "utf8");
  expect(log.length).toBeLessThanOrEqual(MAX_OUTPUT_BYTES);
  expect(log.slice(-15)).toBe("123456789\nlast\n");
  const [notice, droppedBytes] = /^\[rootlast: dropped the first (\d+) bytes.*\n/.exec(log)!;
  expect(Number(droppedBytes) + log.length - notice.length).toBe(30_000_005);
});
