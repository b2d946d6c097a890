import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import {
  createBlockedResponse,
  createErrorResponse,
  createTextResponse,
  startGemini,
} from "../servers/gemini.ts";
import { startSecretManager } from "../servers/secret-manager.ts";
import { runAnnotationScript, readAnnotationSets } from "./annotations.ts";
import { Project } from "./project.ts";

const API_KEY = "test-key-0123456789";
const SECRET = "projects/p/secrets/gemini/versions/1";
const RECORD_COUNT = 12;
const INDICES = Array.from({ length: RECORD_COUNT }, (_, index) => index);

/** Creates a dataset with the library rather than rootlast. Record n has an SNR of n dB. */
function createExternalDataset() {
  const project = new Project();
  runAnnotationScript(project, "publish_dataset", String(RECORD_COUNT));
  return project;
}

function writeAnnotationConfig(project: Project, name: string, annotation: object = {}) {
  const config = {
    executor: { name: "local", parallelism: 1 },
    retry: { shard_tries: 1 },
    run: { run_id: name, shard_size: 5 },
    annotation: { dataset: "./dataset", name, ...annotation },
  };
  project.write(`${name}.yaml`, stringify(config));
  return `${name}.yaml`;
}

const parseRecordIndex = (prompt: string) => Number(/SNR of (\d+)/.exec(prompt)![1]);

async function serveModel(project: Project, respond: Parameters<typeof startGemini>[0]) {
  const [gemini, secretManager] = await Promise.all([startGemini(respond), startSecretManager()]);
  onTestFinished(async () => void (await Promise.all([gemini.close(), secretManager.close()])));
  secretManager.secrets.set(SECRET, API_KEY);
  Object.assign(project.env, gemini.env, { SECRET_MANAGER_EMULATOR_HOST: secretManager.host });
  return secretManager.secrets;
}

it("generates, then annotates in a linked run, with the documents that the library writes", async () => {
  const project = new Project({ generator: "narrowband", annotation: { name: "captions" } });
  await project.expectExit(0, "run", "config.yaml");

  const rows = readAnnotationSets(project).captions!;
  expect(rows).toHaveLength(7);
  for (const { values, labels } of rows) {
    expect(Object.keys(values.evidence!)).toHaveLength(5);
    expect(labels).toMatchObject(values.evidence!);
    expect(values.caption).toMatch(/^A signal with its carrier .* dB\.$/);
  }
  expect(await project.getStatus("test")).toMatchObject({
    follow_ups: [{ run_id: "test-captions" }],
  });
  expect(await project.getStatus("test-captions")).toMatchObject({
    state: "published",
    parent_run_id: "test",
  });
  expect((await project.expectExit(0, "show", "dataset")).stdout).toContain(
    "A signal with its carrier",
  );
  expect(runAnnotationScript(project, "republish_annotations")).toEqual({
    compared: 3,
    different: [],
  });
});

it("keeps both of two concurrently published sets, and every file of the dataset", async () => {
  const project = createExternalDataset();
  const originals = project
    .listFiles("dataset")
    .map((path) => [path, readFileSync(path, "hex")] as const);
  const source = "def annotate(settings, record): return {'caption': record.id}";
  project.write("annotator.py", source);
  const configs = [
    writeAnnotationConfig(project, "a"),
    writeAnnotationConfig(project, "b", { template: "./annotator.py:annotate" }),
  ];
  await Promise.all(configs.map((config) => project.expectExit(0, "run", config)));

  const { a, b } = readAnnotationSets(project);
  expect(a!.map(({ values }) => values.evidence)).toEqual(INDICES.map((snr_db) => ({ snr_db })));
  expect(b!.map(({ values }) => values.caption)).toEqual(INDICES.map((index) => `r${index}`));
  for (const [path, bytes] of originals) expect(readFileSync(path, "hex") === bytes).toBe(true);
  await project.expectExit(0, "verify", "dataset");
  expect(runAnnotationScript(project, "republish_annotations")).toEqual({
    compared: 4,
    different: [],
  });
});

it("records in a set's root that its annotator is not repeatable", async () => {
  const project = createExternalDataset();
  project.write(
    "annotator.py",
    "import uuid\ndef annotate(settings, record): return {'caption': str(uuid.uuid4())}",
  );
  const config = writeAnnotationConfig(project, "a", { template: "./annotator.py:annotate" });
  const { root } = JSON.parse((await project.expectExit(0, "run", config, "--json")).stdout);
  expect(readFileSync(root, "utf8")).toContain('"repeatable":false');
});

it("replaces a set whose settings have changed only with --fresh, and no other set", async () => {
  const project = createExternalDataset();
  project.write(
    "annotator.py",
    "def annotate(settings, record): return {'caption': settings['word']}",
  );
  const writeCaptionConfig = (name: string, word: string) =>
    writeAnnotationConfig(project, name, {
      template: "./annotator.py:annotate",
      settings: { word },
    });
  await project.expectExit(0, "run", writeCaptionConfig("a", "old"));
  await project.expectExit(0, "run", writeCaptionConfig("b", "other"));

  const { stderr } = await project.expectExit(2, "run", writeCaptionConfig("a", "new"));
  expect(stderr).toMatch(/annotation\.name.*--fresh/);
  await project.expectExit(0, "run", "a.yaml", "--fresh");
  const { a, b } = readAnnotationSets(project);
  expect([a![0]!.values.caption, b![0]!.values.caption]).toEqual(["new", "other"]);
  await project.expectExit(0, "verify", "dataset");
});

