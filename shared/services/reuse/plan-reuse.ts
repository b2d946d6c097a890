import { listCodeChanges } from "../../domain/run/conflicts.ts";
import { serializeSettings } from "../../domain/run/settings.ts";
import { getCurrentCode } from "../../domain/run/states.ts";
import { keepTableImage } from "../../domain/run/table-versions.ts";
import type { ServiceContext } from "../../extension/context.ts";
import type { ReuseSummary } from "../../schema/reuse.ts";
import { readClaim } from "../../store/claims.ts";
import { loadRun } from "../../store/runs.ts";
import { loadShardInputs } from "../../store/shard-index.ts";
import type { ValidatedConfig } from "../submit/validate-config.ts";
import { matchShards } from "./match-shards.ts";

export interface PlannedReuse extends ReuseSummary {
  readonly run_id: string;
  readonly shard_count: number;
}

/** Only reads, and verifies no shard. Undefined if the run would have nothing to reuse from. */
export async function countReusableShards(
  config: ValidatedConfig,
  context: ServiceContext,
): Promise<PlannedReuse | undefined> {
  const { spec, inputDocuments = [] } = config;
  const { registry } = context;
  const layout = registry.getLayout({ spec, run_key: "" });
  const claim = layout?.getVersionNumber && (await readClaim(layout, context))?.claim;
  const isOwnTable = claim?.run_id === spec.run_id;
  const sourceUris = [isOwnTable ? spec.output?.uri : undefined, spec.reuse_from].filter(
    (uri) => uri !== undefined,
  );
  if (sourceUris.length === 0) return undefined;
  const documents = new Map(inputDocuments.map(({ sha256, bytes }) => [sha256, bytes]));
  const getInput = await loadShardInputs(spec, async (hash) => documents.get(hash), registry);
  if (getInput === undefined) return undefined;

  const stored = isOwnTable ? (await loadRun(spec.run_id, context))?.run : undefined;
  const code = isOwnTable
    ? keepTableImage(config, getCurrentCode(claim), stored?.table)
    : config.code;
  const request = { spec, code, getInput };
  const { dataset, shards, reason } = await matchShards(sourceUris, request, context);
  const { count } = registry.getTask(spec).listShards(spec.output);
  // After `resume --new-code`, an unchanged config keeps the shards of the earlier code.
  const isUnchanged =
    stored?.state === "published" &&
    shards.size > 0 &&
    listCodeChanges(getCurrentCode(stored), code).length === 0 &&
    serializeSettings(stored.spec, registry) === serializeSettings(spec, registry);
  const reused_count = isUnchanged ? count : shards.size;
  return {
    run_id: spec.run_id,
    shard_count: count,
    source: dataset?.uri ?? null,
    reused_count,
    reason: reused_count === count ? null : reason,
  };
}
