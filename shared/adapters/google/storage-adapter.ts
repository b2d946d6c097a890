import { extname } from "node:path";
import { crc32c } from "node:zlib";
import { type Bucket, type File, type FileMetadata, Storage } from "@google-cloud/storage";
import type {
  BucketStore,
  ObjectContent,
  ObjectInfo,
  ReadOptions,
} from "../../ports/object-store.ts";
import { PermanentError, TooLargeError } from "../../util/errors.ts";
import { hasCode, SIGN_IN_REMEDY, toCredentialsError, withRetries } from "./calls.ts";
import { getAuthClient, PLACEHOLDER_PROJECT_ID } from "./credentials.ts";
import { getEmulatorUrl } from "./emulator.ts";

/** Timeout of a metadata request, and the longest gap between two chunks of a download. */
const REQUEST_TIMEOUT_MS = 20_000;
/** Each multiple of this size adds `REQUEST_TIMEOUT_MS` to an upload's timeout: 100 kB/s. */
const UPLOAD_BYTES_PER_TIMEOUT = 2_000_000;
/** Total timeout of a download, whose size is unknown until the response headers arrive. */
const DOWNLOAD_TIMEOUT_MS = 3_600_000;
/** A copy between locations or storage classes takes several requests, each with this timeout. */
const COPY_TIMEOUT_MS = 120_000;
const PAGE_SIZE = 1000;
const INFO_FIELDS = "name,size,generation,updated,crc32c";

/** Lets a browser display these objects instead of downloading them. */
const CONTENT_TYPES: Record<string, string> = {
  ".json": "application/json",
  ".txt": "text/plain; charset=utf-8",
};

function createUriError(uri: string): PermanentError {
  return new PermanentError(
    `${uri} is not a Cloud Storage object URI`,
    "Use the form gs://bucket/name.",
  );
}

function parseUri(uri: string): { bucket: string; name: string } {
  const [, bucket, name = ""] = /^gs:\/\/([a-z0-9][\w.-]+)(?:\/(.*))?$/s.exec(uri) ?? [];
  if (bucket === undefined) throw createUriError(uri);
  return { bucket, name };
}

function parseObjectName(uri: string): string {
  const { name } = parseUri(uri);
  // With one of these names, the request URL would address the bucket or its listing.
  if (["", ".", ".."].includes(name)) throw createUriError(uri);
  return name;
}

function toObjectInfo(bucket: string, metadata: FileMetadata): ObjectInfo {
  const { name, size = 0, generation, updated = "", crc32c: checksum = "" } = metadata;
  return {
    uri: `gs://${bucket}/${name}`,
    size: Number(size),
    generation: String(generation),
    updatedAt: Date.parse(updated),
    crc32c: () => Buffer.from(checksum, "base64").readUInt32BE(),
  };
}

function toPermanentError(error: Error, uri: string): PermanentError | undefined {
  const createError = (remedy: string) =>
    new PermanentError(`Cannot use ${uri}: ${error.message}`, remedy, { cause: error });
  const { bucket } = parseUri(uri);
  // A checksum mismatch also has status 400, but it is transient.
  if (hasCode(error, 400) && !/crc32c/i.test(error.message)) {
    return createError("Check the bucket name and the object name.");
  }
  if (hasCode(error, 401)) return createError(SIGN_IN_REMEDY);
  if (hasCode(error, 403)) {
    return createError(`Grant the caller access to objects in gs://${bucket}.`);
  }
  if (hasCode(error, 404)) {
    const remedy = "Create it, or correct its name.";
    return new PermanentError(`The bucket ${bucket} does not exist`, remedy, { cause: error });
  }
  return toCredentialsError(error);
}

/**
 * Retries `request`, and resolves to undefined if it fails with one of `expectedStatuses`. Every
 * request of this adapter is a read or has a precondition, so it is safe to retry.
 */
