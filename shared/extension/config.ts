// A config is read in two steps. `parseConfig` needs only its text, and `resolveConfig` also the
// environment. Where a key is invalid, the result has a placeholder and `diagnostics` has the error.
import type { CommonBlocks, DataprocBlock } from "../schema/config-blocks.ts";
import type { Policy } from "../schema/deployment.ts";
import type { Problem } from "../schema/problem.ts";
import type { ProgramFile } from "../schema/program-files.ts";
import type { ExecutorSpec, RunSpec } from "../schema/spec.ts";
import type { PluginKind } from "../schema/worker.ts";
import type { InputError } from "../util/errors.ts";
import type { KeyPath, Mapping, Path } from "../util/tree.ts";
import type { Environment } from "./context.ts";
import type { Executor } from "./executor.ts";
import type { InputSet } from "./inputs.ts";
import type { DatasetSummary } from "./output-format.ts";
import type { Task } from "./task.ts";

/** Collects errors and warnings, so that validation continues and reports all of them together. */
export interface Diagnostics {
  readonly problems: Problem[];
  readonly warnings: string[];
  readonly skippedChecks: string[];
  reject(at: KeyPath, cause: string, fix: string, details?: Partial<Problem>): undefined;
  /** Suppresses further errors for a key whose absence another error accounts for. */
  markInvalid(at: KeyPath): void;
  /** Whether this key, or a block that contains it, was rejected or marked invalid. */
  hasError(at: KeyPath): boolean;
  /** Returns `result` if it is a string. Otherwise rejects the key with it. */
  unwrap(at: KeyPath, result: string | InputError): string | undefined;
  /** Returns `value`, and rejects the key as missing if it is undefined. */
  requireValue<T>(at: KeyPath, value: T | undefined, fix: string): T | undefined;
  warn(message: string): void;
  /** Records a check that is not possible in this environment. */
  skipCheck(message: string): void;
}

/** A config that is valid YAML, with its overrides applied. */
export interface ConfigDocument {
  readonly tree: Mapping;
  /** Null for an inline config. */
  readonly uri: string | null;
  readonly requestedAt: string;
  readonly diagnostics: Diagnostics;
}

export interface PluginReference {
  readonly kind: PluginKind;
  /** An entry point's name, or `path/to/file.py:function`. */
  readonly rawValue: string;
  readonly at: Path;
  readonly settings: Mapping;
  /** Maps a path within `settings` to its path in the config. */
  getSettingPath(path: Path): Path;
}

/** Values of `executor.dataproc`, with the path at which the config sets each. */
export interface DataprocOptions {
  readonly values: DataprocBlock;
  getKeyPath(key: keyof DataprocBlock): Path;
}

/** What a task reads from the text of a config. */
export interface TaskConfig {
  readonly runId: string | undefined;
  readonly plugins: readonly PluginReference[];
  /** Set if the task runs a Spark program of the user's. */
  readonly programFiles?: readonly ProgramFileReference[];
  readonly requirements?: string | undefined;
  /** Takes precedence over `executor.dataproc`. */
  readonly dataprocOverrides?: DataprocOptions | undefined;
  /** The format of the dataset that the run creates, if other runs may follow it. */
  readonly followUpInput?: string | undefined;
  resolve(context: ExecutionContext): ResolvedTask;
}

/** Everything that follows from the text of a config. */
export interface ParsedConfig extends ConfigDocument {
  readonly task: Task;
  readonly taskConfig: TaskConfig;
  readonly common: CommonBlocks;
  readonly dataproc: DataprocOptions;
  /** The other runs that this config starts. */
  readonly followUps: readonly ParsedConfig[];
}

/** Where the run would execute. */
export interface ExecutionContext {
  readonly environment: Environment;
  readonly executor: Executor;
  readonly executorSpec: ExecutorSpec;
  readonly dataproc: DataprocBlock;
}

/** A resource that a config requests, and that a deployment's policy must allow. */
export interface ResourceUse {
  readonly kind: Exclude<keyof Policy, "allow_unqualified_images" | `max_${string}`>;
  readonly value: string;
  readonly at: KeyPath;
}

export type WorkSpec = Pick<RunSpec, "task" | "output">;

export interface UriReference {
  readonly uri: string;
  readonly at: KeyPath;
}

/** An entry of a job that names a file to pin, or several with a glob. */
export interface ProgramFileReference extends UriReference {
  readonly key: ProgramFile["key"];
  readonly entry: string;
  /** The end of `uri`, from its first wildcard. */
  readonly glob?: string;
}

/** A published dataset that a run adds to. */
export interface SourceDataset extends UriReference {
  readonly format: string;
  /** Pins the run to the dataset's snapshot. */
  resolveWork(dataset: DatasetSummary): WorkSpec;
}

export interface ResolvedTask extends WorkSpec {
  readonly uses: readonly ResourceUse[];
  readonly newDataset?: UriReference | undefined;
  /** The URI of `run.reuse_from`. */
  readonly reuseFrom?: string | undefined;
  /** If set, `task` and `output` are placeholders until the dataset has been read. */
  readonly sourceDataset?: SourceDataset | undefined;
  /** If set, `task` and `output` are placeholders until the files have been pinned. */
  readonly inputSet?: InputSet;
  /** Whether the run calls a model that bills by the token. */
  readonly usesTokens?: boolean;
  /** The key that requires a qualified image, if there is one. */
  readonly qualifiedImageRequiredBy?: KeyPath | undefined;
}
