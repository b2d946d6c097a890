import { zstdCompressSync, zstdDecompressSync } from "node:zlib";
import type { AttemptEntry } from "../../schema/block.ts";

export interface AttemptId {
  readonly index: number;
  readonly attempt: number;
}

/** A work ID's highest valid successful attempt that has the run's latest schema. */
export type CommittedAttempt = AttemptId &
  Omit<Extract<AttemptEntry, { records: number }>, "counters">;

type PackedAttempt = [
  index: number,
  attempt: number,
  records: number,
  sizes: string,
  checksums: string,
  codeIndex: number,
  profileIndex: number,
  owner?: string,
];

/** Attempts of one schema version, as compressed JSON outside the heap: about 25 bytes each, and not 250. */
export class AttemptPage {
  readonly indices: Uint32Array;
  readonly schemaVersion: number;
  readonly #codeIds: readonly string[];
  readonly #profiles: readonly (string | undefined)[];
  readonly #bytes: Buffer;

  constructor(attempts: readonly CommittedAttempt[]) {
    const codeIds = [...new Set(attempts.map(({ code }) => code))];
    const profiles = [...new Set(attempts.map(({ profile }) => profile))];
    const packed = attempts.map(
      ({ index, attempt, records, sizes, checksums, code, profile, owner }) => {
        const codeIndex = codeIds.indexOf(code);
        const fields: PackedAttempt = [
          index,
          attempt,
          records,
          sizes,
          checksums,
          codeIndex,
          profiles.indexOf(profile),
        ];
        return owner === undefined ? fields : [...fields, owner];
      },
    );
    this.indices = new Uint32Array(attempts.map(({ index }) => index));
    this.schemaVersion = attempts[0]?.schema ?? 0;
    this.#codeIds = codeIds;
    this.#profiles = profiles;
    // Copied, because the result is a view of a larger buffer.
    this.#bytes = Buffer.from(zstdCompressSync(JSON.stringify(packed)));
  }

  listAttempts(): CommittedAttempt[] {
    const packed: PackedAttempt[] = JSON.parse(zstdDecompressSync(this.#bytes).toString());
    const schema = this.schemaVersion || undefined;
    return packed.map(
      ([index, attempt, records, sizes, checksums, codeIndex, profileIndex, owner]) => {
        const profile = this.#profiles[profileIndex];
        const code = this.#codeIds[codeIndex] ?? "";
        return { index, attempt, records, sizes, checksums, code, schema, profile, owner };
      },
    );
  }
}

/** Iterates by shard index, if the pages and their attempts are in that order. */
export class CommittedAttempts {
  readonly size: number = 0;
  readonly #pages: readonly AttemptPage[];
  readonly #isCommitted: Uint8Array;

  constructor(pages: readonly AttemptPage[], shardCount: number) {
    this.#pages = pages;
    this.#isCommitted = new Uint8Array(shardCount);
    for (const { indices } of pages) {
      this.size += indices.length;
      for (const index of indices) this.#isCommitted[index] = 1;
    }
  }

  has(index: number): boolean {
    return this.#isCommitted[index] === 1;
  }

  *keys(): Generator<number> {
    for (const page of this.#pages) yield* page.indices;
  }

  /** Each iteration creates new objects. */
  *values(): Generator<CommittedAttempt> {
    for (const page of this.#pages) yield* page.listAttempts();
  }
}
