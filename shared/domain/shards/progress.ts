import { AttemptEntry, type Block, WORK_IDS_PER_BLOCK } from "../../schema/block.ts";
import type { Counters } from "../../schema/receipt.ts";
import type { Run } from "../../schema/run.ts";
import { formatWorkId, getAttemptBatchNumber } from "../../schema/values.ts";
import { formatRanges } from "../../util/ranges.ts";
import { getCodeId } from "../run/identity.ts";
import {
  type AttemptId,
  AttemptPage,
  type CommittedAttempt,
  CommittedAttempts,
} from "./committed-attempts.ts";

export type { AttemptId, CommittedAttempt };

/** `attempt` and `errorSignature` are those of the work ID's latest failure. */
export interface FailingShard extends AttemptId {
  readonly errorSignature: string;
  readonly attemptCount: number;
}

/** The aggregate of some or all of a run's blocks. Lists are sorted by shard index. */
export interface ShardProgress {
  readonly committed: CommittedAttempts;
  /** The other valid successful attempts: lower ones, and those with an older schema. */
  readonly superseded: readonly CommittedAttempt[];
  /** The highest among the valid successful attempts, or 0 for a run that has no table. */
  readonly schemaVersion: number;
  /** The batch that last widened the schema, which reduces `committed`. 0 if none did. */
  readonly schemaChangeBatchNumber: number;
  /** Failed since the last resume, with no committed attempt. */
  readonly failing: readonly FailingShard[];
  /** Failed at any time, with a committed attempt. */
  readonly recovered: readonly FailingShard[];
  /** Tokens are summed over all attempts, since all were billed, and rows over committed ones. */
  readonly counters: Counters;
  /** The tokens that `retry.max_cost_usd` counts. */
  readonly tokensSinceResume: Counters;
  /** An attempt whose receipt or objects were invalid, if there is one. */
  readonly unusable: (AttemptId & { readonly isInvalidated: boolean }) | undefined;
}

const TOKEN_COUNTERS = ["input_tokens", "output_tokens"] as const;
const ROW_COUNTERS = ["skipped_rows", "failed_rows", "blocked_rows", "cut_off_rows"] as const;

export const MAX_REPORTED_RANGES = 12;

export function formatAttemptKey({ index, attempt }: AttemptId): string {
  return `${formatWorkId(index)}_${attempt}`;
}

export function parseAttemptKey(key: string): AttemptId {
  return { index: Number(key.slice(0, 8)), attempt: Number(key.slice(9)) };
}

export function getBlockNumber(shardIndex: number): number {
  return Math.floor(shardIndex / WORK_IDS_PER_BLOCK);
}

export function countBlocks(run: Run): number {
  return Math.ceil(run.work.total / WORK_IDS_PER_BLOCK);
}

type Success = CommittedAttempt & { readonly counters?: Counters | undefined };

/** The best attempt of each work ID in one block, among those with the block's latest schema. */
interface BlockSelection {
  readonly page: AttemptPage;
  readonly rowCounters: Counters;
  /** The lowest attempt number that has the page's schema. */
  readonly firstAttempt: number;
}

/** Aggregates blocks one at a time, in order of their numbers, and keeps no reference to them. */
export class ProgressBuilder {
  readonly #run: Run;
  readonly #codeIds: ReadonlySet<string>;
  readonly #selections: BlockSelection[] = [];
  readonly #superseded: CommittedAttempt[] = [];
  readonly #failuresSinceResume = new Map<number, FailingShard>();
  readonly #allFailures = new Map<number, FailingShard>();
  readonly #tokens: Counters = {};
  readonly #tokensSinceResume: Counters = {};
  #unusable: ShardProgress["unusable"];

  constructor(run: Run) {
    this.#run = run;
    this.#codeIds = new Set(run.codes.map(getCodeId));
  }

