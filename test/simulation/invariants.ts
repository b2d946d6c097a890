import type { Plan } from "../../shared/schema/plan.ts";
import type { Run } from "../../shared/schema/run.ts";
import { formatWorkId } from "../../shared/schema/values.ts";
import { isLive, type ModelBatch } from "../servers/batch-model.ts";
import { replayDeltaLog } from "./delta-log.ts";
import type { PortCall } from "./intercept.ts";
import {
  type FinishedAttempt,
  getPublishedUri,
  listWorkIndices,
  readPlan,
  type SimulatedSpark,
} from "./spark.ts";
import type { SimulationState } from "./state.ts";

export const TERMINAL_STATES = ["published", "succeeded", "failed", "cancelled"];

export const getRunKey = (batch: ModelBatch) => batch.id.replace(/-[0-9a-f]{6}-\d+$/, "");

/** Whether `runKey` is that of the run, or of an earlier version of its table. */
const isOwnRunKey = ({ run_key, table }: Run, runKey = "") =>
  run_key === runKey || (table?.earlier_run_keys.includes(runKey) ?? false);

export const isGroup = ({ spec }: Run) => spec.task.route === "splits";

/** For a table, returns the run's own commit or, if it has none, the next one. */
export function getRootUri(
  { spec: { output, task }, run_key }: Run,
  objects: SimulationState["objects"],
): string | undefined {
  if (output?.format === "delta") {
    const commitUris = objects.listUris(`${output.uri}/_delta_log/`);
    return (
      commitUris.find((uri) => objects.text(uri)!.includes(`"run_key":"${run_key}"`)) ??
      `${output.uri}/_delta_log/${String(commitUris.length).padStart(20, "0")}.json`
    );
  }
  const prefix = task.route === "annotate" ? `annotations/sets/${task.name}/${run_key}/` : "";
  return output ? `${output.uri}/${prefix}root.json` : undefined;
}

/** Checks the invariants in docs/architecture.md after every write, using only stored state. */
export class InvariantChecker {
  /** `<run ID> <state> <time>` for each terminal state that a run has reached. */
  readonly terminalTransitions = new Set<string>();
  readonly #state: SimulationState;
  readonly #spark: SimulatedSpark;
  readonly #check: SimulationState["checkInvariant"];
  readonly #previousRuns = new Map<string, Run>();
  readonly #rootGenerations = new Map<string, string>();
  /** By run key: the attempts that had finished when the run's last batch ended. */
  readonly #finishedAtLastBatchEnd = new Map<string, FinishedAttempt[]>();
  /** By run key: the serialized `task` and `output` of the run's plans. */
  readonly #planSettings = new Map<string, string>();
  /** URIs that a listing returned while the object was not corrupt. */
  readonly #listedValidUris = new Set<string>();
  /** By the published URI of a reused shard's copy: that of the file that a worker wrote. */
  readonly #originalUris = new Map<string, string>();

  constructor(state: SimulationState, spark: SimulatedSpark) {
    this.#state = state;
    this.#spark = spark;
    this.#check = state.checkInvariant;
    state.batchListeners.push((batch) => {
      if (batch.history.length === 1) this.#checkNewBatch(batch);
      else if (!isLive(batch)) {
        this.#finishedAtLastBatchEnd.set(getRunKey(batch), [...spark.finishedAttempts]);
      }
    });
  }

