// Tests `rootlast ui` in Chromium, with deployed and local runs. Writes screenshots to .tools/.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { chromium as playwright, type Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { installChromium } from "../../scripts/tools/chromium.ts";
import { REPOSITORY, TOOLS } from "../../scripts/tools/install.ts";
import { updateRun } from "../../shared/store/runs.ts";
import { listIndices } from "../../shared/util/collections.ts";
import { buildConfig, getConfigUri, createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";
import { createUiFixtures } from "./ui-fixtures.ts";

const ROOTLAST = join(REPOSITORY, "bin/rootlast.js");
const MARKUP = `<img src=x onerror=alert(1)>"'&`;

const execFileAsync = promisify(execFile);
const stack = await startStack();
afterAll(stack.close);
const { getRun, uploadConfig } = createRunHelpers(stack);
const { waitForBatch, waitForEnd, ...fixtures } = createUiFixtures(stack);
const spawnOptions = { cwd: stack.directory, env: { ...process.env, ROOTLAST_HOME: "home" } };

const browser = await playwright.launch({ executablePath: installChromium() });
afterAll(() => browser.close());

let url: string;
let page: Page;
let pageErrors: string[];

async function startUi(...args: string[]) {
  const child = spawn(process.execPath, [ROOTLAST, "ui", ...args], spawnOptions);
  const [address] = await once(createInterface(child.stdout), "line");
  return { address: String(address), stop: () => child.kill("SIGINT") };
}

beforeAll(async () => {
  await uploadConfig("baseline-v2");
  await waitForBatch("baseline-v2");
  stack.dataproc.runSpark = false;

  const localConfig = {
    executor: { name: "local" },
    storage: { path: "./local-run" },
    run: { run_id: "local-run", num_samples: 8, shard_size: 4 },
    annotation: { name: "captions", template: "caption.declared.v1" },
  };
  await writeFile(join(stack.directory, "config.yaml"), stringify(localConfig));
  await execFileAsync(process.execPath, [ROOTLAST, "run", "config.yaml"], spawnOptions);
  await waitForEnd("baseline-v2");
  expect(getRun("baseline-v2")).toMatchObject({ state: "published", reason: null });

  await fixtures.createFailedRun("radar-pulses");
  await fixtures.createLargeRun("training-set-v3");
  await fixtures.startRun("fading-sweep", 100, { team: "radio" });
  await fixtures.finishShards("fading-sweep", listIndices(58));
  await fixtures.backdateRun("fading-sweep", 21);
  await stack.runSweep();
  await fixtures.createWaitingRun("wideband-eval");
  await fixtures.createRejection("holdout", "shard_sise");

  const ui = await startUi();
  url = ui.address;
  return ui.stop;
});

beforeEach(async () => {
  page = await browser.newPage({
    viewport: { width: 1240, height: 900 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error.message));
  page.on("dialog", (dialog) => pageErrors.push(dialog.message()));
  page.on(
    "console",
    (line) => line.text().includes("Security Policy") && pageErrors.push(line.text()),
  );
  page.on("request", (outgoing) => {
    if (!/^(data:|http:\/\/127\.0\.0\.1:)/.test(outgoing.url())) pageErrors.push(outgoing.url());
  });
});

afterEach(async () => {
  await page.close();
  expect(pageErrors).toEqual([]);
});

const openPage = (path = "") => page.goto(url + path);
const getText = (selector: string) => page.locator(selector).innerText();
const countElements = (selector: string) => page.locator(selector).count();
const listRunIds = async () => (await page.locator("a.name").allInnerTexts()).toSorted();
const getRowText = (runId: string) => page.locator("tr", { hasText: runId }).innerText();

async function takeScreenshot(name: string) {
  const directory = join(TOOLS, "screenshots");
  await mkdir(directory, { recursive: true });
  const backgrounds = new Set();
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(directory, `${name}-${colorScheme}.png`), fullPage: true });
    backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
  }
  expect(backgrounds.size).toBe(2);
  expect(await page.evaluate("document.documentElement.scrollWidth <= innerWidth")).toBe(true);
}

