// Cases outside the contract suites: concurrent processes, crashes and file system errors.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32c } from "node:zlib";
import { expect, it, onTestFinished } from "vitest";
import type { InboundEvent } from "../../shared/schema/messages.ts";
import { createProcessBatchClient } from "../../shared/executors/process-pool/batch-client.ts";
import { createSqliteStore } from "../../shared/adapters/local/sqlite-store.ts";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import { createLocalQueue } from "../../shared/adapters/local/queue.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";
import { getScriptProgram, createScriptSpec } from "./script-batches.ts";

const objects = createFileStore();
const NO_DEADLINE = Number.MAX_SAFE_INTEGER;

function startProcess(command: string, ...args: string[]) {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, exit: once(child, "exit"), output: once(createInterface(child.stdout), "line") };
}

const startOtherCommand = (...args: string[]) =>
  startProcess(process.execPath, "test/adapters/other-command.ts", ...args);

it("loses no update when processes race on one object and one document", async () => {
  const directory = createTemporaryDirectory();
  const writers = [1, 2, 3].map(() => startOtherCommand("count", directory));
  await Promise.all(writers.map(({ output }) => output));
  for (const { child } of writers) child.stdin.end();
  expect(await Promise.all(writers.map(({ exit }) => exit))).toEqual(writers.map(() => [0, null]));
  expect(readFileSync(join(directory, "count"), "utf8")).toBe("90");
  const [document] = await createSqliteStore(join(directory, "state.sqlite")).get(["counts/one"]);
  expect(document?.fields).toEqual({ count: 90 });
});

it("waits for the lock under which Signal Dataset swaps its catalog", async () => {
  const directory = createTemporaryDirectory();
  const catalog = join(directory, "catalog.json");
  const generation = await objects.write(catalog, Buffer.from("first"), null);
  const library = startProcess(
    "python3",
    "-c",
    `import fcntl, os, sys
os.chdir(sys.argv[1])
lock = open(".catalog.json.lock", "a"); fcntl.flock(lock, fcntl.LOCK_EX); print(flush=True)
sys.stdin.read(); open("new", "w").write("library"); os.replace("new", "catalog.json")`,
    directory,
  );
  await library.output;
  const pendingWrite = objects.write(catalog, Buffer.from("rootlast"), generation!);
  await sleep(200);
  library.child.stdin.end();
  expect(await pendingWrite).toBeUndefined();
  expect(readFileSync(catalog, "utf8")).toBe("library");
});

it("lists neither a lock nor a killed writer's temporary file, over several pages", async () => {
  const directory = createTemporaryDirectory();
  const names = Array.from({ length: 2001 }, (_, index) => `${index}.json`);
  for (const name of [...names, ".a.json.lock", `.a.json.${"0f".repeat(16)}`]) {
    writeFileSync(join(directory, name), "");
  }
  const listed = [];
  for await (const page of objects.list(`${directory}/`))
    listed.push(...page.map(({ uri }) => uri));
  expect(listed.sort()).toEqual(names.map((name) => join(directory, name)).sort());
});

it("checksums a file of several chunks", async () => {
  const file = join(createTemporaryDirectory(), "large");
  const bytes = Buffer.alloc(2_500_001, "not a power of two");
  writeFileSync(file, bytes);
  expect(await (await objects.stat(file))!.crc32c()).toBe(crc32c(bytes));
});

it("names a path that cannot be written", async () => {
  const file = join(createTemporaryDirectory(), "file");
  writeFileSync(file, "");
  for (const attempt of [
    () => objects.write(join(file, "below"), Buffer.from(""), null),
    () => createSqliteStore(join(file, "below")).commit([{ path: "a/b", set: {} }]),
  ]) {
    await expect(attempt()).rejects.toBeInstanceOf(PermanentError);
    await expect(attempt()).rejects.toThrow(`${file}/below: a part of the path is a file`);
  }
});

it("creates no file when reading documents", async () => {
  const directory = createTemporaryDirectory();
  const documents = createSqliteStore(join(directory, "home/state.sqlite"));
  expect(await documents.get(["runs/a"])).toEqual([undefined]);
  expect(await documents.query({ collection: "runs" })).toEqual([]);
  expect(readdirSync(directory)).toEqual([]);
});

it.each([
  ["is killed", { state: "failed", failure: { kind: "interrupted" } }],
  ["receives a cancellation", { state: "cancelled", failure: null }],
])("sees another command's batch end when that command %s", async (scenario, end) => {
  const directory = createTemporaryDirectory();
  const owner = startOtherCommand("own", directory);
  await owner.output;
  const batches = createProcessBatchClient(directory, () => {});
  const { ref } = createScriptSpec("other", "");
  expect((await batches.get(ref))?.state).toBe("running");
  if (scenario === "is killed") owner.child.kill("SIGKILL");
  else await batches.cancel(ref);
  await expect.poll(() => batches.get(ref)).toMatchObject(end);
  await expect.poll(() => existsSync(join(directory, "stopped"))).toBe(true);
});

it("converts a batch's stdout lines to events, and stores its stderr and its last error", async () => {
  const events: InboundEvent[] = [];
  const batches = createProcessBatchClient(
    createTemporaryDirectory(),
    (event) => events.push(event),
    getScriptProgram,
  );
  const spec = createScriptSpec(
    "full",
    "echo /r/1.json; echo first >&2; echo no space >&2; exit 78",
  );
  await batches.create(spec, NO_DEADLINE);
  await expect.poll(() => events).toMatchObject([{ uri: "/r/1.json" }, { batchId: "full" }]);
  const status = await batches.get(spec.ref);
  expect(status?.failure).toMatchObject({ kind: "permanent", message: "no space" });
  expect(readFileSync(`${status?.outputUri}.log`, "utf8")).toBe("first\nno space\n");
});

it("delivers an event again until it is acknowledged, without blocking others", async () => {
  const seen: string[] = [];
  const queue = createLocalQueue(async ({ id }) =>
    seen.push(id) < 3 && id === "a" ? "retry" : "ack",
  );
  for (const id of ["a", "b"]) queue.push({ id, type: "sweep" });
  await expect.poll(() => seen).toEqual(["a", "b", "a"]);
  await queue.close();
});
