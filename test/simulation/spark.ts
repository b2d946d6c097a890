import { crc32c } from "node:zlib";
import type { Plan } from "../../shared/schema/plan.ts";
import type { Receipt, StoredObject } from "../../shared/schema/receipt.ts";
import { formatWorkId } from "../../shared/schema/values.ts";
import { sha256 } from "../../shared/util/hash.ts";
import { FAILURES, isLive, type ModelBatch, CREATE_ERRORS } from "../servers/batch-model.ts";
import type { SimulationState } from "./state.ts";

/** Generator sources that always raise: the first in work ID 0, the second in every work ID. */
export const FAILING_GENERATORS = ["raise first", "raise"];
const FAILING_GENERATOR_HASHES = FAILING_GENERATORS.map(sha256);

export function readPlan(batch: ModelBatch, { objects }: SimulationState): Plan | undefined {
  return objects.json(batch.properties["spark.rootlast.plan"] ?? "");
}

export function listWorkIndices({ work }: Plan): number[] {
  return work.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, offset) => first + offset),
  );
}

/** Implements the paths in docs/contract.md independently of `shared/formats`. */
function getObjectPaths({ output, task, run_key }: Plan, id: string, attempt: number): string[] {
  const hash = sha256(`${id}:${attempt}`);
  const fanout = hash.slice(0, 2);
  if (["files", "delta"].includes(output.format)) return [`data/${id}/${attempt}/part.parquet`];
  if (task.route === "annotate") {
    return [
      `annotations/sets/${task.name}/${run_key}/objects/${fanout}/${hash.slice(0, 32)}.arrayrecord`,
    ];
  }
  return ["data", "metadata"].map((kind) => `objects/${kind}/${fanout}/${hash}.arrayrecord`);
}

