import type * as z from "zod";
import type { ObjectStore } from "../ports/object-store.ts";
import type { Counters } from "../schema/receipt.ts";
import type { OutputSpec, Program, TaskSpec } from "../schema/spec.ts";
import type { PlainObject } from "../util/json.ts";
import type { Mapping } from "../util/tree.ts";
import type { ConfigDocument, TaskConfig } from "./config.ts";
import type { Registry } from "./context.ts";
import type { OutputFormat } from "./output-format.ts";

/** The input of one work ID: a range of samples, or an entry in the task's staged manifest. */
type ShardSpec =
  { readonly firstIndex: number; readonly sampleCount: number } | { readonly isListed: true };

/** Computed on demand, since a run may have a million shards. */
export interface ShardList {
  readonly count: number;
  get(index: number): ShardSpec;
}

/** The input of a shard, as its key and the dataset's shard index have it. */
export interface ShardInput {
  readonly identity: string;
  /** Lets a later run group the same files into a shard. */
  readonly segments?: string[];
}

interface PublishError {
  readonly reason: string;
  readonly remedy: string;
}

/** The run whose config contains a block of another task. */
export interface ParentRun {
  readonly runId: string | undefined;
  readonly format: OutputFormat;
}

/** One type of run. `Spec` is its stored form, which is also sent to the worker in the plan. */
export interface Task<Spec extends TaskSpec = TaskSpec> {
  /** `worker` is rootlast's Python worker. `spark` is a program of the user's: see `getProgram`. */
  readonly program: "worker" | "spark";
  /** Whether a failed program may run again without the config requesting it. */
  readonly idempotent: boolean;
  /** Whether an unknown top-level key is a plugin's setting. Otherwise it is an error. */
  readonly acceptsUnknownKeys: boolean;
  /** The config key that selects the directory which a run claims. */
  readonly outputKey: string;
  /** Lets the top-level `key`, in a config of another task, start a run after that one publishes. */
  readonly followUp?: {
    readonly key: string;
    deriveConfigs(document: ConfigDocument, parent: ParentRun): Mapping[];
  };

  /**
   * Makes the task's runs groups. A group has no batches: the configs that this returns are its
   * follow-ups, which start with it, and its state follows from theirs.
   */
  deriveMembers?(document: ConfigDocument): Mapping[];

  /** The top-level keys that the task reads. */
  getConfigSchema(registry: Registry): z.ZodObject;
  matchesConfig(tree: Mapping): boolean;
  parseConfig(document: ConfigDocument, registry: Registry): TaskConfig;

  /**
   * The settings that define the data, apart from `run_id` and code, under their config keys. The
   * run key is a hash of them, so a change to this function makes stored runs conflict.
   */
  getIdentity(spec: Spec, output: OutputSpec | null): PlainObject;
  listShards(output: OutputSpec | null): ShardList;
  /** All that determines a shard, apart from code and its input. If absent, shards have no keys. */
  getShardSettings?(spec: Spec): PlainObject;
  /** For listed shards. Undefined if a staged document is missing. */
  readShardInputs?(
    spec: Spec,
    readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>,
  ): Promise<ShardInput[] | undefined>;
  /** Describes each pinned input that has been changed or removed since submission. */
  listChangedInputs?(
    spec: Spec,
    readInputDocument: (sha256: string) => Promise<Uint8Array | undefined>,
    objects: ObjectStore,
  ): Promise<string[]>;
  getProgram?(spec: Spec): Program;
  /** Returns an error if the work that has finished so far must not be published. */
  checkPublishable?(spec: Spec, output: OutputSpec, counters: Counters): PublishError | undefined;
  /** The task's part of the provenance in the root. */
  describeRun(spec: Spec): Record<string, string>;
}
