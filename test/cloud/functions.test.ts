import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { findFreePort } from "../servers/child-server.ts";
import { installFunctions, startFunction } from "../servers/functions.ts";
import { createPushBridge } from "../servers/push-bridge.ts";
import { DEPLOYMENT } from "./deployment.ts";

it("starts from the build directory after the install step of Google's buildpack", async () => {
  const source = await mkdtemp(join(tmpdir(), "rootlast-functions-"));
  onTestFinished(() => rm(source, { recursive: true }));
  await installFunctions(source);

  const startInstance = async (env: Record<string, string>) =>
    startFunction("on-receipt", { source, port: await findFreePort(), env });
  const instance = await startInstance({ ROOTLAST_DEPLOYMENT_JSON: JSON.stringify(DEPLOYMENT) });
  onTestFinished(instance.close);
  expect(await createPushBridge(`http://${instance.host}/`).postBody({})).toBe(204);
  await expect(startInstance({})).rejects.toThrow("ROOTLAST_DEPLOYMENT_JSON is unset");
});
