// Artifact Registry, Cloud Build and the APIs that `doctor` calls, behind the latency proxy.
import { mkdir, writeFile } from "node:fs/promises";
import { listIndices } from "../shared/util/collections.ts";
import { DEPLOYMENT } from "../test/cloud/deployment.ts";
import { serveHealthyDeployment } from "../test/cloud/healthy-apis.ts";
import { serveBuilds, serveRegistry } from "../test/servers/cloud-build.ts";
import { startGoogleApis } from "../test/servers/google-apis.ts";
import type { startCloud } from "./cloud.ts";
import type { Bench } from "./harness.ts";
import { startHttpLatencyProxy } from "./latency.ts";
import { buildDatasetConfig } from "./runs.ts";

/** The page size that the client requests from Artifact Registry. */
const IMAGES_PER_PAGE = 1000;

/** Serves images `tag-0`, `tag-1`, ..., each backed by the local worker. Builds install nothing. */
export async function startImageServices(
  bench: Bench,
  { python, addLatency }: Awaited<ReturnType<typeof startCloud>>,
  imageCount: number,
) {
  const apis = await bench.registerResource(startGoogleApis());
  serveHealthyDeployment(apis.routes);
  const push = serveRegistry(apis.routes, DEPLOYMENT, IMAGES_PER_PAGE);
  for (const index of listIndices(imageCount))
    push(`${DEPLOYMENT.image_repository}/worker:tag-${index}`);

  const directory = await bench.createTemporaryDirectory();
  await mkdir(`${directory}/image`);
  await writeFile(`${directory}/image/requirements.Dockerfile`, "");
  const IMAGE_VENV = python.executable.replace(/\/bin\/[^/]+$/, "");
  const getEnv = () => ({ ...python.env, IMAGE_VENV, IMAGE_WORKER: directory });
  serveBuilds(apis.routes, DEPLOYMENT, { directory, env: getEnv, push });

  const config = `${directory}/config.yaml`;
  await writeFile(
    config,
    JSON.stringify({ ...buildDatasetConfig("a", 1), requirements: "requirements.txt" }),
  );
  await writeFile(`${directory}/requirements.txt`, "tomli-w\n");
  return { host: await addLatency(startHttpLatencyProxy, apis), config };
}
