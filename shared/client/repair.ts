// `repair` runs the user's code on this machine, and writes with the caller's credentials.
import { mkdtempDisposable, readFile } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import * as z from "zod";
import { loadLocalWorker } from "../app/wiring.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { IntegrityError } from "../extension/output-format.ts";
import { listObjects } from "../ports/object-operations.ts";
import { formatWorkId } from "../schema/values.ts";
import {
  type CorruptFile,
  type CorruptPart,
  findMatchingFile,
  groupByShard,
  readCorruptPart,
  replaceObject,
} from "../services/maintain/restore.ts";
import { verifyDataset } from "../services/maintain/verify.ts";
import { readDatasetSnapshot } from "../store/datasets.ts";
import { splitIntoChunks } from "../util/collections.ts";
import { type DatasetOptions, findDataset } from "./datasets.ts";
import { createWorkerPlan, writeInputDocuments } from "./dry-runs.ts";
import { createValidationError } from "./errors.ts";
import { loadRepairSources, type RepairSource, type SourceOptions } from "./repair-sources.ts";
import type { Session } from "./session.ts";

/** Bounds the temporary files of one worker process. */
const SHARDS_PER_PROCESS = 8;
const CHANGED_INPUT_CAUSE = "An input file of its shard has changed or been removed.";

const RepairResponse = z.object({ errors: z.record(z.string(), z.string()) });

export interface RepairOptions extends DatasetOptions, Pick<SourceOptions, "config"> {}

export interface RepairResult {
  readonly uri: string;
  readonly ok: boolean;
  readonly restored: readonly string[];
  /** Files that were regenerated with different content, and therefore not written. */
  readonly mismatched: readonly string[];
  /** Files that could not be regenerated. */
  readonly failed: readonly { readonly path: string; readonly cause: string }[];
  /** What `verify` reports afterwards. */
  readonly faults: readonly IntegrityError[];
}

type Outcome = "restored" | "mismatched" | { readonly cause: string };

interface Target extends CorruptPart {
  readonly uri: string;
  readonly context: ServiceContext;
}

export async function repairDataset(
  session: Session,
  dataset: string,
  options: RepairOptions,
): Promise<RepairResult> {
  const { uri, context } = await findDataset(session, dataset, options);
  const { format, parts, errors } = await readDatasetSnapshot(uri, context);
  if (format === null) {
    throw createValidationError(
      `No dataset can be read at ${uri}: ${errors.map(({ path, fault }) => `${path} ${fault}`).join(", ")}.`,
      "Name the directory that contains root.json or _delta_log. With run.splits, that is <storage.path>/<split>.",
    );
  }
  const before = await verifyDataset(uri, context);
  const outcomes = new Map<string, Outcome>();
  // The dataset's own part comes first, and an annotation set is regenerated from it.
  for (const part of before.ok ? [] : parts) {
    const corrupt = await readCorruptPart(uri, part, before.faults, context.objects);
    if (corrupt === undefined) continue;
    let { files } = corrupt;
    for await (const source of loadRepairSources(session, uri, corrupt.provenance, options)) {
      await restoreFiles(session, { ...corrupt, files, uri, context }, source, outcomes);
      files = files.filter(({ path }) => outcomes.get(path) !== "restored");
      if (files.length === 0) break;
    }
  }
  const paths = [...outcomes.keys()].toSorted();
  const restored = paths.filter((path) => outcomes.get(path) === "restored");
  const mismatched = paths.filter((path) => outcomes.get(path) === "mismatched");
  const failed = paths.flatMap((path) => {
    const outcome = outcomes.get(path);
    return typeof outcome === "object" ? { path, ...outcome } : [];
  });
  const { ok, faults } = restored.length > 0 ? await verifyDataset(uri, context) : before;
  return { uri, ok, restored, mismatched, failed, faults };
}

/** Regenerates the shards of `target.files`, and adds the outcome for each path to `outcomes`. */
async function restoreFiles(
  session: Session,
  target: Target,
  source: RepairSource,
  outcomes: Map<string, Outcome>,
): Promise<void> {
  const { spec, code, files, inputDocuments } = source;
  const { registry, objects } = target.context;
  const [{ callWorker }, local] = await Promise.all([loadLocalWorker(), session.openLocal()]);
  await using scratch = await mkdtempDisposable(join(tmpdir(), "rootlast-"));
  const plan = createWorkerPlan(spec, code, registry);
  if (inputDocuments) {
    await writeInputDocuments(scratch.path, inputDocuments);
    plan.scratch_uri = scratch.path;
  }
  const filesByShard = await groupByShard(target, source, registry);
  for (const { path } of filesByShard.get(undefined) ?? []) {
    outcomes.set(path, { cause: CHANGED_INPUT_CAUSE });
  }

  const restoreFile = async (file: CorruptFile, directory: string): Promise<Outcome> => {
    const match = await findMatchingFile(file, await listObjects(local.objects, [`${directory}/`]));
    if (match === undefined) return "mismatched";
    const uri = `${target.uri}/${file.path}`;
    const isWritten = await replaceObject(uri, await readFile(match.uri), objects);
    return isWritten ? "restored" : { cause: "Another writer changed it during the repair." };
  };
  const restoreShards = async (indices: readonly number[]): Promise<void> => {
    await using output = await mkdtempDisposable(join(scratch.path, "shards-"));
    const request = {
      plan,
      work_ids: indices.map(formatWorkId),
      directory: output.path,
      schema_entry: target.index?.table_schema ?? null,
    };
    const { errors } = RepairResponse.parse(await callWorker("repair", request, { files }));
    for (const index of indices) {
      const workId = formatWorkId(index);
      const cause = errors[workId];
      for (const file of filesByShard.get(index) ?? []) {
        const outcome = cause ? { cause } : await restoreFile(file, join(output.path, workId));
        outcomes.set(file.path, outcome);
      }
    }
  };
  const indices = [...filesByShard.keys()].filter((index) => index !== undefined);
  const options = { concurrency: availableParallelism() };
  await pMap(splitIntoChunks(indices, SHARDS_PER_PROCESS), restoreShards, options);
}
