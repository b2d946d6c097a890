// The layout of formats whose shards are files in `data/`.
import type { DataDirectory, OutputLayout } from "../../extension/output-format.ts";
import { countShards, type OutputSpec } from "../../schema/spec.ts";
import { formatWorkId } from "../../schema/values.ts";
import { listIndices } from "../../util/collections.ts";

const DATA_PREFIX = "data/";
const ATTEMPTS_PREFIX = "_rootlast/attempts/";

/** Excludes names that start with `_` or `.`, such as Spark's `_SUCCESS` and `.crc` files. */
const NAME = String.raw`[^/_.\\\p{Cc}][^/\\\p{Cc}]*`;
/** `data/<work_id>/<attempt>/<directories><name>` */
const RECEIPT_PATH = new RegExp(String.raw`^data/(\d{8})/(\d+)/((?:${NAME}/)*)(${NAME})$`, "u");
/** `data/<directories><work_id>-<attempt>-<name>`, which keeps a job's partition directories. */
const PUBLISHED_PATH = new RegExp(String.raw`^data/((?:${NAME}/)*)(\d{8})-(\d+)-(${NAME})$`, "u");

type ShardLayout = Omit<OutputLayout, "prepareCommit" | "rootPath" | "commit" | "readRoot">;

function getReceiptPathOwner(receiptPath: string): string | undefined {
  const match = RECEIPT_PATH.exec(receiptPath);
  return match ? `${match[1]}/${match[2]}` : undefined;
}

function getReceiptPath(path: string): string | undefined {
  if (path.startsWith(ATTEMPTS_PREFIX)) return path.slice(ATTEMPTS_PREFIX.length);
  const [, directories, workId, attempt, name] = PUBLISHED_PATH.exec(path) ?? [];
  return name && `data/${workId}/${attempt}/${directories}${name}`;
}

function getPublishedPath(receiptPath: string): string {
  const match = RECEIPT_PATH.exec(receiptPath);
  return match ? `data/${match[3]}${match[1]}-${match[2]}-${match[4]}` : receiptPath;
}

/** Layout version 1: each attempt stays in `data/<work_id>/<attempt>/`. */
export function createInPlaceLayout(output: OutputSpec): ShardLayout {
  return {
    output,
    claimPrefix: "",
    oneRecordPerSample: false,
    objectsPerAttempt: undefined,
    // One prefix for each 1,000 work IDs.
    objectPrefixes: listIndices(Math.ceil(countShards(output) / 1000)).map(
      (index) => DATA_PREFIX + formatWorkId(index * 1000).slice(0, -3),
    ),
    documentPrefixes: [],
    getOwnerKey: (workId, attempt) => `${workId}/${attempt}`,
    getPathOwner: getReceiptPathOwner,
    parseAttemptNumber: (ownerKey) => Number(ownerKey.split("/")[1]),
  };
}

/** Layout version 2: attempts are written under `_rootlast/`, and committed ones move to `data/`. */
export function createMovingLayout(
  output: OutputSpec,
  options: Pick<DataDirectory, "isExclusive" | "listAddedPaths">,
): ShardLayout {
  const inPlace = createInPlaceLayout(output);
  return {
    ...inPlace,
    objectPrefixes: inPlace.objectPrefixes.map((prefix) => ATTEMPTS_PREFIX + prefix),
    getPathOwner: (path) => getReceiptPathOwner(getReceiptPath(path) ?? ""),
    getCopyPath(sourcePath, workId, attempt) {
      const name = PUBLISHED_PATH.exec(sourcePath)?.[4];
      return name && `${DATA_PREFIX}${workId}/${attempt}/${name}`;
    },
    dataDirectory: {
      ...options,
      prefix: DATA_PREFIX,
      attemptsPrefix: ATTEMPTS_PREFIX,
      getReceiptPath,
      getPublishedPath,
    },
  };
}
