// Runs the snippets of docs/integrating.md, unchanged except for the bucket name.
import { execFile, spawn } from "node:child_process";
import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, it } from "vitest";
import { REPOSITORY } from "../../scripts/tools/install.ts";
import { BUCKETS } from "./deployment.ts";
import { getDatasetUri, createRunHelpers } from "./runs.ts";
import { startStack } from "./stack.ts";

const stack = await startStack();
const { uploadConfig, waitForTerminalState, printLogsOnFailure } = createRunHelpers(stack);
afterAll(stack.close);
beforeEach(printLogsOnFailure);

const SNIPPET_FILES = [
  "config.yaml",
  "client.mts",
  "request.mts",
  "events.mts",
  "queries.mts",
  "train.py",
];
const page = await readFile(join(REPOSITORY, "docs/integrating.md"), "utf8");
const snippets = [...page.matchAll(/^```\w+\n(.*?)^```/gms)].map(([, code]) => code!);

const cwd = join(stack.directory, "project");
await mkdir(join(cwd, "node_modules"), { recursive: true });
await symlink(REPOSITORY, join(cwd, "node_modules/rootlast"));
for (const scope of ["@google-cloud", "@types"]) {
  await symlink(join(REPOSITORY, "node_modules", scope), join(cwd, "node_modules", scope));
}
for (const [index, name] of SNIPPET_FILES.entries()) {
  await writeFile(join(cwd, name), snippets[index]!.replaceAll("my-datasets", BUCKETS.datasets));
}

async function runAndReadLines(program: string, ...args: string[]): Promise<string[]> {
  const { stdout } = await promisify(execFile)(program, args, { cwd });
  return stdout.trimEnd().split("\n");
}

let listenerOutput = "";
const listener = spawn(process.execPath, ["events.mts"], {
  cwd,
  stdio: ["ignore", "pipe", "inherit"],
});
listener.stdout.on("data", (data) => (listenerOutput += data));
afterAll(() => void listener.kill());

let dailyRunId: string;

it("covers every snippet, and type-checks the TypeScript ones", async () => {
  expect(snippets).toHaveLength(SNIPPET_FILES.length);
  const flags = [
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--types",
    "node",
  ];
  const typescriptFiles = SNIPPET_FILES.filter((name) => name.endsWith(".mts"));
  await runAndReadLines(join(REPOSITORY, "node_modules/.bin/tsc"), ...flags, ...typescriptFiles);
});

it("runs a config with the client, and prints a rejection's problems", async () => {
  await expect.poll(() => listenerOutput).toContain("Listening");
  expect(await runAndReadLines(process.execPath, "client.mts")).toEqual([
    `${getDatasetUri("training-set")}/root.json`,
  ]);
  await writeFile(join(cwd, "config.yaml"), snippets[0]!);
  expect((await runAndReadLines(process.execPath, "client.mts")).join()).toContain(
    "storage.path: ",
  );
});

it("starts the daily run once when its request is sent twice", async () => {
  await Promise.all([
    runAndReadLines(process.execPath, "request.mts"),
    runAndReadLines(process.execPath, "request.mts"),
  ]);
  const getResponse = () => stack.firestore.store.get("answers/first-daily")?.fields;
  await expect.poll(getResponse).toBeDefined();
  expect(getResponse()).toMatchObject({
    run_id: expect.stringMatching(/^daily-\d{8}$/),
    problems: [],
  });
  dailyRunId = String(getResponse()!.run_id);
  expect(await waitForTerminalState(dailyRunId)).toMatchObject({
    state: "published",
    batches: [{ number: 1 }],
  });
});

it("receives an event for each published run, and no others", async () => {
  await uploadConfig("misspelled", { run: { shard_sise: 1 } });
  await expect
    .poll(() => stack.runEvents.map(({ message }) => message.attributes?.state))
    .toContain("rejected");
  await waitForTerminalState("training-set-captions");
  const listRunIds = () => new Set(listenerOutput.match(/^\S+(?= is ready at )/gm));
  await expect
    .poll(listRunIds)
    .toEqual(new Set(["training-set", "training-set-captions", dailyRunId]));
});

it("finds the runs, the response and the rejection in Firestore", async () => {
  const [statusLine, publishedLine, ...otherLines] = await runAndReadLines(
    process.execPath,
    "queries.mts",
  );
  expect(statusLine).toBe("published: 4 of 4 shards");
  expect(publishedLine!.split(" ").slice(1, -1).toSorted()).toEqual([
    dailyRunId,
    "training-set-captions",
  ]);
  expect(publishedLine).toMatch(/ training-set$/);
  expect(otherLines).toEqual(
    expect.arrayContaining([
      `team runs: ${getDatasetUri(dailyRunId.replace("-", "/"))}/root.json`,
      `first-daily started ${dailyRunId}`,
      expect.stringMatching(/^refused: \S/),
    ]),
  );
});

it("reads shuffled batches whose captions match their labels", async () => {
  const lines = await runAndReadLines(stack.python, "train.py");
  const batches = lines.map((line) =>
    /^\((\d+), 4096\) \w+ (\S+) A signal .* SNR of (\S+) dB/.exec(line),
  );
  expect(batches.map((match) => match?.[1])).toEqual(["32", "32", "32", "4"]);
  for (const match of batches)
    expect(Math.abs(Number(match![2]) - Number(match![3]))).toBeLessThan(0.051);
});