async function focusWithTab(name: string) {
  const focused = "document.activeElement.ariaLabel ?? document.activeElement.textContent";
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if (String(await page.evaluate(focused)).startsWith(name)) return;
  }
  throw new Error(`The Tab key does not reach ${name}`);
}

describe("the list", () => {
  it("shows which runs need attention, why, and what they cost", async () => {
    await openPage();
    expect(await getText("#totals")).toMatch(/Need attention\s+3\s+In progress\s+3\s+Finished\s+3/);
    expect(await getRowText("radar-pulses")).toMatch(/ZeroDivisionError[^]*failed\s+99 of 100/);
    expect(await getRowText("wideband-eval")).toContain("Insufficient 'CPUS' quota");
    expect(await getRowText("fading-sweep")).toMatch(
      /58%\s+[\d.]+ samples\/s\s+\d+m \d+s\s+\$0\.\d\d/,
    );
    expect(await getText("#rejections")).toContain("shard_sise");
    await takeScreenshot("list");
  });

  it("filters by state and by label, by keyboard", async () => {
    await openPage();
    await focusWithTab("running");
    await page.keyboard.press("Enter");
    await page.waitForURL(/state=running/);
    await focusWithTab("Filter by label");
    await page.keyboard.type("team=radio\n");
    await page.waitForURL(/label=/);
    expect(await listRunIds()).toEqual(["fading-sweep", "training-set-v3"]);

    await openPage("?state=failed&label=team%3Dradio");
    expect(await getText(".empty")).toBe("No runs match the filters.");
    await openPage("?state=rejected");
    expect([await listRunIds(), await countElements("#rejections li")]).toEqual([[], 1]);
  });
});

describe("a run's page", () => {
  it("numbers each of 100 shards, and gives the traceback and a command to copy", async () => {
    await openPage("run?id=radar-pulses");
    expect([await countElements(".map .done"), await getText(".map .failed")]).toEqual([99, "37"]);
    expect(await getText("#failures")).toContain('File "radar.py", line 21');
    expect(await getText("#config pre")).toContain("run_id: radar-pulses");
    expect(await page.getByRole("link", { name: "Console" }).getAttribute("href")).toBe(
      getRun("radar-pulses")?.batches[0]?.console_url,
    );
    await takeScreenshot("failed");

    await focusWithTab("Copy rootlast replay");
    await page.keyboard.press("Enter");
    await expect
      .poll(() => page.evaluate("navigator.clipboard.readText()"))
      .toBe("rootlast replay radar-pulses 00000037");
  });

  it("shows one failed shard among 100,000, and zooms into its cell", async () => {
    await openPage("run?id=training-set-v3");
    expect(await countElements(".map .cell")).toBe(1000);
    expect([await countElements(".map .failed"), await countElements(".map .failing")]).toEqual([
      1, 1,
    ]);
    expect(await getText(".legend")).toMatch(/^69,0\d\d done/);
    expect(await countElements("#batches li")).toBe(2);
    await takeScreenshot("large");
    await page.setViewportSize({ width: 400, height: 800 });
    await takeScreenshot("narrow");

    await page.locator(".map .failed").click();
    await page.waitForURL(/from=48200&to=48299/);
    expect([await countElements(".map .cell"), await getText(".map .failed")]).toEqual([
      100,
      "48211",
    ]);
  });

  it("refreshes the page, preserving focus and collapsed tracebacks", async () => {
    await fixtures.failShard("fading-sweep", 60, 1);
    await openPage("run?id=fading-sweep");
    await focusWithTab("Shard 60");
    await page.keyboard.press("Enter");
    await fixtures.finishShards("fading-sweep", [58, 59]);
    await expect.poll(() => countElements(".map .done")).toBe(60);
    expect(await countElements("details[open]")).toBe(0);
    expect(await page.evaluate("document.activeElement.tagName")).toBe("SUMMARY");
  });

  it.each([
    ["baseline-v2", "run?id=baseline-v2", /snr_db/],
    ["local-run", "run?id=local-run&local=1", /captions: \w+[^]*snr_db/],
  ])("renders the first records of %s", async (name, path, expectedText) => {
    await openPage(path);
    await expect.poll(() => getText("#samples")).toMatch(expectedText);
    const imagesLoaded =
      "[...document.querySelectorAll('figure img')].map((i) => i.naturalWidth > 0)";
    await expect.poll(() => page.evaluate(imagesLoaded)).toEqual([true, true, true, true]);
    await takeScreenshot(name);
  });
});

