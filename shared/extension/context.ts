import type { BatchClient } from "../ports/batch-client.ts";
import type { Clock } from "../ports/clock.ts";
import type { CodeInspector } from "../ports/code-inspector.ts";
import type { DocumentStore } from "../ports/document-store.ts";
import type { Log } from "../ports/log.ts";
import type { MessageBus } from "../ports/message-bus.ts";
import type { ObjectStore } from "../ports/object-store.ts";
import type { Deployment } from "../schema/deployment.ts";
import type { Prices } from "../schema/prices.ts";
import type { RunRef } from "../schema/run.ts";
import type { RunSpec, TaskSpec } from "../schema/spec.ts";
import type { Executor } from "./executor.ts";
import type { OutputFormat, OutputLayout } from "./output-format.ts";
import type { Task } from "./task.ts";

/** What the process that hosts the services provides. Services read capabilities, never a kind. */
export interface Environment {
  /** Supplies the policy, the defaults, the default image and the config bucket. */
  readonly deployment: Deployment | undefined;
  /** Holds the document store and the local staging area, where they are on this machine. */
  readonly stateDirectory: string | undefined;
  /** If set, Cloud Storage is not used, and `gs://b/k` means `<bucketDirectory>/b/k`. */
  readonly bucketDirectory: string | undefined;
  /** Batches are child processes of a command, and stop with it. Otherwise they are remote. */
  readonly runsBatchesLocally: boolean;
  /** No function or sweep exists, so a run advances only while a client reconciles it. */
  readonly reconcilesInProcess: boolean;
  /** If false, receipts are found only by listing. */
  readonly deliversReceiptEvents: boolean;
  /** Infinity where runs are not queued. */
  readonly maxLiveBatches: number;
  readonly prices: Prices;
}

/** Every implementation, by the name that stored documents use. */
export interface Registry {
  /** A config selects the first task whose `matchesConfig` returns true. */
  readonly tasks: Readonly<Record<TaskSpec["route"], Task>>;
  readonly formats: Readonly<Record<string, OutputFormat>>;
  readonly executors: Readonly<Record<string, Executor>>;
  getTask(spec: Pick<RunSpec, "task">): Task;
  /** These three throw `PermanentError` for a name that only a newer release knows. */
  getFormat(name: string): OutputFormat;
  getExecutor(name: string): Executor;
  /** Undefined for a run that has no output. */
  getLayout(run: RunRef): OutputLayout | undefined;
}

/** The dependencies of the pure functions. */
export interface DomainContext {
  readonly environment: Environment;
  readonly registry: Registry;
}

/** All dependencies of the services. They key per-instance state by this object's identity. */
export interface ServiceContext extends DomainContext {
  readonly objects: ObjectStore;
  readonly documents: DocumentStore;
  readonly batches: BatchClient;
  readonly bus: MessageBus;
  /** Undefined where there is no Python. */
  readonly inspector: CodeInspector | undefined;
  readonly clock: Clock;
  readonly log: Log;
}
