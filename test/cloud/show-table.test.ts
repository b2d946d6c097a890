// Shows a table from a bucket, and on the status page in Chromium. Writes screenshots to .tools/.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { installChromium } from "../../scripts/tools/chromium.ts";
import { REPOSITORY, TOOLS } from "../../scripts/tools/install.ts";
import { installTableReaders } from "../../scripts/tools/readers.ts";
import { Project } from "../cli/project.ts";
import { getDatasetUri } from "./runs.ts";
import { startStack } from "./stack.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const GENERATOR = `
import numpy as np
import pyarrow as pa

def generate(settings, index, rng):
    ids = np.arange(index * 40_000, (index + 1) * 40_000)
    return pa.table({
        "id": ids,
        "score": pa.array(rng.normal(size=len(ids)), mask=ids % 4 == 1),
        "label": rng.choice(["cat", "dog", "bird"], len(ids), p=[0.6, 0.3, 0.1]),
        "vector": list(rng.random((len(ids), 3), np.float32)),
        "<img/src>": np.where(ids == 0, "${MARKUP}", "text"),
    })
`;

const stack = await startStack();
afterAll(stack.close);

async function publishTable(backend: string) {
  const project = new Project({ storage: { backend, path: "./dataset" }, run: { num_samples: 4 } });
  project.env.ROOTLAST_PYTHON = stack.python;
  project.write("generator.py", GENERATOR);
  await project.expectExit(0, "run", "config.yaml");
  return project;
}

it.each(["files", "delta"])("a %s table has the same profile in a bucket", async (backend) => {
  const project = await publishTable(backend);
  const showTable = async (dataset: string) =>
    JSON.parse((await project.expectExit(0, "show", dataset, "--json")).stdout).table;
  const expected = await showTable("dataset");
  expect(expected.columns[1].profile).toMatchObject({ row_count: 160_000, null_count: 40_000 });

  const uri = getDatasetUri(backend);
  for (const path of project.listFiles("dataset")) {
    await stack.putObject(`${uri}/${relative(project.dataset, path)}`, readFileSync(path));
  }
  Object.assign(project.env, stack.env);
  const actual = await showTable(uri);
  expect(actual.open.python).toContain(uri);
  expect(actual).toEqual({ ...expected, open: actual.open });
});

it("the page shows a table as text, with commands that work as pasted", async () => {
  const project = await publishTable("delta");
  delete project.env.ROOTLAST_PYTHON;
  project.env.PATH = project.env.PATH!.replaceAll(`${join(REPOSITORY, "test/bin")}:`, "");
  const options = { cwd: project.directory, env: project.env };
  const server = spawn(process.execPath, [join(REPOSITORY, "bin/rootlast.js"), "ui"], options);
  onTestFinished(() => void server.kill("SIGINT"));
  const [url] = await once(createInterface(server.stdout), "line");
  const browser = await chromium.launch({ executablePath: installChromium() });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1240, height: 900 } });
  await page.goto(`${url}run?id=test&local=1`);

  const text = await page.locator("#sample-list").innerText({ timeout: 300_000 });
  await page.screenshot({ path: join(TOOLS, "screenshots/table.png"), fullPage: true });
  expect(text).toMatch(/Rows\s+160,000.*id\s+int64\s+0\s+0\s+159999.*from a sample of 100,000/s);
  expect(await page.locator('[aria-label="First rows"] td').nth(4).innerText()).toBe(MARKUP);
  expect(await page.locator("main img").count()).toBe(0);
  expect(await page.locator(".histogram svg").count()).toBe(5);

  const [verify, shell, python] = await page.locator(".command code").allInnerTexts();
  const pasteCommand = (command: string, input = "") =>
    execFileSync("sh", ["-c", command], { ...options, input, encoding: "utf8", stdio: "pipe" });
  expect(pasteCommand(verify!)).toContain("is valid");
  // The shell command downloads the libraries, and this test has no network.
  expect(shell).toContain("--with polars --with deltalake python");
  expect(pasteCommand(installTableReaders(), python)).toContain("shape: (5, 5)");

  // The open page follows the next version.
  await project.expectExit(0, "run", "config.yaml", "--set", "run.num_samples=5");
  await page.locator("#sample-list", { hasText: /Rows\s*200,000/ }).waitFor({ timeout: 300_000 });
  expect(await page.locator("#versions").innerText()).toMatch(
    /2 shards reused .*\s1\s.* UTC\s+3\s+2\s+1\s+0\s.* UTC\s+2\s+0\s+2/s,
  );
});
