import type { TableConfig } from "../schema/plan.ts";
import type { LocalModules, Project } from "../schema/project.ts";
import type { CodeFile } from "../schema/spec.ts";
import type { TableInspection } from "../schema/table-inspection.ts";
import type { PluginUse } from "../schema/worker.ts";
import type { RequirementsResolver } from "./requirements-resolver.ts";

export interface LoadedFile extends CodeFile {
  readonly bytes: Uint8Array;
}

export interface InspectOptions {
  /** Makes pyarrow importable, and checks the declared column types. */
  readonly table?: TableConfig;
  readonly project?: Project | undefined;
  /** Whether the generator may be called once, to find the data files that it reads. */
  readonly trace_sample?: boolean;
  /** A hint that a local batch will run this code next, so that its worker can start early. */
  readonly precedesLocalBatch?: boolean;
}

export interface FoundFile {
  readonly uri: string;
  /** With symbolic links resolved. */
  readonly realUri: string;
}

/** Loads user code in a local worker to validate it. Unavailable in Cloud Functions. */
export interface CodeInspector extends RequirementsResolver {
  /** Throws `PermanentError` when there is no Python, or the requirements fail to install. */
  inspect(
    files: readonly LoadedFile[],
    plugins: readonly PluginUse[],
    options?: InspectOptions,
  ): Promise<TableInspection>;
  /** The local file at `path`, or those below it. Skips datasets and virtual environments. */
  findFiles(
    path: string,
    shouldEnter: (directory: string) => boolean,
  ): Promise<Iterable<FoundFile>>;

  /** The local modules that a script imports, relative to its directory. Nothing is executed. */
  findLocalModules(script: string): Promise<LocalModules>;
  /** The hash that a worker pins for a local file or directory. Undefined if it does not exist. */
  hashPath(path: string): Promise<string | undefined>;
}
