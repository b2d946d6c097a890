import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { loadLocalWorker } from "../app/wiring.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { Provenance } from "../schema/output.ts";
import { ShowResponse } from "../schema/worker-responses.ts";
import { type Verification, verifyDataset } from "../services/maintain/verify.ts";
import { readDatasetSnapshot, readDatasetSummary } from "../store/datasets.ts";
import { sumBy } from "../util/collections.ts";
import { formatCommand } from "../util/shell.ts";
import { isGcsUri, isRelativePath, mapBucketUri, parseGcsUri } from "../util/uri.ts";
import { createValidationError } from "./errors.ts";
import type { Session } from "./session.ts";
import { describeTable, type TableDescription } from "./tables.ts";

export interface DatasetOptions {
  /** Resolve a `gs://` URI to the directory where a local run stores it. */
  readonly local?: boolean | undefined;
}

export interface ShowOptions extends DatasetOptions {
  /** How many of the first records to describe. */
  readonly count?: number | undefined;
  /** Also render them to this file. */
  readonly png?: string | undefined;
}

/** A dataset whose root lists its files. */
export interface FilesDescription {
  readonly format: "files" | "delta";
  readonly uri: string;
  /** Null for a format that has no versions. */
  readonly version: number | null;
  readonly record_count: number;
  readonly shard_count: number;
  readonly file_count: number;
  readonly bytes: number;
  readonly provenance: Provenance | null;
  /** The first `count` files. */
  readonly files: readonly { readonly path: string; readonly size: number }[];
  /** Null unless the files are a Parquet table. */
  readonly table: TableDescription | null;
}

export type DatasetDescription =
  (ShowResponse & { readonly format: "signal_dataset" }) | FilesDescription;

export async function verifyDatasetAt(
  session: Session,
  dataset: string,
  options: DatasetOptions,
): Promise<Verification> {
  const { uri, context } = await findDataset(session, dataset, options);
  return verifyDataset(uri, context);
}

export async function showDataset(
  session: Session,
  dataset: string,
  options: ShowOptions,
): Promise<DatasetDescription> {
  const { uri, context } = await findDataset(session, dataset, options);
  const { count = 8, png } = options;
  if (await readDatasetSummary(uri, context)) {
    const request = { uri, count, png: png === undefined ? null : resolve(png) };
    const response = await (await loadLocalWorker()).callWorker("show", request);
    return { format: "signal_dataset", ...ShowResponse.parse(response) };
  }

  const { format, recordCount, shardCount, parts, table } = await readDatasetSnapshot(uri, context);
  const [part] = parts;
  const paths = part?.objects.map(({ path }) => path) ?? [];
  if (!isRowFormat(format, context) || !part || !paths.every(isRelativePath)) {
    throw createValidationError(
      `No dataset can be read at ${uri}.`,
      `Name the directory that contains root.json or _delta_log. If this is it, \`${formatCommand("verify", uri)}\` lists the errors.`,
    );
  }
  if (png !== undefined)
    throw createValidationError("Only a Signal Dataset can be drawn.", "Omit --png.");
  const snapshot = { recordCount, shardCount, part, ...(table && { table }) };
  const opener =
    paths.length > 0 && context.registry.getFormat(format).getTableOpener?.(uri, snapshot);
  return {
    format,
    uri,
    version: table?.version ?? null,
    record_count: recordCount,
    shard_count: shardCount,
    file_count: part.objects.length,
    bytes: sumBy(part.objects, ({ stored_bytes }) => stored_bytes),
    provenance: part.provenance ?? null,
    files: part.objects
      .slice(0, count)
      .map(({ path, stored_bytes }) => ({ path, size: stored_bytes })),
    table: opener ? await describeTable({ uri, paths, recordCount }, opener, count) : null,
  };
}

function isRowFormat(
  name: string | null,
  { registry }: ServiceContext,
): name is FilesDescription["format"] {
  return name !== null && registry.getFormat(name).recordType === "row";
}

/** `dataset` is a dataset's directory, or the URI of its root. */
export async function findDataset(
  session: Session,
  dataset: string,
  { local }: DatasetOptions,
): Promise<{ uri: string; context: ServiceContext }> {
  const directory = dataset.replace(/(^|\/)root\.json$/, "$1");
  const localContext = await session.openLocal();
  if (!isGcsUri(directory)) return { uri: resolve(directory), context: localContext };
  const uri = parseGcsUri(directory);
  if (typeof uri !== "string") throw createValidationError(`${dataset} ${uri.cause}.`, uri.fix);

  const localPath = mapBucketUri(uri, localContext.environment.bucketDirectory);
  // With only local runs, the URI refers to what a local run wrote.
  return local || (!(await session.hasCloudRuns()) && existsSync(localPath))
    ? { uri: localPath, context: localContext }
    : { uri, context: await session.openCloud() };
}
