import * as z from "zod";
import type { Registry, ServiceContext } from "../extension/context.ts";
import type {
  DatasetSummary,
  DocumentReader,
  DocumentReference,
  IntegrityError,
  OutputFormat,
  Snapshot,
  SnapshotPart,
} from "../extension/output-format.ts";
import type { ObjectContent, ObjectStore } from "../ports/object-store.ts";
import { parseJson } from "../util/json.ts";
import { isRelativePath } from "../util/uri.ts";

/** Exceeds the root of a million files. Signal Dataset's reader has a limit of 64 MiB. */
const MAX_DOCUMENT_BYTES = 256 * 1024 * 1024;

type DatasetStorage = Pick<ServiceContext, "objects" | "registry">;

class DatasetDocumentReader implements DocumentReader {
  readonly documentPaths = new Set<string>();
  readonly errors = new Map<string, IntegrityError>();
  readonly #uri: string;
  readonly #objects: ObjectStore;
  /** Formats take turns to examine the root, which is downloaded once. */
  #lastRead: { path: string; content: ObjectContent | undefined } | undefined;
  readonly #prefetches = new Map<string, Promise<ObjectContent | undefined>>();

  constructor(uri: string, objects: ObjectStore) {
    this.#uri = uri;
    this.#objects = objects;
  }

  #download(path: string): Promise<ObjectContent | undefined> {
    return this.#objects.read(`${this.#uri}/${path}`, { maxBytes: MAX_DOCUMENT_BYTES });
  }

  prefetch(path: string): void {
    // An error is thrown by the read, if there is one.
    this.#prefetches.getOrInsertComputed(path, () => this.#download(path)).catch(() => undefined);
  }

  async readBytes({
    path,
    stored_bytes,
    optional,
  }: DocumentReference): Promise<Uint8Array | undefined> {
    if (!isRelativePath(path)) return this.reportError(path, "is outside the dataset");
    if (this.#lastRead?.path !== path) {
      const download = this.#prefetches.get(path) ?? this.#download(path);
      this.#prefetches.delete(path);
      this.#lastRead = { path, content: await download };
    }
    const bytes = this.#lastRead.content?.bytes;
    if (bytes === undefined) return optional ? undefined : this.reportError(path, "is missing");
    this.documentPaths.add(path);
    if (stored_bytes !== undefined && bytes.length !== stored_bytes) {
      return this.reportError(path, `has ${bytes.length} bytes, not ${stored_bytes}`);
    }
    return bytes;
  }

  async read<T>(
    reference: DocumentReference,
    schema: z.ZodType<T>,
  ): Promise<{ value: T; bytes: Uint8Array } | undefined> {
    const bytes = await this.readBytes(reference);
    if (bytes === undefined) return undefined;
    const parsed = parseJson(schema, bytes);
    if ("value" in parsed) return { ...parsed, bytes };
    return this.reportError(reference.path, `is corrupt: ${parsed.error}`);
  }

  reportError(path: string, fault: string): undefined {
    this.errors.set(`${path} ${fault}`, { path, fault });
    return undefined;
  }
}

/** Undefined unless a dataset that has a summary is published at `uri`. */
export async function readDatasetSummary(
  uri: string,
  { objects, registry }: DatasetStorage,
): Promise<(DatasetSummary & { readonly format: string }) | undefined> {
  const reader = new DatasetDocumentReader(uri, objects);
  for (const [name, format] of Object.entries(registry.formats)) {
    const summary = await format.readSummary?.(reader);
    if (summary) return { ...summary, format: name };
  }
  return undefined;
}

export interface DatasetSnapshot {
  /** Null if no format recognizes the root. */
  readonly format: string | null;
  readonly recordCount: number;
  readonly shardCount: number;
  /** Present for a format that has versions. */
  readonly table?: Snapshot["table"];
  /** The dataset's own part, followed by those of its attachments. */
  readonly parts: readonly SnapshotPart[];
  readonly attachmentNames: readonly string[];
  readonly documentPaths: readonly string[];
  /** Documents that are missing, corrupt or inconsistent. */
  readonly errors: readonly IntegrityError[];
}

/** Reads every document that the root at `uri` references, directly or indirectly. */
export async function readDatasetSnapshot(
  uri: string,
  { objects, registry }: DatasetStorage,
): Promise<DatasetSnapshot> {
  const reader = new DatasetDocumentReader(uri, objects);
  const { format, snapshot } = await findSnapshot(reader, registry);
  if (format === null && reader.errors.size === 0) {
    reader.reportError([...reader.documentPaths].join(", "), "is corrupt: its format is unknown");
  }
  const attachments = new Map<string, SnapshotPart>();
  for (const candidate of Object.values(registry.formats)) {
    for (const [name, part] of (await candidate.attachment?.readParts(reader, snapshot)) ?? []) {
      attachments.set(name, part);
    }
  }
  return {
    format,
    recordCount: snapshot.recordCount,
    shardCount: snapshot.shardCount,
    ...(snapshot.table && { table: snapshot.table }),
    parts: snapshot.part ? [snapshot.part, ...attachments.values()] : [],
    attachmentNames: [...attachments.keys()],
    documentPaths: [...reader.documentPaths],
    errors: [...reader.errors.values()],
  };
}

/** Undefined if nothing of `format` is published at `uri`. */
export async function readFormatSnapshot(
  uri: string,
  format: OutputFormat,
  objects: ObjectStore,
): Promise<Snapshot | undefined> {
  return format.readSnapshot?.(new DatasetDocumentReader(uri, objects));
}

async function findSnapshot(
  reader: DatasetDocumentReader,
  registry: Registry,
): Promise<{ format: string | null; snapshot: Snapshot }> {
  for (const [name, format] of Object.entries(registry.formats)) {
    const otherFormatErrorKeys = [...reader.errors.keys()];
    const snapshot = await format.readSnapshot?.(reader);
    if (snapshot === undefined) continue;
    for (const key of otherFormatErrorKeys) reader.errors.delete(key);
    return { format: name, snapshot };
  }
  return { format: null, snapshot: { recordCount: 0, shardCount: 0, part: undefined } };
}