  /** Wraps the in-memory ports directly, so an injected bug cannot alter the results it reads. */
  readonly observeCall = async (call: PortCall): Promise<unknown> => {
    const result = await call.perform();
    if (call.name === "objects.list") {
      for (const uri of (result ?? []).map((info: any) => getPublishedUri(info.uri)))
        if (!this.#state.corruptUris.has(uri)) this.#listedValidUris.add(uri);
    }
    if (call.name === "objects.copy" && result) {
      this.#originalUris.set(getPublishedUri(call.args[2]), this.#getOriginalUri(call.args[0]));
    }
    if (call.name === "objects.move" && result) this.#checkMove(call.args[1]);
    if (call.name === "objects.write" || call.name === "documents.commit") this.#checkStores();
    return result;
  };

  onRootDeleted(run: Run): void {
    this.#rootGenerations.delete(getRootUri(run, this.#state.objects)!);
    this.#state.revertedRunKeys.add(run.run_key);
  }

  onDocumentsDeleted(): void {
    for (const run of this.#previousRuns.values()) {
      if (run.root_sha256 !== null) this.#state.revertedRunKeys.add(run.run_key);
    }
    this.#previousRuns.clear();
    this.terminalTransitions.clear();
  }

  #checkNewBatch(batch: ModelBatch): void {
    const { model, deployment, documentsDeleted } = this.#state;
    const liveBatches = model.batches.filter(isLive);
    const runKey = getRunKey(batch);
    this.#check(
      liveBatches.filter((other) => getRunKey(other) === runKey).length === 1,
      `run ${runKey} has two live batches`,
    );
    this.#check(
      documentsDeleted || liveBatches.length <= deployment.max_live_batches,
      `${liveBatches.length} live batches exceed max_live_batches=${deployment.max_live_batches}`,
    );
    const run = this.#state.listRuns().find(({ run_key }) => run_key === runKey);
    this.#check(
      documentsDeleted || run?.batches.at(-1)?.id === batch.id,
      `batch ${batch.id} was created before it was stored in the run document`,
    );
    if (run?.spec.output === null && !documentsDeleted) this.#checkJobRetry(run, batch);
    this.#check(!runKey.startsWith("invalid"), `an invalid config created batch ${batch.id}`);

    const plan = readPlan(batch, this.#state);
    if (plan === undefined) return;
    const settings = JSON.stringify([plan.task, plan.output]);
    this.#check(
      (this.#planSettings.get(runKey) ?? settings) === settings,
      `batch ${batch.id} has a different task or output than the run's earlier batches`,
    );
    this.#planSettings.set(runKey, settings);
    this.#checkInputManifest(plan);
    const workIds = new Set(listWorkIndices(plan).map(formatWorkId));
    // A shard with an older schema is not finished: the batch must convert it.
    const schemaVersion = this.#state.objects.listUris(`${plan.scratch_uri}/schemas/`).length;
    const repeated = this.#finishedAtLastBatchEnd
      .get(runKey)
      ?.find(
        ({ run_key, work_id, uris, table }) =>
          run_key === runKey &&
          workIds.has(work_id) &&
          (table?.schema_version ?? 0) === schemaVersion &&
          uris.every((uri) => this.#isStoredAndValid(uri)),
      );
    this.#check(!repeated, `batch ${batch.id} recomputes finished work ID ${repeated?.work_id}`);
    this.#check(workIds.size > 0, `batch ${batch.id} has no work IDs`);
  }

  /** A transform's batch can start only if every page of its manifest is staged. */
  #checkInputManifest({ task, scratch_uri, output, run_key }: Plan): void {
    if (task.route !== "transform") return;
    const readDocument = (sha256: string) =>
      this.#state.objects.json(`${scratch_uri}/inputs/${sha256}.json`);
    const shards = readDocument(task.inputs.manifest_sha256)?.pages.flatMap(
      (page: any) => readDocument(page.sha256)?.shards ?? [],
    );
    this.#check(
      shards?.length === output.num_samples && shards.flat().length === task.inputs.file_count,
      `the staged manifest of ${run_key} does not list its ${output.num_samples} shards`,
    );
  }

  /** Publication deletes superseded attempts, so they cannot replace a file that is lost later. */
  #isStoredAndValid(uri: string): boolean {
    const { objects, corruptUris } = this.#state;
    const publishedUri = getPublishedUri(uri);
    return (
      (objects.all.has(uri) || objects.all.has(publishedUri)) && !corruptUris.has(publishedUri)
    );
  }

  #getOriginalUri(uri: string): string {
    return this.#originalUris.get(getPublishedUri(uri)) ?? getPublishedUri(uri);
  }

  /** Files reach `data/` only after the commit to `publishing`, and never after the root. */
  #checkMove(uri: string): void {
    const { objects, listRuns, revertedRunKeys, documentsDeleted } = this.#state;
    const attempt = this.#spark.finishedAttempts.find(({ uris }) =>
      uris.map(getPublishedUri).includes(this.#getOriginalUri(uri)),
    );
    const run = listRuns().find((candidate) => isOwnRunKey(candidate, attempt?.run_key));
    if (documentsDeleted || (run && revertedRunKeys.has(run.run_key))) return;
    this.#check(
      run?.state === "publishing" && !objects.all.has(getRootUri(run, objects)!),
      `${uri} was moved while its run was ${run?.state}, or after the root was written`,
    );
  }

  #checkJobRetry({ spec, run_key, counts_after_batch }: Run, batch: ModelBatch): void {
    const startedBatches = this.#state.model.batches.filter(
      (other) =>
        getRunKey(other) === run_key && other.history.some(({ state }) => state === "RUNNING"),
    );
    const startedSinceResume = startedBatches.filter(
      ({ id }) => Number(id.split("-").at(-1)) > counts_after_batch,
    );
    this.#check(
      startedSinceResume.length < spec.retry.shard_tries &&
        startedBatches.every(({ state }) => state !== "SUCCEEDED"),
      `batch ${batch.id} repeats a job that succeeded or exhausted retry.shard_tries`,
    );
  }

  #checkStores(): void {
    const { objects, revertedRunKeys } = this.#state;
    for (const [uri, generation] of this.#rootGenerations) {
      this.#check(objects.all.get(uri)?.generation === generation, `root ${uri} was modified`);
    }
    for (const run of this.#state.listRuns()) {
      const previous = this.#previousRuns.get(run.run_id);
      if (previous !== run) this.#checkRun(run);
      if (previous && previous !== run) this.#checkTransition(previous, run);
      this.#previousRuns.set(run.run_id, run);
      const uri = getRootUri(run, objects);
      const root = uri && objects.all.get(uri);
      if (root && !this.#rootGenerations.has(uri)) this.#checkRoot(run, uri);
      if (root) this.#rootGenerations.set(uri, root.generation);
      if (revertedRunKeys.has(run.run_key) || isGroup(run)) continue;
      this.#check(run.state !== "published" || root, `published run ${run.run_id} has no root`);
      this.#check(
        !root || ["publishing", "published"].includes(run.state),
        `${run.state} run ${run.run_id} has a root`,
      );
    }
  }

  #checkRun(run: Run): void {
    const { run_id, run_key, state, spec } = run;
    if (TERMINAL_STATES.includes(state)) {
      this.terminalTransitions.add(`${run_id} ${state} ${run.ended_at}`);
    }
    this.#check(
      (state !== "failed" && state !== "cancelled") || (run.reason && run.next_step),
      `${state} run ${run_id} has no reason or no next_step`,
    );
    this.#check(
      !isGroup(run) ||
        this.#state.documentsDeleted ||
        run.follow_ups.every((split) =>
          this.#state.listRuns().some((other) => other.run_id === split.run_id),
        ),
      `group ${run_id} exists without all of its splits`,
    );
    const batches = this.#state.model.batches.filter((batch) => getRunKey(batch) === run_key);
    this.#check(
      state !== "cancelled" || !batches.some(isLive),
      `cancelled run ${run_id} has a live batch`,
    );
    this.#check(
      listBilledBatches(run).length <= spec.retry.max_batches,
      `run ${run_id} exceeds retry.max_batches=${spec.retry.max_batches}`,
    );
  }

  #checkTransition(previous: Run, run: Run): void {
    const { run_id, run_key, state, batches, spec } = run;
    const { revertedRunKeys, deployment } = this.#state;
    // A table's next version replaces the run document, and has its own key and states.
    if (previous.run_key !== run_key && isOwnRunKey(run, previous.run_key)) return;
    this.#check(previous.run_key === run_key, `the run key of ${run_id} changed to ${run_key}`);

    // The state of a group follows from its members', which can also be resumed by themselves.
    if (isGroup(run)) return;
    const isResumed = (run.steered_at ?? "") > (previous.steered_at ?? "");
    const isPublishDenied = previous.state === "publishing" && run.reason === "403 denied";
    const isMoveFailed =
      previous.state === "publishing" &&
      this.#state.corruptUris.has(
        getPublishedUri(/^(\S+) was deleted during/.exec(run.reason ?? "")?.[1] ?? ""),
      );
    if (isPublishDenied || isMoveFailed) revertedRunKeys.add(run_key);
    const isReverted = revertedRunKeys.has(run_key);
    const resumeStates = isResumed
      ? ["queued", "running", ...(isReverted ? ["publishing"] : [])]
      : [];
    const nextStates: Record<string, string[]> = {
      publishing: ["published", ...(isReverted ? ["failed"] : [])],
      published: isReverted ? ["failed"] : [],
      succeeded: [],
      cancelling: ["cancelled", "succeeded", ...resumeStates],
      failed: resumeStates,
      cancelled: resumeStates,
    };
    this.#check(
      state === previous.state || (nextStates[previous.state]?.includes(state) ?? true),
      `run ${run_id} made an illegal transition from ${previous.state} to ${state}`,
    );

    const hasNewBatch = (batches.at(-1)?.number ?? 0) > (previous.batches.at(-1)?.number ?? 0);
    if (!hasNewBatch) return;
    this.#check(state === "running", `${state} run ${run_id} has a new batch`);
    const dcuSeconds = listBilledBatches(run).reduce(
      (sum, { usage }) => sum + (usage?.dcu_seconds ?? 0),
      0,
    );
    const costUsd = (dcuSeconds / 3600) * deployment.prices.dcu_hour_usd;
    this.#check(
      costUsd <= (spec.retry.max_cost_usd ?? Infinity),
      `run ${run_id} has a new batch after exceeding retry.max_cost_usd=${spec.retry.max_cost_usd}`,
    );
  }

  #checkRoot(run: Run, rootUri: string): void {
    const { objects } = this.#state;
    const outputPrefix = `${run.spec.output!.uri}/`;
    const { format } = run.spec.output!;
    const root =
      format === "delta"
        ? {
            files: replayDeltaLog(outputPrefix, objects)
              .at(-1)!
              .paths.map((path) => ({ path })),
          }
        : objects.json(rootUri);
    const attempts = new Set<FinishedAttempt | undefined>();
    const readManifestShards = () =>
      objects
        .json(outputPrefix + root.snapshot.path)
        .manifests.flatMap((page: any) => objects.json(outputPrefix + page.object.path).shards);
    const shardPaths: string[][] =
      root.files?.map((file: any) => [file.path]) ??
      root.shards?.map((shard: any) => [shard.object.path]) ??
      readManifestShards().map((shard: any) => [shard.data.path, shard.metadata.path]);
    this.#check(
      shardPaths.length === run.work.total,
      `${rootUri} references ${shardPaths.length} shards; expected ${run.work.total}`,
    );
    for (const [position, paths] of shardPaths.entries()) {
      // A Delta log has no order, and a reused file keeps the name of its earlier index.
      const index = format === "delta" ? parseInt(paths[0]!.slice("data/".length), 10) : position;
      const uris = paths.map((path) => outputPrefix + path);
      const originalUris = uris.map((uri) => this.#getOriginalUri(uri)).join();
      const attempt = this.#spark.finishedAttempts.find(
        (candidate) => candidate.uris.map(getPublishedUri).join() === originalUris,
      );
      attempts.add(attempt);
      const isReused = attempt?.run_key !== run.run_key && isOwnRunKey(run, attempt?.run_key);
      this.#check(
        isReused || !attempt?.table || !attempt.uris.some((uri) => objects.all.has(uri)),
        `${rootUri} references a file that is also stored as an attempt`,
      );
      this.#check(
        isReused || (attempt?.run_key === run.run_key && attempt.work_id === formatWorkId(index)),
        `${rootUri} references objects that no valid receipt of work ID ${formatWorkId(index)} lists`,
      );
      this.#check(
        uris.every((uri) => this.#listedValidUris.has(uri)),
        `${rootUri} references an object that was never listed as valid: ${uris.join(", ")}`,
      );
    }
    this.#check(attempts.size === shardPaths.length, `${rootUri} references a shard twice`);
    const schemaVersions = Map.groupBy(
      attempts.values().filter((attempt) => attempt?.run_key === run.run_key),
      (attempt) => attempt?.table?.schema_version,
    );
    this.#check(schemaVersions.size <= 1, `${rootUri} references files with different schemas`);
    if (format !== "files") return;
    const publishedUris = shardPaths.flat().map((path) => outputPrefix + path);
    const extraUris = objects
      .listUris(`${outputPrefix}data/`)
      .filter((uri) => !publishedUris.includes(uri));
    this.#check(extraUris.length === 0, `${rootUri} omits ${extraUris.join(", ")}`);
    this.#check(
      publishedUris.every((uri) => objects.all.has(uri) || this.#state.corruptUris.has(uri)),
      `${rootUri} was written before all its files were moved`,
    );
  }
}

/** The batches that count towards `retry.max_batches` and `retry.max_cost_usd`. */
function listBilledBatches({ batches, counts_after_batch }: Run) {
  return batches.filter(
    ({ number, failure }) => number > counts_after_batch && failure?.kind !== "capacity",
  );
}
