import { createHash } from "node:crypto";
import type { Registry } from "../../extension/context.ts";
import type {
  CommitInputs,
  CommittedShard,
  CommittedShards,
  OutputFile,
  OutputLayout,
  PreparedCommit,
} from "../../extension/output-format.ts";
import type { Provenance } from "../../schema/output.ts";
import type { Run } from "../../schema/run.ts";
import type { Code } from "../../schema/spec.ts";
import { splitIntoChunks } from "../../util/collections.ts";
import { sha256 } from "../../util/hash.ts";
import { formatRanges } from "../../util/ranges.ts";
import type { CommittedAttempt } from "../shards/progress.ts";
import { getCodeId } from "./identity.ts";
import { getChecksumsPrefix } from "./locations.ts";
import { serializeSettings } from "./settings.ts";
import { getCurrentCode } from "./states.ts";

const SHARDS_PER_CHECKSUM_PAGE = 10_000;
const ATTEMPTS_PER_HASH_UPDATE = 1000;

export type VerifiedAttempt = Pick<CommittedAttempt, "attempt" | "code" | "profile"> &
  CommittedShard;

export interface VerifiedAttempts extends CommittedShards<VerifiedAttempt> {
  readonly codeIds: ReadonlySet<string>;
  /** The same attempts as `values`, and faster, since it omits their objects. */
  listAttempts(): IteratorObject<CommittedAttempt, undefined>;
}

/**
 * Yields every file that publishes `attempts`, the root last. The other files are named by a hash
 * of the attempts, so concurrent publishers write either identical bytes or different paths.
 */
export function* preparePublication(
  run: Run,
  layout: OutputLayout,
  attempts: VerifiedAttempts,
  inputs: CommitInputs,
  registry: Registry,
  observed: Pick<Provenance, "data_files" | "repeatable"> = {},
  generateShardIndex: (attemptsHash: string) => Iterable<OutputFile> = () => [],
): PreparedCommit {
  const provenance = { ...createProvenance(run, attempts, registry), ...observed };
  let pageNumber = 0;
  // Serializes `Checksums` directly: building an object with this many keys is slow.
  const pairsByShard = attempts
    .values()
    .map(({ objects }) =>
      objects.map(({ path, crc32c }) => `${JSON.stringify(path)}:${crc32c}`).join(),
    );
  for (const page of splitIntoChunks(pairsByShard, SHARDS_PER_CHECKSUM_PAGE)) {
    const pairs = page.filter((text) => text !== "");
    const path = `${getChecksumsPrefix(layout.claimPrefix)}${provenance.winners}-${pageNumber++}.json`;
    yield { path, bytes: Buffer.from(`{"version":1,"crc32c":{${pairs.join()}}}`) };
  }
  yield* generateShardIndex(provenance.winners);
  yield* layout.prepareCommit(attempts, provenance, inputs);
}

function createProvenance(run: Run, attempts: VerifiedAttempts, registry: Registry): Provenance {
  const usedCodes = run.codes.filter((code) => attempts.codeIds.has(getCodeId(code)));
  const formatWorkIds = (codeId: string): string =>
    formatRanges(
      attempts
        .listAttempts()
        .filter(({ code }) => code === codeId)
        .map(({ index }) => index),
    );
  return {
    ...registry.getTask(run.spec).describeRun(run.spec.task),
    ...describeCode(usedCodes.at(-1) ?? getCurrentCode(run)),
    version: 1,
    run_id: run.run_id,
    run_key: run.run_key,
    settings_sha256: sha256(serializeSettings(run.spec, registry)),
    winners: hashAttempts(attempts),
    ...(usedCodes.length > 1 && {
      codes: usedCodes.map((code) => ({
        ...describeCode(code),
        work_ids: formatWorkIds(getCodeId(code)),
      })),
    }),
  };
}

function hashAttempts(attempts: VerifiedAttempts): string {
  const hash = createHash("sha256");
  const digests = attempts
    .listAttempts()
    .map(({ attempt, checksums }) => `${attempt} ${checksums}`);
  let separator = "";
  for (const chunk of splitIntoChunks(digests, ATTEMPTS_PER_HASH_UPDATE)) {
    hash.update(separator + chunk.join());
    separator = ",";
  }
  return hash.digest("hex").slice(0, 16);
}

function describeCode(
  code: Code,
): Pick<Provenance, "code_sha256" | "image" | "worker_version" | "lock"> {
  const { hash, image, worker_version, lock } = code;
  return { code_sha256: hash, image, worker_version, ...(lock && { lock }) };
}
