// The hops of the smoke test, in the order in which a run passes them.
import * as z from "zod";
import topology from "../../functions/topology.json" with { type: "json" };
import { getConfigResponseId } from "../domain/run/identity.ts";
import { getReceiptsUri, parseWorkId } from "../domain/run/locations.ts";
import type { ServiceContext } from "../extension/context.ts";
import { listObjects } from "../ports/object-operations.ts";
import { findAuditedBatchId } from "../schema/audit-log.ts";
import type { Deployment } from "../schema/deployment.ts";
import { type CheckResult, createErrorResult, createOkResult } from "../schema/health-check.ts";
import { RunEvent } from "../schema/messages.ts";
import type { Run } from "../schema/run.ts";
import { verifyDataset } from "../services/maintain/verify.ts";
import { readShardProgress } from "../store/blocks.ts";
import { loadResponse } from "../store/responses.ts";
import { loadRun } from "../store/runs.ts";
import { tryParseJson } from "../util/json.ts";
import { formatCommand } from "../util/shell.ts";

export const TOPICS = {
  configs: topology.functions["on-config"].topic,
  receipts: topology.functions["on-receipt"].topic,
  batches: topology.functions["on-batch"].topic,
  events: topology.events_topic,
};

export interface SmokeRun {
  readonly runId: string;
  readonly configUri: string;
  readonly configText: string;
  readonly outputUri: string;
  readonly deployment: Deployment;
  readonly context: ServiceContext;
  /** The data of the messages that `topic` has received since the test started. */
  readonly listMessages: (topic: string) => readonly string[];
}

export interface Hop {
  readonly name: string;
  readonly timeoutMinutes: number;
  /** What `poll` waits for, and the fix if it times out. */
  readonly expected: string;
  readonly fix: string;
  /** Later hops do not depend on this one, so they run even if its result is `unknown`. */
  readonly isOptional?: boolean;
  /** Returns undefined while the hop is pending. */
  readonly poll: () => CheckResult | undefined | Promise<CheckResult | undefined>;
}

const DOCTOR_FIX = "Run `rootlast doctor`, which checks the notifications and the subscriptions.";

const AuditEntry = z.looseObject({
  operation: z.looseObject({ id: z.string().optional(), last: z.boolean().optional() }).optional(),
});

/** The last entry may not name the batch, but it shares `operation.id` with the first. */
function checkAuditEntries(messages: readonly string[], batchId: string): CheckResult | undefined {
  const entries = messages
    .map((text) => tryParseJson(AuditEntry, Buffer.from(text)))
    .filter((entry) => entry !== undefined);
  const first = entries.find((entry) => entry.operation && JSON.stringify(entry).includes(batchId));
  const last = entries.find(
    ({ operation }) => operation?.last && operation.id === first?.operation?.id,
  );
  if (last === undefined) return undefined;
  return findAuditedBatchId(last) === batchId
    ? createOkResult(`The last entry of CreateBatch names ${batchId}`)
    : createErrorResult(
        `No field that on-batch reads contains ${batchId}: ${JSON.stringify(last)}`,
        "Report this entry as a bug in rootlast. Runs still end: the sweep detects a failed batch within a minute.",
      );
}

