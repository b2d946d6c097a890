import { randomUUID } from "node:crypto";
import type { protos } from "@google-cloud/firestore-api";
import protosJson from "@google-cloud/firestore-api/build/protos/protos.json" with { type: "json" };
import { status } from "@grpc/grpc-js";
import { encodeFields } from "./firestore-values.ts";
import type { Fields, StoredDocument, DocumentWrite } from "../../shared/ports/document-store.ts";
import { PermanentError } from "../../shared/util/errors.ts";
import { createDocumentLocks } from "./firestore-locks.ts";
import {
  type IndexConfig,
  requireKnownFields,
  parseDocumentPath,
  decodeQuery,
  requireIndex,
  throwUnimplemented,
  applyUpdate,
} from "./firestore-requests.ts";
import { createGrpcError, createStreamHandler, serveGrpc, createUnaryHandler } from "./grpc.ts";
import { createMemoryStore } from "./memory-documents.ts";

type BatchGetRequest = protos.google.firestore.v1.IBatchGetDocumentsRequest;
type CommitRequest = protos.google.firestore.v1.ICommitRequest;
type QueryRequest = protos.google.firestore.v1.IRunQueryRequest;
type TransactionId = Uint8Array | string | null | undefined;

/** Each commit advances the clock by one microsecond, so revisions map one-to-one to update times. */
function toTimestamp(revision: string) {
  const micros = Number(revision);
  return { seconds: 1_800_000_000 + Math.floor(micros / 1e6), nanos: (micros % 1e6) * 1000 };
}

function encodeDocument(database: string, { path, fields, revision }: StoredDocument) {
  const name = `${database}/documents/${path}`;
  return {
    name,
    fields: encodeFields(fields),
    createTime: toTimestamp("0"),
    updateTime: toTimestamp(revision),
  };
}

function checkPrecondition(
  { exists, updateTime }: protos.google.firestore.v1.IPrecondition,
  old: StoredDocument | undefined,
): void {
  if (exists === false && old)
    throw createGrpcError(status.ALREADY_EXISTS, "Document already exists");
  if (exists === true && !old) throw createGrpcError(status.NOT_FOUND, "No document to update");
  const stored = old && toTimestamp(old.revision);
  if (!updateTime) return;
  if (Number(updateTime.seconds) !== stored?.seconds || (updateTime.nanos ?? 0) !== stored.nanos) {
    throw createGrpcError(
      status.FAILED_PRECONDITION,
      "the stored version does not match the required base version",
    );
  }
}

/**
 * Firestore's gRPC service over the memory store: reads, commits, transactions and the queries of
 * the documents port. With `indexing`, it rejects a query that has no index.
 */
export async function startFirestore(indexing?: IndexConfig) {
  const store = createMemoryStore();
  const locks = createDocumentLocks();
  const transactions = new Map<string, object>();
  /** Requests, and billable operations. */
  const counts = { requests: 0, commits: 0, reads: 0, writes: 0, deletes: 0 };
  const getReadTime = () => toTimestamp(store.getLatestRevision());

  function beginTransaction(
    options: protos.google.firestore.v1.ITransactionOptions | null | undefined,
  ) {
    if (options?.readOnly) throwUnimplemented("read-only transactions");
    const id = randomUUID();
    transactions.set(id, {});
    return Buffer.from(id);
  }

  function getLockOwner(transaction: TransactionId): object {
    const owner = transactions.get(String(transaction));
    if (owner) return owner;
    throw createGrpcError(
      status.INVALID_ARGUMENT,
      "The referenced transaction has expired or is no longer valid.",
    );
  }

  async function batchGet(request: BatchGetRequest) {
    requireKnownFields(request, "database", "documents", "transaction", "newTransaction");
    const names = request.documents ?? [];
    const newTransactionId = request.newTransaction && beginTransaction(request.newTransaction);
    const transaction = newTransactionId ?? request.transaction;
    if (transaction) await locks.acquire(getLockOwner(transaction), names.map(parseDocumentPath));
    counts.reads += names.length;
    // Reversed, because Firestore does not guarantee the order.
    const responses = names.toReversed().map((name) => {
      const document = store.get(parseDocumentPath(name));
      const result = document
        ? { found: encodeDocument(request.database ?? "", document) }
        : { missing: name };
      return { ...result, readTime: getReadTime() };
    });
    return newTransactionId ? [{ transaction: newTransactionId }, ...responses] : responses;
  }

  async function runQuery(request: QueryRequest) {
    requireKnownFields(request, "parent", "structuredQuery");
    const query = decodeQuery(request);
    if (indexing) requireIndex(query, indexing);
    const database = request.parent?.split("/").slice(0, 4).join("/") ?? "";
    const responses = store
      .query(query)
      .map((stored) => ({ document: encodeDocument(database, stored) }));
    counts.reads += Math.max(1, responses.length);
    return (responses.length > 0 ? responses : [{}]).map((response) => ({
      ...response,
      readTime: getReadTime(),
    }));
  }

  async function commit(request: CommitRequest) {
    requireKnownFields(request, "database", "writes", "transaction");
    const owner = request.transaction ? getLockOwner(request.transaction) : {};
    const requestWrites = (request.writes ?? []).map((write) => ({
      write,
      path: parseDocumentPath(write.update?.name ?? write.delete),
    }));
    try {
      await locks.acquire(
        owner,
        requestWrites.map(({ path }) => path),
      );
      const results = new Map<string, Fields | undefined>();
      const writes = requestWrites.map(({ write, path }): DocumentWrite => {
        requireKnownFields(write, "update", "delete", "updateMask", "currentDocument");
        if (write.currentDocument && results.has(path))
          throwUnimplemented("a condition on a second write");
        checkPrecondition(write.currentDocument ?? {}, store.get(path));
        const old = results.has(path) ? results.get(path) : store.get(path)?.fields;
        const set = write.update ? applyUpdate(old, write) : undefined;
        results.set(path, set);
        return set ? { path, set } : { path, delete: true };
      });
      store.commit(writes);
      counts.commits += 1;
      for (const write of writes) counts["delete" in write ? "deletes" : "writes"] += 1;
      const writeResults = requestWrites
        .map(({ path }) => store.get(path))
        .map((stored) => (stored ? { updateTime: toTimestamp(stored.revision) } : {}));
      return { writeResults, commitTime: getReadTime() };
    } finally {
      locks.release(owner);
      transactions.delete(String(request.transaction));
    }
  }

  function rollback({ transaction }: { transaction: TransactionId }) {
    locks.release(getLockOwner(transaction));
    transactions.delete(String(transaction));
    return {};
  }

  const countRequests =
    <Request, Response>(handleRequest: (request: Request) => Response | Promise<Response>) =>
    async (request: Request) => {
      counts.requests += 1;
      try {
        return await handleRequest(request);
      } catch (error) {
        throw error instanceof PermanentError
          ? createGrpcError(status.INVALID_ARGUMENT, error.message)
          : error;
      }
    };

  const server = await serveGrpc(protosJson, {
    "google.firestore.v1.Firestore": {
      batchGetDocuments: createStreamHandler(countRequests(batchGet)),
      runQuery: createStreamHandler(countRequests(runQuery)),
      commit: createUnaryHandler(countRequests(commit)),
      rollback: createUnaryHandler(countRequests(rollback)),
      beginTransaction: createUnaryHandler(
        countRequests(({ options }: protos.google.firestore.v1.IBeginTransactionRequest) => ({
          transaction: beginTransaction(options),
        })),
      ),
    },
  });
  return { ...server, store, counts };
}
