import type { BucketStore } from "../../ports/object-store.ts";
import { memoizeAsync } from "../../util/concurrency.ts";

/** The Cloud Storage adapter. The first call imports the client library. */
export function createCloudStorageStore(): BucketStore {
  const getAdapter = memoizeAsync(async () =>
    (await import("./storage-adapter.ts")).createStorageAdapter(),
  );
  return {
    stat: async (uri) => (await getAdapter()).stat(uri),
    read: async (uri, options) => (await getAdapter()).read(uri, options),
    write: async (uri, bytes, ifGeneration) => (await getAdapter()).write(uri, bytes, ifGeneration),
    delete: async (uri, generation) => (await getAdapter()).delete(uri, generation),
    move: async (sourceUri, destinationUri) => (await getAdapter()).move(sourceUri, destinationUri),
    copy: async (...args) => (await getAdapter()).copy(...args),
    async *list(prefix) {
      yield* (await getAdapter()).list(prefix);
    },
  };
}
