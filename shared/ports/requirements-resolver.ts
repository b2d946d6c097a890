import type { Lock, LockSummary, RequirementsSummary } from "../schema/requirements-lock.ts";
import type { WorkerDescription } from "../schema/worker.ts";

/** One line of a requirements file, and the directory of that file. */
export interface RequirementLine {
  readonly text: string;
  readonly directory: string;
  readonly isConstraint: boolean;
}

/** Everything that a config's requirements are resolved from. Its URLs may have credentials. */
export interface RequirementInputs extends RequirementsSummary {
  /** The file that declares the requirements. */
  readonly entryUri: string;
  readonly configDirectory: string;
  /** The lines of the requirements file and of those that it includes. */
  readonly lines: readonly RequirementLine[];
  /** A pyproject.toml, or the scripts that have inline metadata. `text` is a minimal pyproject.toml. */
  readonly manifests: readonly { readonly uri: string; readonly text: string }[];
  /** The requirements and the index URLs that the manifests declare. */
  readonly dependencies: readonly string[];
  readonly indexUrls: readonly string[];
  /** The index that a manifest declares in place of the default one. */
  readonly defaultIndexUrl?: string | undefined;
  readonly requiresPython: string;
  /** Whether the pyproject.toml declares a build system, and whether it registers plugins. */
  readonly project?: { readonly isPackage: boolean; readonly hasPlugins: boolean };
  /** The packages of uv.lock. `git` is a requirement URL with a commit. */
  readonly pins: readonly { name: string; version: string; git?: string | undefined }[];
}

export interface LockWithFiles {
  readonly lock: Lock;
  /** The content of each package's `file`, by name. */
  readonly files: ReadonlyMap<string, Uint8Array>;
}

export interface LockRequest {
  readonly inputs: RequirementInputs;
  /** The image that the packages will be added to. Undefined for this machine. */
  readonly image?: WorkerDescription | undefined;
  /** Its versions are kept wherever they satisfy `inputs`. */
  readonly earlier?: LockSummary | undefined;
  /** The lock that `earlier` summarises, if it is still stored. It saves a resolution. */
  readonly stored?: LockWithFiles | undefined;
}

export interface RequirementsResolver {
  /**
   * Returns the lock for `inputs`. It needs no network if this machine has resolved them before or
   * `stored` matches them. Throws `PermanentError` if they cannot be resolved.
   */
  getLock(request: LockRequest): Promise<LockWithFiles>;
}