/** Where publication moves an attempt's file. Any other URI is returned unchanged. */
export function getPublishedUri(uri: string): string {
  return uri.replace(/_rootlast\/attempts\/data\/(\d+)\/(\d+)\//, "data/$1-$2-");
}

type SuccessReceipt = Extract<Receipt, { status: "success" }>;
export type FinishedAttempt = SuccessReceipt & { uris: string[] };

interface Task {
  batch: ModelBatch;
  steps: Generator<void, void>;
}

/** Simulates the Dataproc batch lifecycle and the worker tasks in each batch. */
export class SimulatedSpark {
  /** Every attempt that has written a valid success receipt. */
  readonly finishedAttempts: FinishedAttempt[] = [];
  readonly #state: SimulationState;
  #tasks: Task[] = [];

  constructor(state: SimulationState) {
    this.#state = state;
    state.batchListeners.push((batch) => {
      if (!isLive(batch))
        state.eventQueue.push({ type: "batch", id: state.nextEventId(), batchId: batch.id });
    });
  }

  get isBusy(): boolean {
    return this.#tasks.length > 0 || this.#state.model.listLiveBatches().length > 0;
  }

  /** Advances one random batch or task. */
  executeStep(): void {
    const { random, model } = this.#state;
    const liveBatches = model.listLiveBatches();
    if (liveBatches.length > 0 && (this.#tasks.length === 0 || random.nextBoolean(0.25))) {
      return this.#advanceBatch(random.pickItem(liveBatches));
    }
    const task = random.removeItem(this.#tasks);
    if (!task.steps.next().done) this.#tasks.push(task);
  }

  #advanceBatch(batch: ModelBatch): void {
    const { random, faultRates, model } = this.#state;
    if (batch.state === "CANCELLING") return this.#endBatch(batch);
    if (random.nextBoolean(faultRates.batchFailure / (batch.state === "PENDING" ? 1 : 3)))
      return this.#injectBatchFailure(batch);
    if (batch.state === "RUNNING") {
      if (!this.#tasks.some((task) => task.batch === batch)) this.#endBatch(batch);
      return;
    }
    model.start(batch);
    const plan = readPlan(batch, this.#state);
    for (const index of plan ? listWorkIndices(plan) : []) {
      do this.#tasks.push({ batch, steps: this.#runTask(plan!, index) });
      while (random.nextBoolean(faultRates.speculativeTask));
    }
  }

  #injectBatchFailure(batch: ModelBatch): void {
    const { random, model } = this.#state;
    if (random.nextBoolean(0.1)) return model.cancel(batch);
    if (random.nextBoolean(0.3))
      model.createErrors.push(random.pickItem(Object.values(CREATE_ERRORS)));
    const { quota, stockout, subnetNotReady, notAcquired, imagePull, noCause, memory } = FAILURES;
    const startupFailures = [quota, stockout, subnetNotReady, notAcquired, imagePull];
    // `undefined` ends the batch as SUCCEEDED even though it has unfinished tasks.
    const runtimeFailures = [noCause, memory, undefined];
    this.#endBatch(
      batch,
      random.pickItem(batch.state === "PENDING" ? startupFailures : runtimeFailures),
    );
  }

  #endBatch(batch: ModelBatch, failure?: string): void {
    const { random, faultRates, model, trace } = this.#state;
    model.end(batch, failure);
    trace?.(`batch ${batch.id} ${batch.state}`, failure);
    // Some tasks keep running after their batch has ended.
    this.#tasks = this.#tasks.filter(
      (task) => task.batch !== batch || random.nextBoolean(faultRates.speculativeTask),
    );
  }

  /** Yields after each write, so that the scheduler can interleave other actions. */
  *#runTask(plan: Plan, index: number): Generator<void, void> {
    const { random, objects } = this.#state;
    const { run_key, output, code } = plan;
    const work_id = formatWorkId(index);
    const maxAttempts = plan.tries_left[work_id] ?? plan.tries;
    for (let attemptCount = 0; attemptCount < maxAttempts; attemptCount++) {
      const attempt = plan.batch * 1e9 + random.nextInt(1e9);
      const commonFields = {
        version: plan.version,
        run_key,
        work_id,
        attempt,
        code: { hash: code.hash, image: code.image },
      } as const;
      const generatorFails = code.files.some((file) =>
        FAILING_GENERATOR_HASHES.includes(file.sha256, index === 0 ? 0 : 1),
      );
      if (generatorFails || random.nextBoolean(this.#state.faultRates.shardFailure)) {
        const error = {
          kind: "exception",
          message: "simulated failure",
          traceback: "",
          index: null,
          output: "",
        } as const;
        this.#writeReceipt(plan, { ...commonFields, status: "failure", error });
        yield;
        continue;
      }
      const table = plan.table && { schema_version: this.#registerSchema(plan), stats: {} };
      const storedObjects: StoredObject[] = [];
      for (const path of getObjectPaths(plan, work_id, attempt)) {
        const bytes = Buffer.from(`${run_key} ${work_id} ${attempt}`);
        objects.put(`${output.uri}/${path}`, bytes);
        storedObjects.push({ path, size: bytes.length, crc32c: crc32c(bytes) });
        yield;
      }
      const receipt: SuccessReceipt = {
        ...commonFields,
        status: "success",
        record_count: Math.min(output.shard_size, output.num_samples - index * output.shard_size),
        objects: storedObjects,
        table,
      };
      if (random.nextBoolean(this.#state.faultRates.invalidReceipt)) {
        return this.#writeInvalidReceipt(plan, receipt);
      }
      this.#writeReceipt(plan, receipt);
      const uris = storedObjects.map(({ path }) => `${output.uri}/${path}`);
      this.finishedAttempts.push({ ...receipt, uris });
      return;
    }
  }

  /** Returns the latest version in the run's schema log, which this attempt sometimes widens. */
  #registerSchema({ scratch_uri }: Plan): number {
    const { random, objects, faultRates } = this.#state;
    const latest = objects.listUris(`${scratch_uri}/schemas/`).length;
    if (latest > 0 && !random.nextBoolean(faultRates.schemaChange)) return latest;
    const entry = {
      version: 1,
      schema_version: latest + 1,
      columns: [],
      delta_schema: `{"version":${latest + 1}}`,
    };
    objects.put(`${scratch_uri}/schemas/${latest + 1}.json`, JSON.stringify(entry));
    return latest + 1;
  }

  #writeInvalidReceipt(plan: Plan, receipt: SuccessReceipt): void {
    const otherAttempt = this.finishedAttempts.find(({ work_id }) => work_id !== receipt.work_id);
    const text = this.#state.random.pickItem([
      JSON.stringify(receipt).slice(0, 50),
      JSON.stringify({ ...receipt, run_key: "another" }),
      JSON.stringify({ ...receipt, objects: otherAttempt?.objects ?? [] }),
      JSON.stringify({ ...receipt, objects: receipt.objects.slice(1) }),
    ]);
    this.#writeReceipt(plan, receipt, text);
  }

  #writeReceipt(plan: Plan, receipt: Receipt, text = JSON.stringify(receipt)): void {
    const { objects, eventQueue, nextEventId, trace } = this.#state;
    const uri = `${plan.receipts_uri}/${receipt.work_id}/${receipt.attempt}.json`;
    objects.put(uri, text);
    trace?.("receipt", text);
    eventQueue.push({ type: "receipt", id: nextEventId(), uri });
  }

  /** Deletes either the root or every object under `outputUri`. */
  deleteOutput(outputUri: string): void {
    const { random, objects, corruptUris, trace } = this.#state;
    trace?.("delete", outputUri);
    const paths = random.pickItem([["root.json", "_delta_log/"], [""]]);
    for (const uri of paths.flatMap((path) => objects.listUris(`${outputUri}/${path}`))) {
      corruptUris.add(getPublishedUri(uri));
      objects.all.delete(uri);
    }
  }

  /** Deletes a random shard object, or overwrites its first byte. */
  corruptRandomObject(): void {
    const { random, objects, corruptUris, trace } = this.#state;
    const validUris = this.finishedAttempts
      .flatMap(({ uris }) => uris)
      .map((uri) => (objects.all.has(uri) ? uri : getPublishedUri(uri)))
      .filter((uri) => !corruptUris.has(getPublishedUri(uri)));
    if (validUris.length === 0) return;
    const uri = random.pickItem(validUris);
    corruptUris.add(getPublishedUri(uri));
    trace?.("corrupt", uri);
    if (random.nextBoolean(0.5)) objects.all.delete(uri);
    else objects.put(uri, `!${objects.text(uri)?.slice(1)}`);
  }
}