export function createHops(smokeRun: SmokeRun): Hop[] {
  const { runId, configUri, configText, outputUri, deployment, context, listMessages } = smokeRun;
  const { project, region, prefix } = deployment;
  const { objects } = context;
  const formatLogFix = (functionName: string): string =>
    `${DOCTOR_FIX} Then read the function's log: gcloud functions logs read ${prefix}-${functionName} --project=${project} --region=${region}`;
  const runFix = `Read \`${formatCommand("status", runId)}\` and \`${formatCommand("logs", runId)}\`.`;
  let generation = "";
  let batchId = "";

  /** A run that has failed or was cancelled fails the hop that is still pending. */
  const pollRun =
    (check: (run: Run) => ReturnType<Hop["poll"]>): Hop["poll"] =>
    async () => {
      const run = (await loadRun(runId, context))?.run;
      const result = run && (await check(run));
      if (result || !run || !["failed", "cancelled"].includes(run.state)) return result;
      return createErrorResult(run.reason ?? `The run is ${run.state}`, run.next_step ?? runFix);
    };

  const createNotificationHop = (name: string, topic: string): Hop => ({
    name,
    timeoutMinutes: 2,
    expected: `a notification on the topic ${prefix}-${topic}`,
    fix: DOCTOR_FIX,
    isOptional: true,
    poll: () => (listMessages(topic).length > 0 ? createOkResult(`${prefix}-${topic}`) : undefined),
  });

  return [
    {
      name: "upload",
      timeoutMinutes: 2,
      expected: `a response from Cloud Storage for ${configUri}`,
      fix: "Check the network connection.",
      async poll() {
        await objects.write(configUri, Buffer.from(configText), null);
        const info = await objects.stat(configUri);
        generation = info?.generation ?? "";
        return info && createOkResult(configUri);
      },
    },
    createNotificationHop("config notification", TOPICS.configs),
    {
      name: "config function",
      timeoutMinutes: 3,
      expected: "a response to the config",
      fix: formatLogFix("on-config"),
      async poll() {
        const response = await loadResponse(getConfigResponseId(configUri, generation), context);
        if (response === undefined) return undefined;
        const [problem] = response.problems;
        return problem
          ? createErrorResult(`The config was rejected: ${problem.cause}`, problem.fix)
          : createOkResult(`Accepted as the run ${runId}`);
      },
    },
    {
      name: "batch",
      timeoutMinutes: 7,
      expected: "a Dataproc batch",
      fix: `Run it again when fewer than max_live_batches (${deployment.max_live_batches}) runs are active. Otherwise: ${runFix}`,
      poll: pollRun(({ batches }) => {
        // Only a batch that Dataproc has reported has a console URL.
        batchId = batches.findLast((batch) => batch.console_url !== null)?.id ?? "";
        return batchId ? createOkResult(batchId) : undefined;
      }),
    },
    {
      name: "worker",
      timeoutMinutes: 17,
      expected: "a receipt from the worker",
      fix: runFix,
      poll: pollRun(async (run) => {
        const infos = await listObjects(objects, [`${getReceiptsUri(run)}/`]);
        const receipt = infos.find(({ uri }) => parseWorkId(uri) !== undefined);
        // A batch that failed for capacity may have been replaced.
        batchId = run.batches.at(-1)?.id ?? batchId;
        return receipt && createOkResult(receipt.uri);
      }),
    },
    createNotificationHop("receipt notification", TOPICS.receipts),
    {
      name: "receipt function",
      timeoutMinutes: 1,
      expected: "a successful receipt in Firestore",
      fix: formatLogFix("on-receipt"),
      poll: pollRun(async (run) => {
        const { committed } = await readShardProgress(run, context);
        return committed.size > 0 ? createOkResult("The receipt is recorded") : undefined;
      }),
    },
    {
      name: "root",
      timeoutMinutes: 5,
      expected: `a dataset at ${outputUri}`,
      fix: formatLogFix("publish"),
      poll: pollRun(async ({ state, root }) => {
        if (state !== "published") return undefined;
        const [fault] = (await verifyDataset(outputUri, context)).faults;
        return fault
          ? createErrorResult(
              `${fault.path} ${fault.fault}`,
              `Check what else writes to ${outputUri}.`,
            )
          : createOkResult(root ?? outputUri);
      }),
    },
    {
      name: "run event",
      timeoutMinutes: 2,
      expected: `a published event on the topic ${prefix}-${TOPICS.events}`,
      fix: formatLogFix("publish"),
      isOptional: true,
      poll: () =>
        listMessages(TOPICS.events).some(
          (text) => tryParseJson(RunEvent, Buffer.from(text))?.state === "published",
        )
          ? createOkResult(`${prefix}-${TOPICS.events}`)
          : undefined,
    },
    {
      name: "audit log",
      timeoutMinutes: 15,
      expected: `the last audit-log entry of CreateBatch on the topic ${prefix}-${TOPICS.batches}`,
      fix: `Check that the sink exists, and that its writer identity can publish to the topic: gcloud logging sinks describe ${prefix}-${TOPICS.batches} --project=${project}`,
      isOptional: true,
      poll: () => checkAuditEntries(listMessages(TOPICS.batches), batchId),
    },
  ];
}
