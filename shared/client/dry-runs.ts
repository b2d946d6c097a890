// `preview` and `replay` run the user's code on this machine, and store nothing.
import { mkdir, mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadLocalWorker } from "../app/wiring.ts";
import { createFullPlan, toStagedCode } from "../domain/run/batch-plan.ts";
import { isGroup } from "../domain/run/group.ts";
import { getCurrentCode } from "../domain/run/states.ts";
import type { Registry } from "../extension/context.ts";
import type { InputDocument } from "../extension/inputs.ts";
import type { Plan } from "../schema/plan.ts";
import type { Code, OutputSpec, RunSpec } from "../schema/spec.ts";
import { formatWorkId } from "../schema/values.ts";
import {
  AnnotatePreview,
  GeneratePreview,
  ReplayResult,
  TransformPreview,
} from "../schema/worker-responses.ts";
import type { ValidatedCode } from "../services/submit/validate-code.ts";
import type { ValidatedConfig } from "../services/submit/validate-config.ts";
import { loadRun } from "../store/runs.ts";
import { sumBy } from "../util/collections.ts";
import {
  type ConfigOptions,
  loadConfig,
  type LoadedConfig,
  validateOffline,
  validateOnline,
} from "./config-source.ts";
import { createValidationError } from "./errors.ts";
import { findRun, type FoundRun, type RunOptions } from "./runs.ts";
import type { Session } from "./session.ts";
import { requireConfigForNewCode } from "./upload.ts";

export interface PreviewOptions extends ConfigOptions {
  readonly count: number;
}

export type Preview =
  | AnnotatePreview
  | TransformPreview
  | (GeneratePreview & {
      /** The config's annotation run, which can be previewed once the dataset is published. */
      readonly follow_up: {
        readonly run_id: string;
        readonly preview: AnnotatePreview | null;
      } | null;
    });

export interface ReplayOptions extends RunOptions {
  /** Only the sample with this index in the dataset. */
  readonly index?: number | undefined;
  /** Open Python's debugger, on this process's terminal, where the shard fails. */
  readonly pdb?: boolean | undefined;
  /** Use the current code instead of the run's staged copy. */
  readonly newCode?: boolean | undefined;
  /** The config beside that code, if it is not the one that the run was submitted with. */
  readonly config?: string | undefined;
}

export type RunnableCode = Pick<ValidatedCode, "code" | "files">;

export async function previewRun(
  session: Session,
  config: string,
  options: PreviewOptions,
): Promise<Preview> {
  const loaded = await loadConfig(session, config, options);
  const { context } = loaded;
  const { registry } = context;
  const runPreview = async (target: Pick<LoadedConfig, "source" | "context">): Promise<unknown> => {
    const { spec, code, files, inputDocuments = [] } = await validateOnline(target);
    const { callWorker } = await loadLocalWorker();
    await using scratch = await mkdtempDisposable(join(tmpdir(), "rootlast-"));
    await writeInputDocuments(scratch.path, inputDocuments);
    const plan = { ...createWorkerPlan(spec, code, registry), scratch_uri: scratch.path };
    return await callWorker("preview", { plan, count: options.count }, { files });
  };

  const previewFollowUp = async ({ spec, followUps: [followUp] }: ValidatedConfig) => {
    if (followUp === undefined) return null;
    const stored = await loadRun(spec.run_id, context).catch(() => undefined);
    const preview =
      stored?.run.state === "published"
        ? AnnotatePreview.parse(await runPreview({ source: followUp.source, context }))
        : null;
    return { run_id: followUp.run_id, preview };
  };

  const validated = await validateOffline(loaded);
  const { spec, members } = validated;
  if (members.length > 0) {
    const local = await loadConfig(session, config, { ...options, local: true });
    const previews: GeneratePreview[] = [];
    for (const { source } of (await validateOffline(local)).members) {
      previews.push(GeneratePreview.parse(await runPreview({ source, context: local.context })));
    }
    const [first] = members;
    const follow_up = first ? await previewFollowUp(first) : null;
    return { ...previews.reduce(addPreviews), follow_up };
  }
  const { format } = requireWorkerOutput(spec, registry);
  // Input files and an attachment's dataset are read at their real location.
  if ("inputs" in spec.task) return TransformPreview.parse(await runPreview(loaded));
  if (registry.getFormat(format).attachment) return AnnotatePreview.parse(await runPreview(loaded));
  const local = await loadConfig(session, config, { ...options, local: true });
  const preview = GeneratePreview.parse(await runPreview(local));
  return { ...preview, follow_up: await previewFollowUp(validated) };
}

