import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFailed } from "vitest";
import { stringify } from "yaml";
import { Run } from "../../shared/schema/run.ts";
import { isTerminal } from "../../shared/domain/run/states.ts";
import { parseBatchRunKey } from "../../shared/domain/run/identity.ts";
import type { ModelBatch } from "../servers/batch-model.ts";
import { parsePushData } from "../servers/pubsub.ts";
import { BUCKETS } from "./deployment.ts";
import type { Stack } from "./stack.ts";

export const getDatasetUri = (runId: string) => `gs://${BUCKETS.datasets}/${runId}`;
export const getConfigUri = (name: string) => `gs://${BUCKETS.configs}/${name}`;

/** Defaults to three shards of two samples; `run` overrides keys of the `run` section. */
export function buildConfig(
  runId: string,
  { run, ...sections }: { run?: object; [section: string]: unknown } = {},
) {
  return {
    executor: { name: "dataproc_serverless" },
    storage: { path: getDatasetUri(runId) },
    run: { run_id: runId, num_samples: 6, shard_size: 2, ...run },
    ...sections,
  };
}

export interface DatasetContents {
  /** A hash of each record's encoding. */
  records: string[];
  ids: string[];
  annotations: Record<
    string,
    { source_record_id: string; status: string; values: Record<string, unknown> }[]
  >;
}

/** Reads the dataset at `uri` with the signal-dataset library. */
export async function readDatasetContents(python: string, uri: string): Promise<DatasetContents> {
  const { stdout } = await promisify(execFile)(python, [
    join(import.meta.dirname, "contents.py"),
    uri,
  ]);
  return JSON.parse(stdout);
}

/** Helpers that submit runs to `stack` and inspect its servers' state. */
export function createRunHelpers(stack: Stack) {
  function getRun(runId: string): Run | undefined {
    const document = stack.firestore.store.get(`runs/${runId}`);
    return document && Run.parse(document.fields);
  }

  function listBatches(runId: string): ModelBatch[] {
    const runKey = getRun(runId)?.run_key;
    return stack.dataproc.model.batches.filter(
      ({ id }) => runKey && parseBatchRunKey(id) === runKey,
    );
  }

  return {
    getRun,
    listBatches,

    /** Uploads a config to the config bucket as `<runId>.yaml`, and returns its generation. */
    uploadConfig: (...args: Parameters<typeof buildConfig>) =>
      stack.putObject(getConfigUri(`${args[0]}.yaml`), stringify(buildConfig(...args))),

    /** Waits until Dataproc has the run's batch `batchNumber`, which counts from 1. */
    waitForBatch: async (runId: string, batchNumber = 1): Promise<ModelBatch> => {
      await expect.poll(() => listBatches(runId).length).toBeGreaterThanOrEqual(batchNumber);
      return listBatches(runId)[batchNumber - 1]!;
    },

    waitForTerminalState: async (runId: string): Promise<Run> => {
      await expect.poll(() => isTerminal(getRun(runId)?.state ?? "queued")).toBe(true);
      return getRun(runId)!;
    },

    listRunEvents: (runId: string) =>
      stack.runEvents
        .filter(({ message }) => message.attributes?.run_id === runId)
        .map(parsePushData),

    listObjectUris: async (prefix: string): Promise<string[]> => {
      const uris = [];
      for await (const page of stack.context.objects.list(prefix))
        uris.push(...page.map(({ uri }) => uri));
      return uris.toSorted();
    },

    /** For `beforeEach`: if the test fails, prints its function logs and the last batches' states. */
    printLogsOnFailure: (): void => {
      const firstLogIndex = stack.logs.length;
      onTestFailed(() => {
        const histories = stack.dataproc.model.batches
          .slice(-3)
          .map(({ id, history }) => JSON.stringify({ id, history }));
        console.error([...stack.logs.slice(firstLogIndex), ...histories].join("\n"));
      });
    },
  };
}
