// Each batch is a directory, so that any command can read or cancel it:
//   owner       locked by the process that runs the batch, before the directory is renamed into place
//   cancel      exists once cancellation has been requested
//   end.json    the terminal state, written before the lock is released
//   output.log  the end of the program's output
// If the lock is free and end.json is absent, the owner process has died.
import { randomUUID } from "node:crypto";
import { closeSync, existsSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { createFile } from "./atomic-writes.ts";
import { getErrorCode, readIfExists, toFileError } from "./file-errors.ts";
import { tryLock } from "./file-lock.ts";
import type { BatchClient } from "../../ports/batch-client.ts";
import {
  BatchFailure,
  type BatchRef,
  type BatchSpec,
  BatchState,
  type BatchStatus,
} from "../../schema/batch.ts";
import type { InboundEvent } from "../../schema/messages.ts";
import { PermanentError } from "../../util/errors.ts";
import { type BatchProgram, INTERRUPTED, runBatchProgram } from "./batch-process.ts";
import { createChecksumPrefetcher } from "./checksum-prefetch.ts";
import { createThrottle } from "./throttle.ts";

const TerminalStateFile = z.object({
  version: z.literal(1),
  state: BatchState,
  failure: BatchFailure.nullable(),
});
type LocalBatchState = Pick<BatchStatus, "state" | "failure">;

function resolveTerminalState(failure: BatchFailure | null, directory: string): LocalBatchState {
  if (!failure) return { state: "succeeded", failure };
  const isCancelRequested = existsSync(join(directory, "cancel"));
  return isCancelRequested ? { state: "cancelled", failure: null } : { state: "failed", failure };
}

function readTerminalState(directory: string): LocalBatchState | undefined {
  const file = join(directory, "end.json");
  return readIfExists(file, () => TerminalStateFile.parse(JSON.parse(readFileSync(file, "utf8"))));
}

function readBatchState(directory: string): LocalBatchState | undefined {
  return (
    readTerminalState(directory) ??
    readIfExists(directory, () => {
      const lock = tryLock(join(directory, "owner"), "r", "shared");
      if (lock === undefined) {
        const state = existsSync(join(directory, "cancel")) ? "cancelling" : "running";
        return { state, failure: null };
      }
      closeSync(lock);
      // The owner may have written end.json since the first read.
      return readTerminalState(directory) ?? resolveTerminalState(INTERRUPTED, directory);
    })
  );
}

/** Creates the batch directory and returns its lock, or undefined if it already exists. */
async function createBatchDirectory(
  batchesDirectory: string,
  directory: string,
): Promise<number | undefined> {
  await mkdir(batchesDirectory, { recursive: true });
  const temporaryDirectory = await mkdtemp(join(batchesDirectory, ".new-"));
  const lock = tryLock(join(temporaryDirectory, "owner"), "a", "exclusive");
  try {
    await rename(temporaryDirectory, directory);
    return lock;
  } catch (error) {
    if (lock !== undefined) closeSync(lock);
    await rm(temporaryDirectory, { recursive: true });
    if (["ENOTEMPTY", "EEXIST"].includes(getErrorCode(error))) return undefined;
    throw error;
  }
}

function convertToFailure(error: unknown): BatchFailure {
  const message = error instanceof Error ? error.message : String(error);
  return error instanceof PermanentError
    ? { kind: "permanent", message, remedy: error.remedy }
    : { kind: "startup", message, remedy: null };
}

/** Batches as child processes, which run only while this process lives and has not closed them. */
export function createLocalBatchClient(
  batchesDirectory: string,
  push: (event: InboundEvent) => void,
  buildProgram: (spec: BatchSpec, batchDirectory: string) => Promise<BatchProgram>,
): BatchClient & { close(): Promise<void> } {
  const closing = new AbortController();
  const running = new Set<Promise<unknown>>();
  /** Terminal states that could not be written, as on a full disk. This process still reports them. */
  const unwrittenStates = new Map<string, LocalBatchState>();
  const getBatchDirectory = ({ id }: BatchRef) => join(batchesDirectory, id);

  async function runBatch(spec: BatchSpec, program: BatchProgram | BatchFailure, lock: number) {
    const directory = getBatchDirectory(spec.ref);
    const prefetchChecksums = createChecksumPrefetcher(spec);
    const receipts = createThrottle((uri: string) => {
      prefetchChecksums(uri);
      push({ id: randomUUID(), type: "receipt", uri });
    });
    const failure =
      "kind" in program
        ? program
        : await runBatchProgram(program, {
            outputFile: join(directory, "output.log"),
            cancelFile: join(directory, "cancel"),
            closing: closing.signal,
            onLine: receipts.add,
          }).catch((error: unknown) =>
            convertToFailure(toFileError(error, "run a batch in", directory)),
          );
    receipts.flush();
    const terminalState = resolveTerminalState(failure, directory);
    await createFile(
      join(directory, "end.json"),
      JSON.stringify({ version: 1, ...terminalState }),
    ).catch(() => unwrittenStates.set(directory, terminalState));
    closeSync(lock);
    push({ id: randomUUID(), type: "batch", batchId: spec.ref.id });
  }

  return {
    async create(spec, deadline) {
      const directory = getBatchDirectory(spec.ref);
      if (existsSync(directory)) return undefined;
      if (Date.now() > deadline || closing.signal.aborted) return INTERRUPTED;
      const lock = await createBatchDirectory(batchesDirectory, directory).catch(
        (error: unknown) => {
          throw toFileError(error, "write", directory);
        },
      );
      if (lock === undefined) return undefined;
      // `close` does not wait for an environment to be built: nothing runs in it yet.
      void buildProgram(spec, directory)
        .catch(convertToFailure)
        .then((program) => {
          const completion = runBatch(spec, program, lock).finally(() =>
            running.delete(completion),
          );
          running.add(completion);
        });
      return undefined;
    },

    async get(ref) {
      const directory = getBatchDirectory(ref);
      const batchState = unwrittenStates.get(directory) ?? readBatchState(directory);
      if (!batchState) return undefined;
      const zeroUsage = { dcu_seconds: 0, shuffle_gb_seconds: 0 };
      const { state, failure } = batchState;
      const outputUri = join(directory, "output");
      return {
        state,
        failure,
        usage: zeroUsage,
        usagePerSecond: zeroUsage,
        consoleUrl: null,
        outputUri,
      };
    },

    async cancel(ref) {
      const directory = getBatchDirectory(ref);
      if (readBatchState(directory)?.state === "running")
        await writeFile(join(directory, "cancel"), "");
    },

    async delete(ref) {
      unwrittenStates.delete(getBatchDirectory(ref));
      await rm(getBatchDirectory(ref), { recursive: true, force: true });
    },

    async close() {
      closing.abort();
      await Promise.all(running);
    },
  };
}
