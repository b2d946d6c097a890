import pMap from "p-map";
import * as z from "zod";
import { isGroup } from "../domain/run/group.ts";
import { hasPendingActions } from "../domain/run/lifecycle.ts";
import { isTerminal } from "../domain/run/states.ts";
import type { ServiceContext } from "../extension/context.ts";
import type { ObjectInfo } from "../ports/object-store.ts";
import type { Run } from "../schema/run.ts";
import { createRunQuery, parseValidRuns } from "../store/runs.ts";
import { formatTime } from "../util/time.ts";
import { handleConfigUpload, listPendingConfigs } from "./config-upload.ts";
import { reconcileRun } from "./execute/reconcile.ts";
import { countFreeSlots } from "./execute/slots.ts";

const SWEEP_DOCUMENT = "system/sweep";
const SweepRecord = z.object({ configs_settled_at: z.string().catch(formatTime(0)) });

/** High enough that a few slow runs block no others, and low enough to publish concurrently. */
const RUN_CONCURRENCY = 16;
const CONFIG_CONCURRENCY = 4;
/** Allows for a config's event that is being handled, and for clock skew against the bucket. */
const CONFIG_GRACE_MS = 10 * 60_000;
/** A run is stalled if it exceeds its longest expected interval without progress by this much. */
const STALL_MARGIN_MS = 15 * 60_000;

/** Does the work of any lost events, so that every run ends even if no event is delivered. */
export async function runSweep(context: ServiceContext): Promise<void> {
  const results = await Promise.allSettled([sweepRuns(context), sweepConfigs(context)]);
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

async function sweepRuns(context: ServiceContext): Promise<void> {
  const { log, clock } = context;
  const documents = await context.documents.query(createRunQuery("owes", true));
  const runs = parseValidRuns(documents, context.registry);
  if (runs.length < documents.length) {
    log("ERROR", `${documents.length - runs.length} run documents are corrupt`, {
      alert: "stalled",
    });
  }
  const stalled = runs.filter(
    (run) => !isGroup(run, context.registry) && isStalled(run, clock.now()),
  );
  for (const { run_id, progress_at } of stalled) {
    log("WARNING", `No progress since ${progress_at}`, { run_id, alert: "stalled" });
  }
  // The next sweep retries, so an error in one run is only logged.
  const reconcileListedRun = ({ run_id }: Run): Promise<void> =>
    reconcileRun(run_id, context).catch((error: unknown) =>
      log("ERROR", String(error), { run_id }),
    );
  const unblocked = runs.filter((run) => run.slot !== "wanted" || hasPendingActions(run));
  await pMap(unblocked, reconcileListedRun, { concurrency: RUN_CONCURRENCY });

  // Sequential and oldest first, so that a long queue costs nothing while no slot is free.
  const queued = runs.filter(({ slot }) => slot === "wanted");
  for (const run of queued.toSorted((a, b) => (a.created_at < b.created_at ? -1 : 1))) {
    if ((await countFreeSlots(context)) <= 0) break;
    await reconcileListedRun(run);
  }
}

function isStalled({ state, slot, waiting, spec, progress_at }: Run, now: number): boolean {
  if (isTerminal(state) || slot === "wanted" || waiting !== null) return false;
  const { output, executor, retry } = spec;
  const maxIntervalS =
    output === null && "ttl_s" in executor ? executor.ttl_s : retry.shard_timeout_s;
  return now - Date.parse(progress_at) > maxIntervalS * 1000 + STALL_MARGIN_MS;
}

async function sweepConfigs(context: ServiceContext): Promise<void> {
  const { environment, documents, clock, log } = context;
  const bucket = environment.deployment?.config_bucket;
  if (bucket === undefined) return;
  const ran_at = formatTime(clock.now());
  const [previous] = await documents.get([SWEEP_DOCUMENT]);
  const { configs_settled_at } = SweepRecord.parse(previous?.fields ?? {});
  const verifiedBefore = Date.parse(configs_settled_at) - CONFIG_GRACE_MS;
  const configs = await listPendingConfigs(bucket, verifiedBefore, context);
  const submitPendingConfig = ({ uri, generation }: ObjectInfo): Promise<void> =>
    handleConfigUpload(uri, generation, context).catch((error: unknown) =>
      log("ERROR", String(error), { config: uri }),
    );
  await pMap(configs, submitPendingConfig, { concurrency: CONFIG_CONCURRENCY });
  const set = {
    version: 1,
    ran_at,
    configs_settled_at: configs.length === 0 ? ran_at : configs_settled_at,
  };
  await documents.commit([{ path: SWEEP_DOCUMENT, set }]);
}
