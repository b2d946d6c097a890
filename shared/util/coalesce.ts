interface KeyQueue<Item, Result> {
  /** Settles when the last scheduled call of the handler has finished. */
  tail: Promise<unknown>;
  /** The call that has not started yet, and still accepts items. */
  pending: { readonly items: Item[]; readonly result: Promise<Result> } | undefined;
}

/**
 * Runs `handler` serially for each `context` and `key`. Items that arrive during one call are
 * passed together to the next, so no caller gets the result of a call that started before it.
 */
export function coalesceByKey<Context extends object, Item, Result = void>(
  handler: (key: string, items: readonly Item[], context: Context) => Promise<Result>,
): (key: string, item: Item, context: Context) => Promise<Result> {
  const getQueues = createPerInstanceMap<KeyQueue<Item, Result>>();
  return (key, item, context) => {
    const queues = getQueues(context);
    const queue = queues.get(key) ?? { tail: Promise.resolve(), pending: undefined };
    queues.set(key, queue);
    if (queue.pending === undefined) {
      const items: Item[] = [];
      const result = queue.tail.then(async () => {
        queue.pending = undefined;
        try {
          return await handler(key, items, context);
        } finally {
          if (queue.pending === undefined) queues.delete(key);
        }
      });
      queue.pending = { items, result };
      queue.tail = result.catch(() => undefined);
    }
    queue.pending.items.push(item);
    return queue.pending.result;
  };
}

/** Returns a getter of one map for each `instance`, which is garbage-collected with it. */
export function createPerInstanceMap<Value>(): (instance: object) => Map<string, Value> {
  const maps = new WeakMap<object, Map<string, Value>>();
  return (instance) => {
    const map = maps.get(instance) ?? new Map<string, Value>();
    maps.set(instance, map);
    return map;
  };
}
