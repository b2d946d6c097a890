// Every `path` here is relative to the output's URI.
import * as z from "zod";
import type { Log } from "../ports/log.ts";
import type { ObjectContent, ObjectStore } from "../ports/object-store.ts";
import type { Provenance } from "../schema/output.ts";
import type { StoredObject } from "../schema/receipt.ts";
import type { RunRef } from "../schema/run.ts";
import type { OutputSpec } from "../schema/spec.ts";

export interface OutputFile {
  readonly path: string;
  readonly bytes: Uint8Array;
}

export interface ObjectReference {
  readonly path: string;
  readonly stored_bytes: number;
}

export interface CommittedShard {
  readonly index: number;
  readonly records: number;
  /** Sorted by path. */
  readonly objects: readonly StoredObject[];
}

/** In index order. There can be a million, so each iteration creates them anew: do not collect them. */
export interface CommittedShards<Shard extends CommittedShard = CommittedShard> {
  readonly length: number;
  readonly recordCount: number;
  values(): IteratorObject<Shard, undefined>;
}

/** The documents of a dataset in write order, ending with the root. A generator bounds memory. */
export type PreparedCommit = Iterable<OutputFile | { readonly root: Uint8Array }>;

export interface StoredRoot extends ObjectContent {
  readonly uri: string;
  /** Undefined if rootlast did not write the root. */
  readonly provenance: Provenance | undefined;
}

/** What `prepareCommit` needs in addition to the shards. Only `now` is set for every format. */
export interface CommitInputs {
  /** Epoch milliseconds. */
  readonly now: number;
  /** The table version that the commit follows. */
  readonly previous?: Snapshot | undefined;
  readonly deltaSchema?: string;
  /** The Delta Lake statistics of the added files, by published path. Any may be absent. */
  readonly statistics?: ReadonlyMap<string, string>;
}

/** A directory that attempts cannot add to: publication moves the committed files into it. */
export interface DataDirectory {
  /** Ends in a slash, as does `attemptsPrefix`. */
  readonly prefix: string;
  /** The plan's `output.uri`, to which the paths in receipts are relative. */
  readonly attemptsPrefix: string;
  /** Whether readers list the directory, so that it must have no file that the root omits. */
  readonly isExclusive: boolean;
  getPublishedPath(receiptPath: string): string;
  /** Accepts a published path or one under `attemptsPrefix`. Undefined for any other. */
  getReceiptPath(path: string): string | undefined;
  /** The published paths that must exist before `root` is committed. */
  listAddedPaths(root: Uint8Array): IteratorObject<string, undefined>;
}

/** A format applied to one run's output. */
export interface OutputLayout {
  readonly output: OutputSpec;
  /** The directory that the run claims: empty, or ending in a slash. */
  readonly claimPrefix: string;
  /** Where `commit` writes this run's root, or the first root of a versioned table. */
  readonly rootPath: string;
  /** For an attachment, the snapshot that it is valid for. */
  readonly sourceSnapshotId?: string;
  /** Whether each sample gives exactly one record. */
  readonly oneRecordPerSample: boolean;
  /** Undefined if an attempt may write any number of objects. */
  readonly objectsPerAttempt: number | undefined;
  /** Cover the objects of every attempt, and are split for concurrent listing. */
  readonly objectPrefixes: readonly string[];
  /** Cover the files that `prepareCommit` yields before the root. */
  readonly documentPrefixes: readonly string[];
  /** Undefined if the objects are published where the attempts wrote them. */
  readonly dataDirectory?: DataDirectory;
  getOwnerKey(workId: string, attempt: number): string;
  /** The `getOwnerKey` of the only attempt that may write `path`, if there is one. */
  getPathOwner(path: string): string | undefined;
  /** The receipt path of a copy of `sourcePath`, which another dataset of this format published. */
  getCopyPath?(sourcePath: string, workId: string, attempt: number): string | undefined;
  /** The table version that a root commits. */
  getVersionNumber?(root: Uint8Array): number;
  /** The attempt number in an owner key. Absent if that key is a hash. */
  parseAttemptNumber?(ownerKey: string): number;
  /** Throws `PermanentError` if existing data, other than a root, prevents the commit. */
  checkAvailable?(objects: ObjectStore, isReplacing: boolean): Promise<void>;
  /** Pure and deterministic. */
  prepareCommit(
    shards: CommittedShards,
    provenance: Provenance,
    inputs: CommitInputs,
  ): PreparedCommit;
  /** Idempotent. Makes the dataset visible, and returns the root's URI. */
  commit(root: Uint8Array, objects: ObjectStore, replacement?: Replacement): Promise<string>;
  /** The temporary files that `commit` may write while it replaces `previous`. */
  listSwapPaths?(previous: StoredRoot): string[];
  /** Reads the root at `rootPath`, or the latest root of a versioned table. */
  readRoot(objects: ObjectStore): Promise<StoredRoot | undefined>;
  /** Reads the root that readers use, for a format in which writing `rootPath` does not decide it. */
  readVisibleRoot?(objects: ObjectStore): Promise<StoredRoot | undefined>;
}

