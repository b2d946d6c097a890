import pMap from "p-map";
import type { ObjectInfo, ObjectStore } from "./object-store.ts";

/** Concurrent requests for one operation. Stays below a new bucket's 1,000 writes a second. */
export const REQUEST_CONCURRENCY = 32;
/** Lower: queued listing pages survive a minor garbage collection and raise peak heap usage. */
const LISTING_CONCURRENCY = 16;

/** For content-addressed URIs, where an existing object already has these `bytes`. */
export async function writeIfAbsent(
  objects: ObjectStore,
  uri: string,
  bytes: Uint8Array,
): Promise<void> {
  await objects.write(uri, bytes, null);
}

/** Unlike `pMap`, keeps nothing for an item that is done. */
export async function forEachConcurrently<T>(
  items: IteratorObject<T>,
  sendRequest: (item: T) => Promise<unknown>,
): Promise<void> {
  const consumeItems = async (): Promise<void> => {
    // An error closes the generator, which also ends the other loops.
    for (const item of items) await sendRequest(item);
  };
  await Promise.all(Array.from({ length: REQUEST_CONCURRENCY }, consumeItems));
}

/** Lists `prefixes` concurrently, and calls `onPage` as each page arrives. */
export async function forEachPage(
  objects: ObjectStore,
  prefixes: readonly string[],
  onPage: (page: readonly ObjectInfo[]) => Promise<void> | void,
): Promise<void> {
  const listPrefix = async (prefix: string): Promise<void> => {
    for await (const page of objects.list(prefix)) await onPage(page);
  };
  await pMap(prefixes, listPrefix, { concurrency: LISTING_CONCURRENCY });
}

export async function listObjects(
  objects: ObjectStore,
  prefixes: readonly string[],
): Promise<ObjectInfo[]> {
  const pages: (readonly ObjectInfo[])[] = [];
  await forEachPage(objects, prefixes, (page) => void pages.push(page));
  return pages.flat();
}

export async function deleteObjects(
  objects: ObjectStore,
  infos: readonly ObjectInfo[],
): Promise<void> {
  await pMap(infos, ({ uri, generation }) => objects.delete(uri, generation), {
    concurrency: REQUEST_CONCURRENCY,
  });
}
