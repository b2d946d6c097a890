import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, beforeEach, expect, it } from "vitest";
import { stringify } from "yaml";
import { listIndices } from "../../shared/util/collections.ts";
import { Project } from "../cli/project.ts";
import { createRunHelpers, getConfigUri, getDatasetUri } from "./runs.ts";
import { startStack } from "./stack.ts";

const FUNCTIONS = join(import.meta.dirname, "../tasks/transform/functions.py");

const stack = await startStack();
const { waitForBatch, waitForTerminalState, listObjectUris, printLogsOnFailure } =
  createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

it("transforms the objects that were pinned when the config was uploaded", async () => {
  const project = new Project();
  const runScript = (...args: string[]) =>
    execFileSync(stack.python, [FUNCTIONS, ...args], { encoding: "utf8" });
  const [input, output] = [getDatasetUri("input"), getDatasetUri("copy")];
  runScript("write", project.path("large.parquet"));
  await stack.putObject(`${input}/a.csv.gz`, gzipSync("id;note\r\n1;x\r\n2;y\r\n"));
  await stack.putObject(`${input}/b.jsonl`, '{"id": 3}\n');
  await stack.putObject(`${input}/empty.csv`, "");
  await stack.putObject(`${input}/large.parquet`, readFileSync(project.path("large.parquet")));
  await stack.putObject(getConfigUri("functions.py"), readFileSync(FUNCTIONS));
  const transform = {
    input,
    function: "./functions.py:copy_rows",
    columns: ["id"],
    batch_size: 100,
    shard_bytes: 2_000_000,
  };
  const config = { transform, storage: { path: output }, run: { run_id: "copy" } };
  await stack.putObject(getConfigUri("copy.yaml"), stringify(config));
  await waitForBatch("copy");
  Object.assign(project.env, stack.env, { ROOTLAST_PYTHON: stack.python });
  project.write("functions.py", readFileSync(FUNCTIONS));
  project.write("config.yaml", stringify(config));
  const { stdout } = await project.expectExit(0, "run", "config.yaml", "--preview", "3", "--json");
  expect(JSON.parse(stdout).rows).toEqual([{ id: "1" }, { id: "2" }, { id: "3" }]);
  await stack.putObject(`${input}/late.csv`, "id\n4\n");

  const run = await waitForTerminalState("copy");
  expect(run, JSON.stringify(run.failures)).toMatchObject({
    state: "published",
    spec: { output: { format: "delta" } },
    work: { total: 4 },
  });
  for (const uri of await listObjectUris(`${output}/data/`)) {
    project.write(
      `copy${uri.slice(output.length)}`,
      (await stack.context.objects.read(uri))!.bytes,
    );
  }
  const ids = [1, 2, 3, ...listIndices(1000).map((index) => 100 + index)];
  expect(JSON.parse(runScript("read", project.path("copy/data")))).toEqual(
    ids.map((id) => ({ id })),
  );

  // The config also matches `late.csv`, so its shards are not those of the table.
  const [uri] = await listObjectUris(`${output}/data/`);
  for (const configArgument of [[], ["config.yaml"]]) {
    await stack.putObject(uri!, "corrupt");
    const result = await project.expectExit(0, "repair", output, ...configArgument);
    expect(result.stdout).toContain("Restored 1 file");
  }
});
