/** A Mulberry32 pseudorandom generator: the sequence depends only on `seed`. */
export function createRandom(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  function nextFloat(): number {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), 1 | state);
    bits = (bits + Math.imul(bits ^ (bits >>> 7), 61 | bits)) ^ bits;
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }
  /** An integer in [0, limit). */
  const nextInt = (limit: number) => Math.floor(nextFloat() * limit);
  return {
    nextInt,
    nextBoolean: (probability: number) => nextFloat() < probability,
    pickItem: <T>(items: readonly T[]): T => items[nextInt(items.length)]!,
    removeItem: <T>(items: T[]): T => items.splice(nextInt(items.length), 1)[0]!,
  };
}
export type Random = ReturnType<typeof createRandom>;
