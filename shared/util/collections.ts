/** Returns `[0, 1, …, count - 1]`. */
export function listIndices(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

export function* splitIntoChunks<T>(items: Iterable<T>, size: number): Generator<T[]> {
  let chunk: T[] = [];
  for (const item of items) {
    if (chunk.push(item) < size) continue;
    yield chunk;
    chunk = [];
  }
  if (chunk.length > 0) yield chunk;
}

export function sumBy<T>(items: readonly T[], getValue: (item: T) => number): number {
  return items.reduce((total, item) => total + getValue(item), 0);
}

export function takeLastWhile<T>(items: readonly T[], predicate: (item: T) => boolean): T[] {
  return items.slice(items.findLastIndex((item) => !predicate(item)) + 1);
}
