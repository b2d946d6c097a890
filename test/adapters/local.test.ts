import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { RunEvent, InboundEvent } from "../../shared/schema/messages.ts";
import { createProcessBatchClient } from "../../shared/executors/process-pool/batch-client.ts";
import { createSqliteStore } from "../../shared/adapters/local/sqlite-store.ts";
import { createFileStore } from "../../shared/adapters/local/file-store.ts";
import { createLocalBus, createLocalQueue } from "../../shared/adapters/local/queue.ts";
import { createTemporaryDirectory } from "../cli/temporary-directory.ts";
import { testBatchesContract } from "../ports/batches.ts";
import { testBusContract } from "../ports/bus.ts";
import { testDocumentsContract } from "../ports/documents.ts";
import { testObjectsContract } from "../ports/objects.ts";
import { getScriptProgram, createScriptSpec } from "./script-batches.ts";

testObjectsContract("the file store", () => ({
  objects: createFileStore(),
  root: createTemporaryDirectory(),
}));

testDocumentsContract("SQLite", () =>
  createSqliteStore(join(createTemporaryDirectory(), "new/state.sqlite")),
);

const SCRIPTS = { succeeds: "true", fails: "echo broken >&2; exit 1", hangs: "cat" };

testBatchesContract("child processes", () => {
  const batches = createProcessBatchClient(createTemporaryDirectory(), () => {}, getScriptProgram);
  onTestFinished(() => batches.close());
  return { batches, createSpec: (behaviour) => createScriptSpec(randomUUID(), SCRIPTS[behaviour]) };
});

testBusContract("the local queue", () => {
  const events: InboundEvent[] = [];
  const runEvents: RunEvent[] = [];
  const queue = createLocalQueue(async (event) => (events.push(event), "ack"));
  const bus = createLocalBus(queue.push, (runEvent) => runEvents.push(runEvent));
  return { bus, events: () => events, runEvents: () => runEvents };
});
