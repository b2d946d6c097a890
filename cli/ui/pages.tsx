import { type Context as Request, Hono } from "hono";
import type { Child } from "hono/jsx";
import * as z from "zod";
import { PermanentError, RefusedError } from "../../shared/client/index.ts";
import { getShardedStatus } from "../../shared/client/runs.ts";
import { isTerminal } from "../../shared/client/support.ts";
import { RunState } from "../../shared/client/support.ts";
import { getErrorMessage } from "../../shared/client/support.ts";
import { quoteShellWord } from "../../shared/client/support.ts";
import { parseLabel } from "../arguments.ts";
import type { Context } from "../context.ts";
import { applyInvocation, formatProblems } from "../invocation.ts";
import { isLocal } from "../views/status.ts";
import { ErrorMessage, Page } from "./views/components.tsx";
import { RunList } from "./views/list.tsx";
import { RunPage } from "./views/run.tsx";
import { Samples } from "./views/samples.tsx";
import { FilesSummary } from "./views/table.tsx";

const LIVE_REFRESH_MS = 2000;
const IDLE_REFRESH_MS = 10_000;
/** Scales the refresh interval with render time, which bounds the load that polling adds. */
const REFRESH_TO_RENDER_RATIO = 5;
const SAMPLE_COUNT = 4;
const REJECTION_LIMITS = { withRuns: 3, withoutRuns: 100 };

const ListQuery = z.object({
  state: z.enum([...RunState.options, "rejected"]).optional(),
  label: z.array(z.string().regex(/^[^=]+=/, "Expected key=value")).default([]),
  after: z.string().optional(),
});

const ShardIndex = z.coerce.number().int().nonnegative().optional();
const RunQuery = z.object({
  id: z.string(),
  local: z.stringbool().optional(),
  from: ShardIndex,
  to: ShardIndex,
});

type AppEnv = { Variables: { startedAt: number } };

/** Routes for the server-rendered pages. `dataSource` names the deployment or state directory. */
export function createPageRoutes(
  { client, session, deploymentFlag }: Context,
  dataSource: string,
): Hono<AppEnv> {
  function renderPage(
    request: Request<AppEnv>,
    { title, isLive }: { title: string; isLive: boolean },
    content: Child,
  ): Response | Promise<Response> {
    const minRefreshMs = Math.round(
      (performance.now() - request.var.startedAt) * REFRESH_TO_RENDER_RATIO,
    );
    const refreshMs = Math.max(minRefreshMs, isLive ? LIVE_REFRESH_MS : IDLE_REFRESH_MS);
    return request.html(
      <Page title={title} dataSource={dataSource} refreshMs={refreshMs}>
        {content}
      </Page>,
    );
  }

  const app = new Hono<AppEnv>();
  app.use((request, next) => {
    request.set("startedAt", performance.now());
    return next();
  });

  app.get("/", async (request) => {
    const query = ListQuery.parse({ ...request.req.query(), label: request.req.queries("label") });
    const { state, label, after } = query;
    const labels = label.reduce((parsed, text) => parseLabel(text, parsed), {});
    const isDefaultView = state === undefined && after === undefined;
    // Rejections have no labels, so any label filter excludes them.
    const withRejections = label.length === 0 && (isDefaultView || state === "rejected");
    const limit = isDefaultView ? REJECTION_LIMITS.withRuns : REJECTION_LIMITS.withoutRuns;
    const [{ runs, next }, rejections] = await Promise.all([
      state === "rejected" ? { runs: [], next: null } : client.list({ state, labels, after }),
      withRejections ? client.rejections({ limit }) : [],
    ]);
    const isLive = runs.length === 0 || runs.some((run) => !isTerminal(run.state));
    const list = <RunList query={query} runs={runs} next={next} rejections={rejections} />;
    return renderPage(request, { title: "Runs", isLive }, list);
  });

  app.get("/run", async (request) => {
    const { id, local, from, to } = RunQuery.parse(request.req.query());
    const { run, shards } = await getShardedStatus(session, id, { local });
    // A local run and a Dataproc run can share an ID, so commands need flags to select one.
    const flags = isLocal(run) ? ["--local"] : deploymentFlag.map(quoteShellWord);
    const addRunFlags = (command: string): string => {
      const missingFlags = flags.filter((flag) => !command.split(" ").includes(flag));
      return command.replace(/^rootlast \S+/, (prefix) => [prefix, ...missingFlags].join(" "));
    };
    const view = (
      <RunPage run={run} shards={shards} from={from} to={to} addRunFlags={addRunFlags} />
    );
    return renderPage(request, { title: id, isLive: !isTerminal(run.state) }, view);
  });

  // Accepts a run ID rather than a URI, so a crafted link can read only a run's output.
  app.get("/samples", async (request) => {
    const { id, local } = RunQuery.parse(request.req.query());
    const { output } = (await getShardedStatus(session, id, { local })).run.spec;
    const summary = output && (await client.show(output.uri, { count: SAMPLE_COUNT }));
    if (!summary) throw new Error(`Run ${id} has no output to display.`);
    return request.html(
      "files" in summary ? <FilesSummary {...summary} /> : <Samples {...summary} />,
    );
  });

  app.onError((error, request) => {
    const isBadQuery = error instanceof z.ZodError;
    request.status(isBadQuery ? 400 : error instanceof RefusedError ? 404 : 502);
    const cause =
      error instanceof RefusedError ? formatProblems(error.problems) : getErrorMessage(error);
    const message = isBadQuery ? z.prettifyError(error) : cause;
    const fix = error instanceof PermanentError ? `\nFix: ${applyInvocation(error.remedy)}` : "";
    return renderPage(
      request,
      { title: "Error", isLive: false },
      <ErrorMessage message={message + fix} />,
    );
  });
  return app;
}
