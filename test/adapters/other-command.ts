// The second process of local-faults.test.ts. It prints a line when it is ready.
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { createProcessBatchClient } from "../../shared/executors/process-pool/batch-client.ts";
import { createSqliteStore } from "../../shared/adapters/local/sqlite-store.ts";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import { getScriptProgram, createScriptSpec } from "./script-batches.ts";

const [role, directory = ""] = process.argv.slice(2);

if (role === "own") {
  const spec = createScriptSpec("other", `echo started; cat; touch '${directory}/stopped'`);
  await createProcessBatchClient(directory, () => console.log(), getScriptProgram).create(
    spec,
    Infinity,
  );
} else {
  const objects = createFileStore();
  const documents = createSqliteStore(join(directory, "state.sqlite"));
  const [file, path] = [join(directory, "count"), "counts/one"];
  console.log();
  await text(process.stdin);
  for (let incrementCount = 0; incrementCount < 30;) {
    const [previous] = await documents.get([path]);
    const set = { count: Number(previous?.fields.count ?? 0) + 1 };
    if (await documents.commit([{ path, set, ifRevision: previous?.revision ?? null }]))
      incrementCount++;
  }
  for (let incrementCount = 0; incrementCount < 30;) {
    const previous = await objects.read(file);
    const next = Buffer.from(String(Number(new TextDecoder().decode(previous?.bytes)) + 1));
    if (await objects.write(file, next, previous?.generation ?? null)) incrementCount++;
  }
}
