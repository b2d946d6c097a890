export interface ObjectInfo {
  readonly uri: string;
  readonly size: number;
  /** Opaque, and different for each write of the name. */
  readonly generation: string;
  /** Epoch milliseconds. */
  readonly updatedAt: number;
  /** A Cloud Storage listing includes the checksum; the file store has to read the file. */
  crc32c(): number | Promise<number>;
  /** Starts computing a local file's checksum, for a later `getPreparedCrc32c` call by any process. */
  prepareCrc32c?(): void;
  /** As `crc32c`, but does not read a file that is unchanged since its `prepareCrc32c` call. */
  getPreparedCrc32c?(): Promise<number>;
}

export interface ObjectContent {
  readonly bytes: Uint8Array;
  readonly generation: string;
}

export interface ReadOptions {
  readonly generation?: string;
  /** For a larger object, `read` throws `TooLargeError` without buffering all of it. */
  readonly maxBytes?: number;
  /** Reads only the last `tailBytes` bytes, at a cost that does not depend on the object's size. */
  readonly tailBytes?: number;
}

/** The file system operations that have no equivalent in a bucket. */
export interface Directories {
  /** Resolves the symbolic links in the existing part of `path`. */
  resolveLinks(path: string): string;
  /**
   * Swaps two directories atomically, if `requiredFile` exists. Returns false, and changes nothing,
   * if it does not, if `second` is a link, or if the file system cannot swap.
   */
  exchange(first: string, second: string, requiredFile: string): Promise<boolean>;
  /** The paths of the symbolic links directly in `directory`. */
  listLinks(directory: string): string[];
  /** Removes the empty ancestors of `path` that are below `baseDirectory`. */
  removeEmptyParents(path: string, baseDirectory: string): void;
}

/** Whole objects, named by `gs://` URI or absolute path. Writes are atomic. */
export interface ObjectStore {
  /** Present only if the objects are local files. */
  readonly directories?: Directories;
  stat(uri: string): Promise<ObjectInfo | undefined>;
  /** Undefined when the object, or that generation of it, does not exist. */
  read(uri: string, options?: ReadOptions): Promise<ObjectContent | undefined>;
  /**
   * Writes only if the live generation is `ifGeneration`, where null means no object. Returns the
   * new generation, or undefined if the precondition failed, which a retry of this write can cause.
   */
  write(uri: string, bytes: Uint8Array, ifGeneration: string | null): Promise<string | undefined>;
  /**
   * Renames an object atomically within its bucket or file system. Returns false if the source does
   * not exist or the destination does, which a retry of this move can cause.
   */
  move(sourceUri: string, destinationUri: string): Promise<boolean>;
  /** Pages of all objects whose URI starts with the text `prefix`, at any depth, unordered. */
  list(prefix: string): AsyncIterable<readonly ObjectInfo[]>;
  /** False when that generation is not the live one. */
  delete(uri: string, generation: string): Promise<boolean>;
  /**
   * Copies one generation on the server, unless `destination` exists. False if that generation does
   * not exist. A local file is cloned or linked, where the file system supports that.
   */
  copy?(source: string, generation: string, destination: string): Promise<boolean>;
}

export type BucketStore = ObjectStore & Required<Pick<ObjectStore, "copy">>;