  addBlock(block: Block): void {
    const { counts_after_batch } = this.#run;
    const successes: Success[] = [];
    for (const [key, text] of Object.entries(block.attempts)) {
      const { index, attempt } = parseAttemptKey(key);
      const entry = AttemptEntry.parse(JSON.parse(text));
      if ("invalid" in entry) {
        this.#unusable = { index, attempt, isInvalidated: false };
        continue;
      }
      const isSinceResume =
        counts_after_batch === 0 || getAttemptBatchNumber(attempt) > counts_after_batch;
      addCounters(this.#tokens, entry.counters, TOKEN_COUNTERS);
      if (isSinceResume) addCounters(this.#tokensSinceResume, entry.counters, TOKEN_COUNTERS);
      if ("error" in entry) {
        addFailure(this.#allFailures, { index, attempt }, entry.error);
        if (isSinceResume) addFailure(this.#failuresSinceResume, { index, attempt }, entry.error);
      } else if (key in block.struck) {
        this.#unusable = { index, attempt, isInvalidated: true };
      } else if (this.#codeIds.has(entry.code)) {
        const { records, sizes, checksums, code, schema, profile, owner, counters } = entry;
        successes.push({
          index,
          attempt,
          records,
          sizes,
          checksums,
          code,
          schema,
          profile,
          owner,
          counters,
        });
      }
    }
    this.#selectAttempts(successes);
  }

  #selectAttempts(successes: Success[]): void {
    const schemaVersion = successes.reduce(
      (highest, { schema = 0 }) => Math.max(highest, schema),
      0,
    );
    const selected: Success[] = [];
    const rowCounters: Counters = {};
    let firstAttempt = Infinity;
    for (const success of successes.sort((a, b) => a.index - b.index || b.attempt - a.attempt)) {
      const hasLatestSchema = (success.schema ?? 0) === schemaVersion;
      if (hasLatestSchema) firstAttempt = Math.min(firstAttempt, success.attempt);
      if (hasLatestSchema && selected.at(-1)?.index !== success.index) {
        selected.push(success);
        addCounters(rowCounters, success.counters, ROW_COUNTERS);
      } else {
        this.#superseded.push(success);
      }
    }
    this.#selections.push({ page: new AttemptPage(selected), rowCounters, firstAttempt });
  }

  buildProgress(): ShardProgress {
    const schemaVersion = Math.max(0, ...this.#selections.map(({ page }) => page.schemaVersion));
    const { current = [], outdated = [] } = Object.groupBy(this.#selections, ({ page }) =>
      page.schemaVersion === schemaVersion ? "current" : "outdated",
    );
    const committed = new CommittedAttempts(
      current.map(({ page }) => page),
      this.#run.work.total,
    );
    const counters = { ...this.#tokens };
    for (const { rowCounters } of current) addCounters(counters, rowCounters, ROW_COUNTERS);
    const firstAttempt = Math.min(...current.map((selection) => selection.firstAttempt));
    const listFailures = (failures: Map<number, FailingShard>, isCommitted: boolean) =>
      [...failures.values()]
        .filter(({ index }) => committed.has(index) === isCommitted)
        .sort((a, b) => a.index - b.index);
    return {
      committed,
      superseded: this.#superseded
        .concat(outdated.flatMap(({ page }) => page.listAttempts()))
        .sort((a, b) => a.index - b.index || a.attempt - b.attempt),
      schemaVersion,
      schemaChangeBatchNumber: schemaVersion > 1 ? getAttemptBatchNumber(firstAttempt) : 0,
      failing: listFailures(this.#failuresSinceResume, false),
      recovered: listFailures(this.#allFailures, true),
      counters,
      tokensSinceResume: this.#tokensSinceResume,
      unusable: this.#unusable,
    };
  }
}

function addCounters(
  total: Counters,
  addend: Counters | undefined,
  names: readonly (keyof Counters)[],
): void {
  if (addend === undefined) return;
  for (const name of names) {
    const value = addend[name];
    if (value !== undefined) total[name] = (total[name] ?? 0) + value;
  }
}

function addFailure(
  failures: Map<number, FailingShard>,
  id: AttemptId,
  errorSignature: string,
): void {
  const previous = failures.get(id.index);
  const latest = previous && previous.attempt > id.attempt ? previous : { ...id, errorSignature };
  failures.set(id.index, { ...latest, attemptCount: (previous?.attemptCount ?? 0) + 1 });
}

export function listMissingShards(run: Run, { committed }: ShardProgress): number[] {
  const missing: number[] = [];
  for (let index = 0; index < run.work.total; index++) {
    if (!committed.has(index)) missing.push(index);
  }
  return missing;
}

export function listExhaustedShards(run: Run, { failing }: ShardProgress): FailingShard[] {
  return failing.filter(({ attemptCount }) => attemptCount >= run.spec.retry.shard_tries);
}

export function formatShardRanges(shards: readonly AttemptId[]): string {
  const indices = shards.map(({ index }) => index);
  return formatRanges(indices, MAX_REPORTED_RANGES);
}
