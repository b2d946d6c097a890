import type { RunStatus } from "../domain/run/status.ts";
import type { StoredResponse } from "../schema/messages.ts";
import type { ReplayResult } from "../schema/worker-responses.ts";
import type { GarbageOptions, GarbageReport } from "../services/maintain/gc.ts";
import type { Verification } from "../services/maintain/verify.ts";
import type { RunLogs } from "../services/query/logs.ts";
import type { ConfigOptions } from "./config-source.ts";
import type { DatasetDescription, DatasetOptions, ShowOptions } from "./datasets.ts";
import type { Preview, PreviewOptions, ReplayOptions } from "./dry-runs.ts";
import type { RepairOptions, RepairResult } from "./repair.ts";
import {
  findRun,
  getRunStatus,
  listAllRejections,
  listAllRuns,
  type ListOptions,
  requestCancel,
  type RunOptions,
  type RunPage,
} from "./runs.ts";
import { type ClientOptions, Session } from "./session.ts";
import type { ResumeOptions, SubmitOptions } from "./submit.ts";
import type { RunPlan, ValidationSummary } from "./validation.ts";
import { waitForRun, type WaitOptions } from "./wait.ts";

export { RefusedError, TimeoutError } from "./errors.ts";
export { PermanentError } from "../util/errors.ts";
export type { Deployment } from "../schema/deployment.ts";
export type { Problem } from "../schema/problem.ts";
export type { RunState } from "../schema/run.ts";
export type { ClientOptions, ListOptions, ResumeOptions, RunStatus, SubmitOptions, WaitOptions };

/** Opens nothing until it is used. Call `close` when done. */
export function createClient(options: ClientOptions = {}): Client {
  return new Client(new Session(options));
}

/**
 * A `config` is a file, a directory that contains config.yaml, or a `gs://` URI. Invalid
 * input throws `RefusedError`; a run that fails is a result, not an error.
 */
export class Client {
  readonly #session: Session;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Returns once the run is accepted. A local run advances only while this client is open. */
  async submit(config: string, options: SubmitOptions = {}): Promise<RunStatus> {
    return (await import("./submit.ts")).submitConfig(this.#session, config, options);
  }

  status(runId: string, options: RunOptions = {}): Promise<RunStatus> {
    return getRunStatus(this.#session, runId, options);
  }

  /** Returns once the run has ended, in any state. Continues a local run that was interrupted. */
  wait(runId: string, options: WaitOptions = {}): Promise<RunStatus> {
    return waitForRun(this.#session, runId, options, { readOnly: false });
  }

  /** Like `wait`, but only reads a local run, and also returns if that run is interrupted. */
  watch(runId: string, options: WaitOptions = {}): Promise<RunStatus> {
    return waitForRun(this.#session, runId, options, { readOnly: true });
  }

  /** Newest first. */
  list(options: ListOptions = {}): Promise<RunPage> {
    return listAllRuns(this.#session, options);
  }

  /** Rejected configs and requests, newest first. */
  rejections(options: Pick<ListOptions, "limit" | "local"> = {}): Promise<StoredResponse[]> {
    return listAllRejections(this.#session, options);
  }

  /** Returns once the request is accepted. The run is `cancelling` until its batch has stopped. */
  cancel(runId: string, options: RunOptions = {}): Promise<RunStatus> {
    return requestCancel(this.#session, runId, options);
  }

  async resume(runId: string, options: ResumeOptions = {}): Promise<RunStatus> {
    return (await import("./submit.ts")).requestResume(this.#session, runId, options);
  }

  async validate(config: string, options: ConfigOptions = {}): Promise<ValidationSummary> {
    return (await import("./validation.ts")).validateConfigFile(this.#session, config, options);
  }

  async plan(config: string, options: ConfigOptions = {}): Promise<RunPlan> {
    return (await import("./validation.ts")).planRun(this.#session, config, options);
  }

  async preview(config: string, options: PreviewOptions): Promise<Preview> {
    return (await import("./dry-runs.ts")).previewRun(this.#session, config, options);
  }

  async replay(runId: string, work: number, options: ReplayOptions = {}): Promise<ReplayResult> {
    return (await import("./dry-runs.ts")).replayShard(this.#session, runId, work, options);
  }

  async logs(runId: string, options: RunOptions = {}): Promise<RunLogs> {
    const { run, context } = await findRun(this.#session, runId, options);
    return (await import("../services/query/logs.ts")).readLogs(run, context);
  }

  async gc(runId: string, options: RunOptions & GarbageOptions = {}): Promise<GarbageReport> {
    const { run, context } = await findRun(this.#session, runId, options);
    return (await import("./gc.ts")).collectRunGarbage({ run, context }, options);
  }

  async verify(dataset: string, options: DatasetOptions = {}): Promise<Verification> {
    return (await import("./datasets.ts")).verifyDatasetAt(this.#session, dataset, options);
  }

  async repair(dataset: string, options: RepairOptions = {}): Promise<RepairResult> {
    return (await import("./repair.ts")).repairDataset(this.#session, dataset, options);
  }

  async show(dataset: string, options: ShowOptions = {}): Promise<DatasetDescription> {
    return (await import("./datasets.ts")).showDataset(this.#session, dataset, options);
  }

  /** Ends every wait, and stops this client's local workers. It cancels no run. */
  close(): Promise<void> {
    return this.#session.close();
  }
}
