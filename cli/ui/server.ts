import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import type { Context } from "../context.ts";
import { createPageRoutes } from "./pages.tsx";
import { LOGO } from "./views/components.tsx";

const HOST = "127.0.0.1";

/** Static files and their content types. The build writes them next to this module's bundle. */
const ASSETS = { "live.js": "text/javascript", "style.css": "text/css" };

const SELF = ["'self'"];
const NONE = ["'none'"];

/** Starts the server, which runs until the process exits, and returns its URL. */
export async function serveUi(context: Context, port: number): Promise<string> {
  const deployment = await context.session.getDeployment();
  const dataSource = deployment
    ? `${deployment.project} · ${deployment.region} · ${deployment.prefix}`
    : context.session.stateDirectory;

  const app = new Hono();
  app.use(
    secureHeaders({
      strictTransportSecurity: false,
      contentSecurityPolicy: {
        defaultSrc: NONE,
        baseUri: NONE,
        frameAncestors: NONE,
        scriptSrc: SELF,
        styleSrc: SELF,
        connectSrc: SELF,
        formAction: SELF,
        imgSrc: [...SELF, "data:"],
      },
    }),
  );
  app.use(async (request, next) => {
    // Check the Host header to prevent DNS rebinding attacks.
    if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/.test(request.req.header("host") ?? "")) {
      return request.text(`The Host header must be ${HOST} or localhost.`, 421);
    }
    if (!["GET", "HEAD"].includes(request.req.method)) {
      return request.text(
        `Method ${request.req.method} is not allowed; expected GET or HEAD.`,
        405,
        { allow: "GET, HEAD" },
      );
    }
    // Allow cross-site navigation, but not subresource requests, which would trigger billed reads.
    const isSameOrigin = ["same-origin", "none", undefined].includes(
      request.req.header("sec-fetch-site"),
    );
    if (!isSameOrigin && request.req.header("sec-fetch-dest") !== "document") {
      return request.text("Cross-site subresource requests are not allowed.", 403);
    }
    request.header("cache-control", "no-store");
    return next();
  });
  for (const [name, type] of Object.entries(ASSETS)) {
    const text = await readFile(new URL(name, import.meta.url), "utf8");
    app.get(`/${name}`, (request) => request.body(text, 200, { "content-type": type }));
  }
  app.get("/logo.svg", (request) => request.body(LOGO, 200, { "content-type": "image/svg+xml" }));
  app.route("/", createPageRoutes(context, dataSource));

  // The Google Cloud clients in this process require Node's global Request and Response.
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer((incoming, outgoing) => void listener(incoming, outgoing));
  await once(server.listen(port, HOST), "listening");
  const address = server.address();
  return `http://${HOST}:${typeof address === "string" ? port : address?.port}/`;
}
