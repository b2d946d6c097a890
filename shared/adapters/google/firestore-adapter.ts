import {
  type DocumentSnapshot,
  FieldPath,
  FieldValue,
  Firestore,
  type Query as FirestoreQuery,
  Timestamp,
  type Transaction,
} from "@google-cloud/firestore";
import type {
  DocumentQuery,
  DocumentStore,
  DocumentWrite,
  Fields,
  StoredDocument,
} from "../../ports/document-store.ts";
import { PermanentError } from "../../util/errors.ts";
import { Grpc, hasCode, toAccessError, withRetries } from "./calls.ts";
import { getAuthClient } from "./credentials.ts";
import { getEmulatorUrl } from "./emulator.ts";

/** A commit can wait for a contended document, and a query can return megabytes. */
const TIMEOUT_MS = 30_000;

/**
 * Turns off the client's retry of a commit on UNAVAILABLE. If the first request was applied, the
 * retry would fail its precondition, and `commit` would return false for a write that succeeded.
 */
const METHOD_CONFIG = { timeout_millis: TIMEOUT_MS, retry_codes_name: "non_idempotent" };
const CLIENT_CONFIG = {
  interfaces: {
    "google.firestore.v1.Firestore": {
      retry_codes: { non_idempotent: [] },
      methods: { Commit: METHOD_CONFIG, BatchGetDocuments: METHOD_CONFIG, RunQuery: METHOD_CONFIG },
    },
  },
};

/** The content of a `revision`: the update time, and the names of the top-level fields. */
type Revision = [seconds: number, nanoseconds: number, ...fieldNames: string[]];

function toStoredDocument(snapshot: DocumentSnapshot): StoredDocument | undefined {
  const fields = snapshot.data();
  if (fields === undefined || snapshot.updateTime === undefined) return undefined;
  const { seconds, nanoseconds } = snapshot.updateTime;
  const revision: Revision = [seconds, nanoseconds, ...Object.keys(fields).toSorted()];
  return { path: snapshot.ref.path, fields, revision: JSON.stringify(revision) };
}

/**
 * `set()` takes no precondition, so a conditional replace is an `update()` that overwrites each
 * top-level field of `fields` and deletes the other fields of `revision`.
 */
function buildReplaceArguments(fields: Fields, revision: string) {
  const [seconds, nanoseconds, ...oldNames] = JSON.parse(revision) as Revision;
  const values = new Map(Object.entries(fields));
  // `update()` requires at least one field. Deleting a missing field changes nothing.
  const [first = "missing", ...others] = new Set([...oldNames, ...values.keys()]);
  const toPair = (name: string) => {
    const value = values.get(name);
    return [new FieldPath(name), value === undefined ? FieldValue.delete() : value] as const;
  };
  const precondition = { lastUpdateTime: new Timestamp(seconds, nanoseconds) };
  return [...toPair(first), ...others.flatMap(toPair), precondition] as const;
}

/** Omits maps without leaves, with which `set(…, { merge: true })` would erase the stored map. */
function omitEmptyMaps(fields: object): Fields {
  const entries = Object.entries(fields).flatMap(([key, value]: [string, unknown]) => {
    if (value === undefined) return [];
    if (typeof value !== "object" || value === null || Array.isArray(value)) return [[key, value]];
    const map = omitEmptyMaps(value);
    return Object.keys(map).length > 0 ? [[key, map]] : [];
  });
  return Object.fromEntries(entries) as Fields;
}

function addWrite(client: Firestore, transaction: Transaction, write: DocumentWrite): Transaction {
  const reference = client.doc(write.path);
  if ("delete" in write) return transaction.delete(reference);
  if ("merge" in write) {
    return transaction.set(reference, omitEmptyMaps(write.merge), { merge: true });
  }
  if (write.ifRevision === undefined) return transaction.set(reference, write.set);
  if (write.ifRevision === null) return transaction.create(reference, write.set);
  return transaction.update(reference, ...buildReplaceArguments(write.set, write.ifRevision));
}

