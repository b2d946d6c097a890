import { type ParsedRequest, parseRequest } from "../config/request.ts";
import { cancelRun } from "../domain/run/cancel-resume.ts";
import { cancelGroup, isGroup } from "../domain/run/group.ts";
import { getFileOverrides } from "../domain/run/commands.ts";
import type { ServiceContext } from "../extension/context.ts";
import { RequestId } from "../schema/messages.ts";
import { createRejection, type Problem, type Rejection } from "../schema/problem.ts";
import type { ConfigSource, Run } from "../schema/run.ts";
import { refreshGroup } from "../store/groups.ts";
import { loadRun, updateRun } from "../store/runs.ts";
import { catchPermanentError, PermanentError } from "../util/errors.ts";
import { sha256 } from "../util/hash.ts";
import { mergeDeep, parseExactJson } from "../util/json.ts";
import { formatTime } from "../util/time.ts";
import { reconcileRun } from "./execute/reconcile.ts";
import { readConfigSource } from "./submit/config-source.ts";
import { handleRequestOnce, type RequestOutcome } from "./submit/respond.ts";
import { submitRun } from "./submit/submit-run.ts";

export async function handleRequest(
  eventId: string,
  data: Uint8Array,
  sentAt: number,
  context: ServiceContext,
): Promise<void> {
  const request = parseRequest(data);
  const defaultId = RequestId.safeParse(eventId).data ?? sha256(eventId).slice(0, 32);
  const id = ("problems" in request ? undefined : request.request_id) ?? defaultId;
  const { problems, run_id } = await handleRequestOnce(id, "request", context, async () =>
    "problems" in request
      ? { run_id: null, ...request }
      : executeRequest(request, formatTime(sentAt), context),
  );
  if (problems.length > 0 || run_id === null) return;
  const error = await catchPermanentError(reconcileRun(run_id, context));
  if (!(error instanceof PermanentError)) return;
  if (context.environment.reconcilesInProcess) throw error;
  // The request has been handled, and the sweep retries the run's pending actions.
  context.log("ERROR", `${error.message} ${error.remedy}`, { run_id });
}

async function executeRequest(
  request: ParsedRequest,
  sentAt: string,
  context: ServiceContext,
): Promise<RequestOutcome> {
  const defaults = { overrides: null, requested_at: sentAt };
  if (request.action === "run") {
    const source = await resolveSource(request, defaults, context);
    return "problems" in source ? { run_id: null, ...source } : submitRun(source, {}, context);
  }
  const { run_id } = request;
  const run = (await loadRun(run_id, context))?.run;
  const notFound = createRejection(
    "run_id",
    "there is no such run",
    "`rootlast list` shows the runs.",
  );
  if (request.action === "cancel") {
    return { run_id, ...(run ? await applyCancel(run, sentAt, context) : notFound) };
  }

  const hasConfig = request.configText !== undefined || request.config_uri !== undefined;
  if (!hasConfig && run === undefined) return { run_id, ...notFound };
  // The run's date and overrides apply, so that its original config resolves to the same settings.
  const inherited = run && hasConfig && { overrides: getFileOverrides(run.source) };
  const source = await resolveSource(
    request,
    { ...defaults, ...run?.source, ...inherited },
    context,
  );
  if ("problems" in source) return { run_id, ...source };
  const resume = { runId: run_id, sentAt, newCode: request.new_code ?? false };
  const isUnchanged = !hasConfig && request.overridesText === undefined && !resume.newCode;
  return submitRun(source, { resume, ...(isUnchanged && run && { fallbackRun: run }) }, context);
}

async function applyCancel(run: Run, sentAt: string, context: ServiceContext): Promise<Rejection> {
  let problems: readonly Problem[] = [];
  const isGroupRun = isGroup(run, context.registry);
  const applyUpdate = (current: Run): Run => {
    const next = (isGroupRun ? cancelGroup : cancelRun)(current, sentAt, context.clock.now());
    problems = "problems" in next ? next.problems : [];
    return "problems" in next ? current : next;
  };
  await (isGroupRun
    ? refreshGroup(run.run_id, context, applyUpdate)
    : updateRun(run, applyUpdate, context));
  return { problems };
}

async function resolveSource(
  { config_uri, configText, overridesText }: Exclude<ParsedRequest, { action: "cancel" }>,
  defaults: Pick<ConfigSource, "overrides" | "requested_at"> & Partial<ConfigSource>,
  context: ServiceContext,
): Promise<ConfigSource | Rejection> {
  const { requested_at } = defaults;
  const overrides =
    overridesText === undefined
      ? defaults.overrides
      : JSON.stringify(
          mergeDeep(parseExactJson(defaults.overrides ?? "{}"), parseExactJson(overridesText)),
        );
  if (config_uri !== undefined) {
    const source = await readConfigSource(
      config_uri,
      { overrides, requestedAt: requested_at },
      context,
    );
    const fix = "Upload the config first.";
    return source ?? createRejection("config_uri", `${config_uri} does not exist`, fix);
  }
  if (configText !== undefined) return { text: configText, uri: null, overrides, requested_at };
  return { text: defaults.text ?? "", uri: defaults.uri ?? null, overrides, requested_at };
}