function sendRequest<T>(
  uri: string,
  expectedStatuses: readonly number[],
  request: () => Promise<T>,
): Promise<T | undefined> {
  const attemptRequest = () =>
    request().catch((error: unknown) => {
      if (hasCode(error, ...expectedStatuses)) return undefined;
      throw error;
    });
  return withRetries(attemptRequest, { convertError: (error) => toPermanentError(error, uri) });
}

async function downloadObject(
  file: File,
  uri: string,
  { maxBytes = Infinity, tailBytes }: ReadOptions,
): Promise<ObjectContent> {
  // A negative `end` requests a suffix range.
  const stream = file.createReadStream({ validation: false, end: tailBytes && -tailBytes });
  const idleTimer = setTimeout(() => {
    stream.destroy(new Error(`Reading ${uri} received no data for ${REQUEST_TIMEOUT_MS} ms`));
  }, REQUEST_TIMEOUT_MS);
  let generation = "";
  let storedSize = 0;
  stream.on("response", ({ headers }: { headers: Headers }) => {
    generation = headers.get("x-goog-generation") ?? "";
    storedSize = Number(headers.get("x-goog-stored-content-length"));
  });

  const chunks: Buffer[] = [];
  let byteCount = 0;
  try {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      idleTimer.refresh();
      byteCount += chunk.length;
      // `byteCount` exceeds `storedSize` for an object stored with gzip encoding.
      if (Math.max(byteCount, storedSize) > maxBytes) throw new TooLargeError(uri, maxBytes);
      chunks.push(chunk);
    }
  } catch (error) {
    // No range of an empty object is satisfiable (status 416), so read it without one.
    if (tailBytes === undefined || !hasCode(error, 416)) throw error;
    const content = await downloadObject(file, uri, { maxBytes });
    return { ...content, bytes: content.bytes.subarray(-tailBytes) };
  } finally {
    clearTimeout(idleTimer);
  }
  const start = Math.max(0, byteCount - (tailBytes ?? Infinity));
  return { bytes: Buffer.concat(chunks).subarray(start), generation };
}

/**
 * Only an overwrite needs the delete permission, which the service may check before the
 * precondition. For a create-only request, this error means that the object exists.
 */
function isOverwriteDenied(error: unknown): boolean {
  return hasCode(error, 403) && /storage\.objects\.delete/.test(String(error));
}

/** Resolves to the new generation. */
async function uploadObject(
  file: File,
  bytes: Uint8Array,
  ifGenerationMatch: string,
): Promise<string> {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(crc32c(bytes));
  await file.save(bytes, {
    resumable: false,
    preconditionOpts: { ifGenerationMatch },
    contentType: CONTENT_TYPES[extname(file.name)] ?? "application/octet-stream",
    // The service checks `crc32c` and rejects a corrupt upload. Client-side validation is off
    // because, after a mismatch, it deletes the object without a precondition.
    metadata: { crc32c: checksum.toString("base64") },
    validation: false,
  });
  return String(file.metadata.generation);
}

/**
 * When a request fails, gaxios searches its body for credentials with `forEach`. For a `Buffer`
 * that is a call per byte: half a second for each megabyte of an upload whose object exists.
 */
const BINARY_BODY_INTERCEPTOR: Storage["interceptors"][number] = {
  async resolved(options) {
    const { body } = options;
    if (!Buffer.isBuffer(body)) return options;
    return { ...options, body: new DataView(body.buffer, body.byteOffset, body.length) };
  },
};