it("recovers from throttling, a blocked prompt, kill -9 and a revoked key, and is billed once per record", async () => {
  const project = createExternalDataset();
  const newSecret = SECRET.replace(/1$/, "2");
  const faults = new Map([
    [0, [createErrorResponse(429), createErrorResponse(503)]],
    [2, [undefined]],
  ]);
  const billedPrompts: string[] = [];
  let phase = "hang";
  const secrets = await serveModel(project, (prompt, key) => {
    const recordIndex = parseRecordIndex(prompt);
    if (faults.get(recordIndex)?.length) return faults.get(recordIndex)!.pop();
    if (phase === "hang" && recordIndex >= 3) return new Promise(() => {});
    if (key === API_KEY && recordIndex >= 7)
      return createErrorResponse(400, `API key ${key} is not valid.`);
    billedPrompts.push(prompt);
    return recordIndex === 1
      ? createBlockedResponse()
      : createTextResponse(`Record ${recordIndex}.`);
  });
  secrets.set(newSecret, "another-key");
  const listCachedResponses = () =>
    project
      .listFiles("home/staging")
      .filter((path) => /\/answers\/.*\.json$/.test(path))
      .flatMap((path) => Object.keys(JSON.parse(readFileSync(path, "utf8")).answers));
  const writeInferenceConfig = (api_key_secret: string, concurrency: number) =>
    writeAnnotationConfig(project, "notes", {
      inference: { model: "m", api_key_secret, concurrency },
    });

  const first = project.start(["run", writeInferenceConfig(SECRET, 2)]);
  await expect.poll(() => listCachedResponses().length).toBe(3);
  process.kill(first.pid, "SIGKILL");
  await first.exited;

  phase = "respond";
  const second = await project.expectExit(1, "run", "notes.yaml");
  expect(second.output).toContain("API key [API key] is not valid");
  expect(readAnnotationSets(project)).toEqual({});

  await project.expectExit(0, "resume", "notes", writeInferenceConfig(newSecret, 4));
  const prompts = billedPrompts.toSorted((a, b) => parseRecordIndex(a) - parseRecordIndex(b));
  expect(prompts.map(parseRecordIndex)).toEqual(INDICES);
  expect(readAnnotationSets(project).notes).toMatchObject(
    prompts.map((prompt, recordIndex) => ({
      ...(recordIndex === 1
        ? { status: "failed", detail: "blocked: SAFETY" }
        : { status: "success", values: { caption: `Record ${recordIndex}.` } }),
      provenance: { model: "m", prompt_sha256: createHash("sha256").update(prompt).digest("hex") },
    })),
  );
  expect((await project.getStatus("notes")).counters).toEqual({
    failed_rows: 1,
    blocked_rows: 1,
    input_tokens: 10 * RECORD_COUNT,
    output_tokens: 3 * RECORD_COUNT,
  });
  expect(project.listFiles(".").filter((path) => readFileSync(path).includes(API_KEY))).toEqual([]);
});

it("previews without storing, and does not publish a set with too many failed rows", async () => {
  const project = createExternalDataset();
  let requestCount = 0;
  await serveModel(project, (prompt) => {
    requestCount += 1;
    return parseRecordIndex(prompt) % 2 === 1
      ? createBlockedResponse()
      : createTextResponse(`Record ${parseRecordIndex(prompt)}.`);
  });
  const inference = { model: "m", api_key_secret: SECRET };
  const before = project.hashDataset();
  const preview = await project.expectExit(
    0,
    "run",
    writeAnnotationConfig(project, "notes", { inference }),
    "--preview",
    "3",
  );
  expect(preview.stdout).toMatch(/Record 0\.[^]*blocked: SAFETY[^]*Record 2\./);
  expect([requestCount, project.hashDataset(), project.listFiles("home/staging")]).toEqual([
    3,
    before,
    [],
  ]);

  expect((await project.expectExit(1, "run", "notes.yaml")).output).toMatch(
    /(\d) of 12 rows failed.*\1 blocked, 0 cut off/,
  );
  expect(readAnnotationSets(project)).toEqual({});

  writeAnnotationConfig(project, "notes", { inference, max_failed_fraction: 0.5 });
  await project.expectExit(0, "resume", "notes", "notes.yaml");
  expect(
    readAnnotationSets(project).notes!.filter(({ status }) => status === "failed"),
  ).toHaveLength(6);
});

it("rejects an unknown quantity, and lists the valid ones", async () => {
  const project = createExternalDataset();
  const config = writeAnnotationConfig(project, "notes", {
    declared_evidence: { quantities: ["duty_cycle"] },
  });
  const { output } = await project.expectExit(2, "run", config);
  expect(output).toMatch(/annotation\.declared_evidence\.quantities[^]*sinr_db/);
  expect(project.exists("dataset/annotations")).toBe(false);
});

it("warns when every row is skipped, and omits the size of a dataset that it has not read", async () => {
  const project = createExternalDataset();
  const config = writeAnnotationConfig(project, "none", {
    declared_evidence: { quantities: ["sinr_db"] },
  });
  expect((await project.expectExit(0, "validate", config)).stdout).toContain("12 rows in 3 shards");
  const { stdout, stderr } = await project.expectExit(0, "run", config);
  expect(stdout).toContain("12 rows, 12 skipped");
  expect(stderr).toContain("every row of none was skipped");

  project.write(
    "remote.yaml",
    "executor: {name: dataproc_serverless}\nannotation: {dataset: gs://b-1/k, name: remote}",
  );
  expect((await project.expectExit(0, "validate", "remote.yaml")).stdout).not.toContain("shard");
});
