// For a task whose shards depend on existing files, which submission lists and pins.
import type { ObjectStore } from "../ports/object-store.ts";
import type { RunSpec } from "../schema/spec.ts";
import type { UriReference, WorkSpec } from "./config.ts";

/** A document that the worker reads from `<scratch_uri>/inputs/<sha256>.json`. */
export interface InputDocument {
  readonly sha256: string;
  readonly bytes: Uint8Array;
}

export interface PinnedWork extends WorkSpec {
  /** The documents to stage. Empty if an earlier submission of the run has staged them. */
  readonly inputDocuments?: readonly InputDocument[];
}

export interface PublishedDataset {
  readonly format: string;
  /** Relative to the dataset, in shard order. */
  readonly paths: readonly string[];
}

/** The stored run that has the config's run ID. */
export interface PreviousRun {
  readonly spec: RunSpec;
  /** A resume keeps the run's inputs. */
  readonly isResumed: boolean;
  /** Undefined if the staged document has been deleted. */
  readInputDocument(sha256: string): Promise<Uint8Array | undefined>;
}

export interface InputContext {
  readonly objects: ObjectStore;
  /** Undefined if the run is new, or if the config is only being validated. */
  readonly previous: PreviousRun | undefined;
  /** Whether changed inputs start the next version of the output. Otherwise they are rejected. */
  readonly hasVersions: boolean;
  /** The `segments` of each shard in the published output, or else in `run.reuse_from`. */
  readEarlierSegments(): Promise<string[][]>;
  /** Undefined if `uri` has no dataset. Throws `PermanentError` if it is corrupt or unpublished. */
  readDataset(uri: string): Promise<PublishedDataset | undefined>;
}

export interface InputSet {
  /** The locations that `pin` reads. It is called only if all are accessible. */
  readonly references: readonly UriReference[];
  /** Returns undefined after it reports an error to the config's diagnostics. */
  pin(context: InputContext): Promise<PinnedWork | undefined>;
}
