const INTERVAL_MS = 300;

/**
 * Calls `onItem` immediately, unless it was called within `INTERVAL_MS`: such items are delivered
 * together. Receipts that arrive together share a commit, which dominates the cost of tiny shards.
 */
export function createThrottle<Item>(onItem: (item: Item) => void): {
  add: (item: Item) => void;
  flush: () => void;
} {
  const pendingItems: Item[] = [];
  let timer: NodeJS.Timeout | undefined;

  function flushItems(): void {
    clearTimeout(timer);
    timer = pendingItems.length > 0 ? setTimeout(flushItems, INTERVAL_MS).unref() : undefined;
    for (const item of pendingItems.splice(0)) onItem(item);
  }

  function addItem(item: Item): void {
    pendingItems.push(item);
    if (timer === undefined) flushItems();
  }

  return { add: addItem, flush: flushItems };
}