export async function createStorageAdapter(): Promise<BucketStore> {
  const emulator = getEmulatorUrl("STORAGE_EMULATOR_HOST");
  // The client also reads this variable, and requires a scheme in it.
  if (emulator) process.env.STORAGE_EMULATOR_HOST = emulator.origin;
  const options = {
    projectId: PLACEHOLDER_PROJECT_ID,
    authClient: await getAuthClient(emulator),
    retryOptions: { autoRetry: false },
    interceptors_: [BINARY_BODY_INTERCEPTOR],
    ...(emulator && { apiEndpoint: emulator.origin }),
  };

  /** The timeout is a client option, so there is one client per timeout. They share sockets. */
  const buckets = new Map<string, Bucket>();
  function openBucket(uri: string, timeout = REQUEST_TIMEOUT_MS): Bucket {
    const name = parseUri(uri).bucket;
    const key = `${name}/${timeout}`;
    const bucket = buckets.get(key) ?? new Storage({ ...options, timeout }).bucket(name);
    buckets.set(key, bucket);
    return bucket;
  }

  /** Separate from `list`, whose generator frame would keep each response alive for a page more. */
  async function listPage(prefix: string, pageToken: string | undefined) {
    const bucket = openBucket(prefix);
    const query = {
      prefix: parseUri(prefix).name,
      pageToken,
      maxResults: PAGE_SIZE,
      // With `fields`, the client returns plain metadata and constructs no `File` objects.
      fields: `nextPageToken,items(${INFO_FIELDS})`,
      prettyPrint: false,
    };
    const [items = [], nextQuery] =
      (await sendRequest(prefix, [], () => bucket.getFiles(query))) ?? [];
    return {
      infos: items.map((item) => toObjectInfo(bucket.name, item as unknown as FileMetadata)),
      nextPageToken: (nextQuery as typeof query | null)?.pageToken,
    };
  }

  return {
    async stat(uri) {
      const file = openBucket(uri).file(parseObjectName(uri));
      const response = await sendRequest(uri, [404], () =>
        file.getMetadata({ fields: INFO_FIELDS }),
      );
      return response && toObjectInfo(file.bucket.name, response[0]);
    },

    async read(uri, readOptions = {}) {
      const { generation } = readOptions;
      const file = openBucket(uri, DOWNLOAD_TIMEOUT_MS).file(parseObjectName(uri), { generation });
      return sendRequest(uri, [404], () => downloadObject(file, uri, readOptions));
    },

    async write(uri, bytes, ifGeneration) {
      const timeout =
        REQUEST_TIMEOUT_MS * (1 + Math.round(bytes.length / UPLOAD_BYTES_PER_TIMEOUT));
      const file = openBucket(uri, timeout).file(parseObjectName(uri));
      return sendRequest(uri, [412], () =>
        uploadObject(file, bytes, ifGeneration ?? "0").catch((error: unknown) => {
          if (ifGeneration === null && isOverwriteDenied(error)) return undefined;
          throw error;
        }),
      );
    },

    async copy(source, generation, destination) {
      const file = openBucket(source, COPY_TIMEOUT_MS).file(parseObjectName(source), {
        generation,
      });
      const target = openBucket(destination).file(parseObjectName(destination));
      const response = await sendRequest(source, [404], () =>
        file
          .copy(target, { preconditionOpts: { ifGenerationMatch: "0" } })
          .catch((error: unknown) => {
            if (hasCode(error, 412) || isOverwriteDenied(error)) return "exists";
            throw error;
          }),
      );
      return response !== undefined;
    },

    async *list(prefix) {
      let pageToken: string | undefined;
      do {
        const page = await listPage(prefix, pageToken);
        // An empty page can still have a `nextPageToken`.
        yield page.infos;
        pageToken = page.nextPageToken;
      } while (pageToken);
    },

    async move(sourceUri, destinationUri) {
      const source = openBucket(sourceUri).file(parseObjectName(sourceUri));
      const destination = source.bucket.file(parseObjectName(destinationUri));
      const response = await sendRequest(sourceUri, [404, 412], () =>
        source
          .moveFileAtomic(destination, { preconditionOpts: { ifGenerationMatch: 0 } })
          .catch(async (error: unknown) => {
            // The permission may also be missing for the source, which must be reported.
            if (isOverwriteDenied(error) && (await destination.exists())[0]) return undefined;
            throw error;
          }),
      );
      return response !== undefined;
    },

    async delete(uri, generation) {
      // A `File` with `generation` would delete that version permanently, despite object versioning.
      const file = openBucket(uri).file(parseObjectName(uri));
      const response = await sendRequest(uri, [404, 412], () =>
        file.delete({ ifGenerationMatch: generation }),
      );
      return response !== undefined;
    },
  };
}