it("escapes markup in run data", async () => {
  const runId = `${MARKUP}?#..`;
  const dataproc = { labels: { [MARKUP.replaceAll("=", "")]: MARKUP } };
  const config = buildConfig("markup", { executor: { dataproc }, run: { run_id: runId } });
  await stack.putObject(getConfigUri("markup.yaml"), stringify(config));
  await waitForBatch(runId);
  await fixtures.failShard(runId, 0, 1, `</pre></script>${MARKUP}`);
  await fixtures.createRejection("rejected", MARKUP);
  const console_url = "javascript:alert(1)";
  await updateRun(
    getRun(runId)!,
    (stored) => ({
      ...stored,
      batches: stored.batches.map((batch) => ({ ...batch, console_url })),
    }),
    stack.context,
  );

  await openPage();
  expect(await getText("#rejections")).toContain("onerror=alert(1)>");
  expect(await countElements("main img")).toBe(0);
  await page.getByRole("link", { name: runId, exact: true }).click();
  await page.waitForURL(/\/run\?/);
  expect(await getText("h1")).toBe(runId);
  expect(await getText("#failures pre")).toBe(`</pre></script>${MARKUP}`);
  expect(await countElements("main img, a[href^=javascript]")).toBe(0);
});

describe("the server", () => {
  async function getStatusCode(path: string, options: { method?: string; headers?: object } = {}) {
    const outgoing = request(url + path, { ...options, headers: { ...options.headers } }).end();
    const [response] = await once(outgoing, "response");
    return response.resume().statusCode;
  }

  it("accepts only same-origin reads with a loopback Host header", async () => {
    expect(await getStatusCode("", { headers: { host: `localhost:${new URL(url).port}` } })).toBe(
      200,
    );
    expect(await getStatusCode("", { headers: { host: "localhost.example.com" } })).toBe(421);
    expect(await getStatusCode("", { method: "POST" })).toBe(405);
    expect(await getStatusCode("", { headers: { "sec-fetch-site": "cross-site" } })).toBe(403);
  });

  it("reports an invalid query and an unknown run", async () => {
    expect(await getStatusCode("?state=nonsense")).toBe(400);
    expect((await openPage("run?id=absent"))?.status()).toBe(404);
    expect(await getText("#error-message")).toContain('There is no run "absent"');
  });

  it("rejects a port that is in use", async () => {
    const second = execFileAsync(
      process.execPath,
      [ROOTLAST, "ui", "--port", new URL(url).port],
      spawnOptions,
    );
    await expect(second).rejects.toMatchObject({
      code: 2,
      stderr: expect.stringContaining("already in use"),
    });
  });

  it("prints exactly one JSON document when interrupted", async () => {
    const running = execFileAsync(process.execPath, [ROOTLAST, "ui", "--json"], spawnOptions);
    await once(running.child.stdout!, "data");
    running.child.kill("SIGINT");
    const { code, stdout } = await running.catch((error) => error);
    expect(code).toBe(130);
    expect(JSON.parse(stdout)).toEqual({ url: expect.stringContaining("http://127.0.0.1:") });
  });

  it("causes an out-of-date notice in the page when it stops", async () => {
    const ui = await startUi();
    await page.goto(`${ui.address}run?id=fading-sweep`);
    ui.stop();
    await expect.poll(() => getText("#notice")).toContain("out of date");
  });
});