function buildQuery(client: Firestore, query: DocumentQuery): FirestoreQuery {
  const { collection, where = [], orderBy, after, limit } = query;
  let result: FirestoreQuery = client.collection(collection);
  for (const { field, equals } of where) {
    result = result.where(new FieldPath(...field), "==", equals);
  }
  if (orderBy) result = result.orderBy(new FieldPath(orderBy.field), orderBy.direction);
  result = result.orderBy(FieldPath.documentId(), orderBy?.direction);
  if (after) result = result.startAfter(...(orderBy ? [after.value] : []), client.doc(after.path));
  return limit === undefined ? result : result.limit(limit);
}

function isPreconditionFailure(error: unknown): boolean {
  if (hasCode(error, Grpc.NOT_FOUND)) return !/database \S+ does not exist/.test(String(error));
  return hasCode(error, Grpc.ALREADY_EXISTS, Grpc.FAILED_PRECONDITION);
}

export async function createFirestoreAdapter(
  projectId: string,
  databaseId: string,
): Promise<DocumentStore> {
  const emulator = getEmulatorUrl("FIRESTORE_EMULATOR_HOST");
  // The client reads this variable itself, and accepts only `host:port`.
  if (emulator) process.env.FIRESTORE_EMULATOR_HOST = emulator.host;
  const client = new Firestore({
    projectId,
    databaseId,
    authClient: await getAuthClient(emulator),
    ignoreUndefinedProperties: true,
    clientConfig: CLIENT_CONFIG,
    // Without this, a read that fails permanently is retried twice, over about seven seconds.
    gaxServerStreamingRetries: true,
  });

  const database = `projects/${projectId}/databases/${databaseId}`;
  const createError = (cause: Error, remedy: string) =>
    new PermanentError(`Cannot use ${database}: ${cause.message}`, remedy, { cause });

  /** The client validates paths and values synchronously, and throws errors that have no code. */
  function buildRequest<T>(build: () => T): T {
    try {
      return build();
    } catch (error) {
      throw error instanceof Error ? createError(error, "Keep within Firestore's limits.") : error;
    }
  }

  function toPermanentError(error: Error): PermanentError | undefined {
    if (hasCode(error, Grpc.INVALID_ARGUMENT)) {
      return createError(error, "Keep within Firestore's limits.");
    }
    // The database does not exist, or a query has no index.
    if (hasCode(error, Grpc.NOT_FOUND, Grpc.FAILED_PRECONDITION)) {
      const remedy = "Apply the deployment's Terraform, and wait for its indexes to be built.";
      return createError(error, remedy);
    }
    return toAccessError(error, database, "roles/datastore.user");
  }

  /** The client already retries reads. */
  const readPolicy = { convertError: toPermanentError, isRetryable: () => false };

  return {
    async get(paths) {
      if (paths.length === 0) return [];
      const references = buildRequest(() => paths.map((path) => client.doc(path)));
      const snapshots = await withRetries(() => client.getAll(...references), readPolicy);
      return snapshots.map(toStoredDocument);
    },

    async commit(writes) {
      const isConditional = writes.some(
        (write) => "set" in write && write.ifRevision !== undefined,
      );
      const addWrites = async (transaction: Transaction) =>
        buildRequest(() => writes.forEach((write) => addWrite(client, transaction, write)));
      async function sendCommit() {
        try {
          // A transaction without reads is one request. Unlike `WriteBatch.commit()`, which always
          // retries, it follows `CLIENT_CONFIG`.
          await client.runTransaction(addWrites, { maxAttempts: 1 });
          return true;
        } catch (error) {
          if (isConditional && isPreconditionFailure(error)) return false;
          throw error;
        }
      }
      // Only these two codes guarantee that the commit was not applied.
      const isRetryable = (error: Error) =>
        !isConditional || hasCode(error, Grpc.ABORTED, Grpc.RESOURCE_EXHAUSTED);
      return withRetries(sendCommit, { convertError: toPermanentError, isRetryable });
    },

    async query(query) {
      const request = buildRequest(() => buildQuery(client, query));
      const { docs } = await withRetries(() => request.get(), readPolicy);
      return docs.flatMap((snapshot) => toStoredDocument(snapshot) ?? []);
    },
  };
}
