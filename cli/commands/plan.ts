import type { RunPlan } from "../../shared/client/validation.ts";
import { getConfigOptions, getConfigPath, type ConfigFlags } from "../config-argument.ts";
import type { Context, CommandResult } from "../context.ts";
import { formatCount, formatUsd } from "../format.ts";
import { formatValidationNotes, describeWork } from "../views/config.ts";
import { describeReuse } from "../views/reuse.ts";

export async function executeCommand(
  { client }: Context,
  config: string | undefined,
  flags: ConfigFlags,
): Promise<CommandResult> {
  const { request, ...planned } = await client.plan(
    getConfigPath(config, flags),
    getConfigOptions(flags),
  );
  const requestLines = request
    ? ["The first batch's request:", JSON.stringify(request, null, 2), "", describeMaxCost(planned)]
    : ["The run is local, so no request is sent to Dataproc."];
  return {
    json: { ...request, run: planned },
    text: [
      describeWork(planned),
      ...planned.reuse.map(
        (reuse) => `${reuse.run_id}: ${describeReuse(reuse, reuse.shard_count)}`,
      ),
      "",
      ...formatFiles(planned.files, request !== null),
      ...requestLines,
      ...formatValidationNotes(planned),
    ].join("\n"),
  };
}

function formatFiles(files: RunPlan["files"], isUploaded: boolean): string[] {
  if (files.length === 0) return [];
  const lines = files.map(({ uri, size }) => `  ${uri} (${formatCount(size, "byte")})`);
  return [isUploaded ? "Files to upload:" : "Files to stage:", ...lines, ""];
}

function describeMaxCost({
  max_cost_usd,
  retry,
  route,
  follow_up,
}: Omit<RunPlan, "request">): string {
  if (max_cost_usd === null) {
    return "The maximum cost is unknown: clusters, premium tiers and GPUs are not priced.";
  }
  return [
    `The maximum Dataproc cost is ${formatUsd(max_cost_usd)}.`,
    retry.max_cost_usd === null &&
      "This assumes that every allowed batch runs at maximum size until its TTL. Set retry.max_cost_usd to lower it.",
    follow_up !== null && `The annotation run ${follow_up} has separate limits.`,
    (route === "annotate" || follow_up !== null) && "Model API calls are billed separately.",
  ]
    .filter(Boolean)
    .join("\n");
}
