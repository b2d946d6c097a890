import type { RunStatus } from "../../shared/client/index.ts";
import { formatCount, formatInteger, formatTimestamp } from "../format.ts";

type ReuseSummary = Extract<RunStatus["reuse"], object>;

export function describeReuse(
  { source, reused_count, reason }: ReuseSummary,
  shardCount: number,
): string {
  const origin = reused_count > 0 ? ` from ${source}` : "";
  const computed = `${formatInteger(shardCount - reused_count)} computed`;
  return `${formatCount(reused_count, "shard")} reused${origin}, ${computed}${reason ? `: ${reason}` : ""}`;
}

export function describeRunReuse({ reuse, work, members }: RunStatus): string | undefined {
  if (members) {
    const lines = members.flatMap((member) => {
      const text = describeRunReuse(member);
      return text ? `${member.run_id}: ${text}` : [];
    });
    return lines.join("\n") || undefined;
  }
  if (reuse === "pending") return "The reusable shards have not been verified yet";
  return reuse && describeReuse(reuse, work.total);
}

/** Oldest first. */
export function describeVersions({ table }: RunStatus): string[] {
  return (table?.versions ?? []).map(
    ({ number, committed_at, shard_count, reused_count }) =>
      `${number}: ${formatTimestamp(committed_at)}, ${formatCount(shard_count, "shard")}, ${formatInteger(shard_count - reused_count)} computed`,
  );
}

/** One line for each table of `status` that has a queued request. */
export function describeQueuedRequests(status: RunStatus): string[] {
  return (status.members ?? [status]).flatMap(({ run_id, queued_request }) => {
    if (queued_request === undefined) return [];
    const { source, rejection } = queued_request;
    const subject = `The change to ${run_id} that was sent at ${formatTimestamp(source.requested_at)}`;
    return rejection === null
      ? `${subject} starts the next version when this one ends.`
      : `${subject} was not applied: ${rejection}`;
  });
}

export function hasRejectedRequest(status: RunStatus): boolean {
  return (status.members ?? [status]).some(({ queued_request }) => queued_request?.rejection);
}
