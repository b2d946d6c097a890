import type { DocumentStore } from "../../ports/document-store.ts";
import { memoizeAsync } from "../../util/concurrency.ts";

/** The Firestore adapter. The first call imports the client library. */
export function createFirestoreDocuments(project: string, databaseId: string): DocumentStore {
  const getAdapter = memoizeAsync(async () =>
    (await import("./firestore-adapter.ts")).createFirestoreAdapter(project, databaseId),
  );
  return {
    get: async (paths) => (await getAdapter()).get(paths),
    commit: async (writes) => (await getAdapter()).commit(writes),
    query: async (query) => (await getAdapter()).query(query),
  };
}