export async function writeInputDocuments(
  scratchDirectory: string,
  documents: readonly InputDocument[],
): Promise<void> {
  await mkdir(join(scratchDirectory, "inputs"));
  for (const { sha256, bytes } of documents) {
    await writeFile(join(scratchDirectory, "inputs", `${sha256}.json`), bytes);
  }
}

function addPreviews(first: GeneratePreview, second: GeneratePreview): GeneratePreview {
  const samples = first.samples + second.samples;
  const seconds = sumBy(
    [first, second],
    (measurement) => measurement.seconds_per_sample * measurement.samples,
  );
  return {
    ...first,
    samples,
    seconds_per_sample: seconds / samples,
    core_hours: first.core_hours + second.core_hours,
    total_bytes: first.total_bytes + second.total_bytes,
    unrepeatable_indices: [
      ...new Set([...first.unrepeatable_indices, ...second.unrepeatable_indices]),
    ],
    fields: { ...first.fields, ...second.fields },
  };
}

export async function replayShard(
  session: Session,
  runId: string,
  shardIndex: number,
  options: ReplayOptions,
): Promise<ReplayResult> {
  const found = await findRun(session, runId, options);
  const { index = null, pdb = false, newCode, config } = options;
  if (config !== undefined && !newCode) {
    throw createValidationError(
      "A config is read only for its code.",
      "Add --new-code, or omit the config.",
    );
  }
  if (isGroup(found.run, found.context.registry)) {
    const runIds = found.run.follow_ups.map(({ run_id }) => run_id).join(", ");
    throw createValidationError(
      `The run ${JSON.stringify(runId)} has splits, and each has its own work IDs.`,
      `Name the run of one split: ${runIds}.`,
    );
  }
  checkSampleInShard(found, shardIndex, index);
  const { code, files } = await (newCode
    ? loadCurrentCode(session, found, config)
    : loadStagedCode(found, getCurrentCode(found.run), "Add --new-code."));
  const plan = createWorkerPlan(found.run.spec, code, found.context.registry);
  const request = { plan, work_id: formatWorkId(shardIndex), index, pdb };
  const { callWorker } = await loadLocalWorker();
  return ReplayResult.parse(await callWorker("replay", request, { files, interactive: pdb }));
}

export function createWorkerPlan(spec: RunSpec, code: Code, registry: Registry): Plan {
  return createFullPlan(spec, requireWorkerOutput(spec, registry), code, registry);
}

function requireWorkerOutput(spec: RunSpec, registry: Registry): OutputSpec {
  if (spec.output !== null && registry.getTask(spec).program === "worker") return spec.output;
  throw createValidationError(
    "A `job` is your own program, which rootlast cannot run here.",
    "See its request with `rootlast plan`, and its output with `rootlast logs`.",
  );
}

function checkSampleInShard(
  { run: { spec }, context: { registry } }: FoundRun,
  shardIndex: number,
  sampleIndex: number | null,
): void {
  const shards = registry.getTask(spec).listShards(requireWorkerOutput(spec, registry));
  if (shardIndex >= shards.count) {
    throw createValidationError(
      `The run has no work ID ${shardIndex}.`,
      `Give one from 0 to ${shards.count - 1}.`,
    );
  }
  if (sampleIndex === null) return;
  const shard = shards.get(shardIndex);
  if ("isListed" in shard) {
    throw createValidationError(
      `--index is ${sampleIndex}, but this run reads input files and has no sample indices.`,
      "Omit it, to replay the whole work ID.",
    );
  }
  const { firstIndex, sampleCount } = shard;
  const lastIndex = firstIndex + sampleCount - 1;
  if (sampleIndex < firstIndex || sampleIndex > lastIndex) {
    throw createValidationError(
      `Sample ${sampleIndex} is not in work ID ${shardIndex}.`,
      `Give one from ${firstIndex} to ${lastIndex}.`,
    );
  }
}

export async function loadStagedCode(
  { run, context }: FoundRun,
  storedCode: Code,
  fix: string,
): Promise<RunnableCode> {
  const code = toStagedCode(run, storedCode);
  const files = code.files.map(async (file) => {
    const content = await context.objects.read(file.uri);
    if (content) return { ...file, bytes: content.bytes };
    throw createValidationError(`The run's copy of ${file.name} has been deleted.`, fix);
  });
  return { code, files: await Promise.all(files) };
}

async function loadCurrentCode(
  session: Session,
  { run, context }: FoundRun,
  config: string | undefined,
): Promise<RunnableCode> {
  if (config !== undefined) return validateOffline(await loadConfig(session, config, {}));
  requireConfigForNewCode(run, context.environment);
  return validateOnline({ source: run.source, context });
}