/** Allows a commit to supersede an earlier publication. */
interface Replacement {
  /** The root at `rootPath` to overwrite, if there is one. */
  readonly previous: StoredRoot | undefined;
}

export interface Detachment {
  /** The format's own documents that can be deleted once the dataset has been replaced. */
  readonly obsoletePaths: readonly string[];
  apply(): Promise<void>;
}

/** Implemented by a format whose publications are added, by name, to a published dataset. */
export interface AttachmentType {
  /** The directory that contains every attachment of this type. */
  readonly prefix: string;
  getClaimPrefix(name: string): string;
  readParts(reader: DocumentReader, snapshot: Snapshot): Promise<Map<string, SnapshotPart>>;
  /** Only reads. `ownPrefixes` has the claim prefixes of the attachments that rootlast wrote. */
  prepareDetach(
    datasetUri: string,
    names: readonly string[],
    ownPrefixes: ReadonlySet<string>,
    context: { readonly objects: ObjectStore; readonly log: Log },
  ): Promise<Detachment>;
}

export interface DatasetSummary {
  readonly snapshotId: string;
  readonly recordCount: number;
}

/** The field `fault` is part of the result of `verify`. */
export interface IntegrityError {
  readonly path: string;
  readonly fault: string;
}

/** The objects that one root references. */
export interface SnapshotPart {
  readonly claimPrefix: string;
  readonly provenance: Provenance | undefined;
  /** `statistics` is a Delta Lake file's `stats` text. */
  readonly objects: readonly (ObjectReference & { readonly statistics?: string | undefined })[];
  /** Files that only earlier versions of a table reference. They must not be deleted. */
  readonly retainedPaths?: readonly string[];
}

export interface Snapshot {
  /** Undefined for a format to which nothing can be attached. */
  readonly snapshotId?: string;
  readonly recordCount: number;
  readonly shardCount: number;
  /** Undefined if the documents are too corrupt to list the objects. */
  readonly part: SnapshotPart | undefined;
  /** Present for a format that has versions. */
  readonly table?: {
    readonly id: string;
    readonly version: number;
    readonly features: readonly string[];
  };
}

export interface DocumentReference {
  readonly path: string;
  readonly stored_bytes?: number;
  readonly optional?: true;
}

/** Reads the documents of one dataset, and records each missing or corrupt one as an error. */
export interface DocumentReader {
  /** Starts a download for a later read. It records nothing, so the path need not exist. */
  prefetch(path: string): void;
  readBytes(reference: DocumentReference): Promise<Uint8Array | undefined>;
  read<T>(
    reference: DocumentReference,
    schema: z.ZodType<T>,
  ): Promise<{ value: T; bytes: Uint8Array } | undefined>;
  reportError(path: string, message: string): undefined;
}

/** Python code that opens a table as a polars `LazyFrame`. */
export interface TableOpener {
  readonly packages: readonly string[];
  readonly imports: string;
  readonly expression: string;
}

export interface OutputFormat {
  /** The name for error messages, such as "Signal Dataset". */
  readonly displayName: string;
  /** What a generator returns. Undefined if `storage.backend` cannot select the format. */
  readonly recordType?: "signal" | "row";
  /** The column types that a row format can store. */
  readonly typeSystem?: "parquet" | "delta";
  /** Whether a Spark program of the user's can write its shards. */
  readonly acceptsSparkJobs: boolean;
  /** Whether a changed config commits a new version. Its layouts then have `getVersionNumber`. */
  readonly hasVersions?: true;

  getLayout(run: RunRef, output: OutputSpec): OutputLayout;
  /** Reads only the top-level documents. Undefined if no such dataset is published. */
  readSummary?(reader: DocumentReader): Promise<DatasetSummary | undefined>;
  /** Follows the root through every document. Undefined if the root is not of this format. */
  readSnapshot?(reader: DocumentReader): Promise<Snapshot | undefined>;
  /** Undefined unless the table's rows are exactly those of the snapshot's objects, in Parquet. */
  getTableOpener?(uri: string, snapshot: Snapshot): TableOpener | undefined;
  readonly attachment?: AttachmentType;
}
