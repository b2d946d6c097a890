import { expect, test, vi } from "vitest";
import { collectGarbage } from "../../shared/services/maintain/gc.ts";
import { createTableHarness } from "./table-harness.ts";

/** Counts the requests to the output, apart from reads of the log, after `versionCount` versions. */
async function countRequests(versionCount: number) {
  const table = createTableHarness("delta");
  await table.submitTableConfig(versionCount + 1);
  await table.finishBatch();
  for (let shardCount = versionCount; shardCount >= 2; shardCount--) {
    await table.submitTableConfig(shardCount);
  }
  const spies = (["stat", "read", "list"] as const).map((name) =>
    vi.spyOn(table.objects.port, name),
  );
  const countCalls = () =>
    spies
      .flatMap((spy) => spy.mock.calls.splice(0).map(([uri]) => uri))
      .filter((uri) => uri.startsWith("gs://datasets/") && !uri.includes("/_delta_log/0")).length;

  await table.submitTableConfig(3);
  await table.finishBatch();
  expect(await table.readRows()).toEqual(["0:a", "1:a", "2:a"]);
  const nextVersion = countCalls();
  expect(await collectGarbage(table.getRun(), {}, table.context)).toHaveProperty("bytes");
  return { nextVersion, gc: countCalls() };
}

test("a table's history adds only reads of its log to the next version and to gc", async () => {
  expect(await countRequests(20)).toEqual(await countRequests(2));
});
