// Runs the document store's contract suite, and one small, billed batch, in a real deployment. See docs/integrating.md.
import { readFileSync } from "node:fs";
import { afterAll, describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { createDeploymentContext } from "../../shared/app/deployment-context.ts";
import { getConfigResponseId } from "../../shared/domain/run/identity.ts";
import { isTerminal } from "../../shared/domain/run/states.ts";
import { Deployment } from "../../shared/schema/deployment.ts";
import { verifyDataset } from "../../shared/services/maintain/verify.ts";
import { listRuns } from "../../shared/services/query/list-runs.ts";
import { loadResponse } from "../../shared/store/responses.ts";
import { loadRun } from "../../shared/store/runs.ts";
import { testDocumentsContract } from "../ports/documents.ts";

const {
  ROOTLAST_LIVE_DEPLOYMENT: deploymentPath,
  ROOTLAST_LIVE_OUTPUT: outputUri,
  CI,
} = process.env;
const MINUTE_MS = 60_000;

function openDeployment() {
  const deployment = Deployment.parse(JSON.parse(readFileSync(deploymentPath!, "utf8")));
  return { deployment, context: createDeploymentContext(deployment, console.error) };
}

if (deploymentPath && !CI) {
  describe("the deployment's database", () => {
    const { documents } = openDeployment().context;
    const writtenPaths = new Set<string>();
    afterAll(() => documents.commit([...writtenPaths].map((path) => ({ path, delete: true }))));
    testDocumentsContract("Firestore", () => ({
      ...documents,
      commit(writes) {
        for (const { path } of writes) writtenPaths.add(path);
        return documents.commit(writes);
      },
    }));
  });
}

it.runIf(deploymentPath && outputUri && !CI)(
  "publishes a config that is copied into the bucket",
  { timeout: 40 * MINUTE_MS },
  async () => {
    const { deployment, context } = openDeployment();
    const runId = `live-test-${Date.now()}`;
    const config = {
      executor: { name: "dataproc_serverless", dataproc: { max_executors: 2, ttl: "20m" } },
      storage: { path: `${outputUri}/${runId}` },
      run: { run_id: runId, num_samples: 40, shard_size: 10 },
      retry: { max_batches: 1, capacity_deadline: "5m" },
    };
    const uri = `gs://${deployment.config_bucket}/live-test/${runId}.yaml`;
    const generation = await context.objects.write(uri, Buffer.from(stringify(config)), null);

    const readResponse = () => loadResponse(getConfigResponseId(uri, generation!), context);
    await expect.poll(readResponse, { interval: 2000, timeout: 5 * MINUTE_MS }).toBeDefined();
    expect(await readResponse()).toMatchObject({ run_id: runId, problems: [] });

    const readRun = async () => (await loadRun(runId, context))!.run;
    await expect
      .poll(async () => isTerminal((await readRun()).state), {
        interval: 5000,
        timeout: 30 * MINUTE_MS,
      })
      .toBe(true);
    expect(await readRun()).toMatchObject({ state: "published", reason: null, work: { done: 4 } });
    expect(await verifyDataset(config.storage.path, context)).toMatchObject({
      ok: true,
      records: 40,
    });
    // This query needs one of Terraform's indexes.
    const { runs } = await listRuns({ state: "published" }, context);
    expect(runs.map(({ run_id }) => run_id)).toContain(runId);
  },
);
