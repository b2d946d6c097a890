import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { installFaker } from "../../scripts/tools/faker.ts";
import { Project } from "../cli/project.ts";
import { BUCKETS } from "./deployment.ts";
import { createRunHelpers, getDatasetUri } from "./runs.ts";
import { type Stack, startStack } from "./stack.ts";

let stack: Stack;

beforeAll(async () => {
  stack = await startStack({ sparkEnv: { PYTHONPATH: installFaker() } });
  return stack.close;
});

function readRows(...files: string[]): { review_id: number; text: string }[] {
  const source = `import json, sys, pyarrow.parquet as pq
print(json.dumps(pq.read_table(sys.argv[1:]).sort_by("review_id").to_pylist()))`;
  return JSON.parse(execFileSync(stack.python, ["-c", source, ...files], { encoding: "utf8" }));
}

it("runs the example project on Spark, with the same rows as a local run", async () => {
  const runs = createRunHelpers(stack);
  const project = new Project();
  Object.assign(project.env, stack.env, { PYTHONPATH: installFaker() });
  cpSync("examples/project", project.directory, { recursive: true });
  project.write(".env", "PASSWORD=example");
  // PYTHONPATH stands for an image that has the requirements.
  const config = parse(project.read("config.yaml"));
  const executor = { name: "dataproc_serverless" };
  const storage = { backend: "files", path: getDatasetUri("reviews") };
  project.write(
    "config.yaml",
    stringify({ ...config, executor, storage, requirements: undefined }),
  );

  const { stdout } = await project.expectExit(0, "plan");
  const listedPaths = stdout.match(/(?<=^ {2})\/\S+(?= \(\d)/gm);
  const names = ["data/prices.json", "shop/__init__.py", "shop/catalog.py", "shop/customers.py"];
  expect(listedPaths).toEqual(["reviews.py", ...names].map((name) => project.path(name)));

  await project.expectExit(0, "run", "--wait");
  // The config, its response and its manifest are uploaded beside the listed files.
  expect(await runs.listObjectUris(`gs://${BUCKETS.configs}/uploads/`)).toHaveLength(8);
  for (const [index, uri] of (await runs.listObjectUris(`${storage.path}/data/`)).entries()) {
    project.write(`downloads/${index}.parquet`, (await stack.context.objects.read(uri))!.bytes);
  }
  const rows = readRows(...project.listFiles("downloads"));
  expect(new Set(rows.map(({ text }) => text)).size).toBe(200);
  await project.expectExit(0, "run", "--local");
  expect(readRows(...project.listFiles(`home/buckets/${BUCKETS.datasets}/reviews/data`))).toEqual(
    rows,
  );

  project.write("data/prices.json", '{"kettle": 1.0}');
  expect((await project.expectExit(2, "run")).stderr).toContain("data/prices.json");
});
