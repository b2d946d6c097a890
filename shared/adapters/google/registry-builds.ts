import { setTimeout as sleep } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import * as z from "zod";
import type { Deployment } from "../../schema/deployment.ts";
import { ProbeResult } from "../../schema/worker-responses.ts";
import { Inspection, type WorkerDescription } from "../../schema/worker.ts";
import { PermanentError } from "../../util/errors.ts";
import { callRestApi } from "./rest.ts";

const POLL_INTERVAL_MS = 2000;
const ACTIVE_STATUSES = new Set(["STATUS_UNKNOWN", "PENDING", "QUEUED", "WORKING"]);

const Build = z.object({
  id: z.string(),
  status: z.string(),
  logUrl: z.string().default(""),
  statusDetail: z.string().optional(),
  failureInfo: z.object({ detail: z.string().optional() }).optional(),
  results: z.object({ buildStepOutputs: z.array(z.string()).default([]) }).optional(),
});
type Build = z.infer<typeof Build>;

export interface BuildObserver {
  readonly signal: AbortSignal;
  /** Called with the log URL when a build starts. */
  readonly log: (text: string) => void;
}

function createStep(script: string, args: readonly string[]): object {
  return {
    name: "gcr.io/cloud-builders/docker",
    entrypoint: "bash",
    // Escapes `$`, which starts a substitution in Cloud Build.
    args: ["-euo", "pipefail", "-c", script, "bash", ...args].map((text) =>
      text.split("$").join("$$"),
    ),
  };
}

async function runBuild(
  purpose: string,
  definition: { readonly steps: readonly object[]; readonly source?: object },
  { project, build_service_account: account }: Deployment,
  { signal, log }: BuildObserver,
): Promise<Build> {
  const role = `roles/cloudbuild.builds.editor, and roles/iam.serviceAccountUser on ${account}`;
  const api = { service: "cloudbuild", role };
  // A new project may have no quota for builds in its region.
  const path = `v1/projects/${project}/locations/global/builds`;
  const body = {
    ...definition,
    serviceAccount: `projects/${project}/serviceAccounts/${account}`,
    options: { logging: "CLOUD_LOGGING_ONLY" },
  };
  const Operation = z.object({ metadata: z.object({ build: Build }) });
  let build = (await callRestApi({ ...api, path, body, idempotent: false }, Operation))?.metadata
    .build;
  if (build) log(`Waiting for Cloud Build to ${purpose}: ${build.logUrl}`);
  while (build && ACTIVE_STATUSES.has(build.status)) {
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
    build = await callRestApi({ ...api, path: `${path}/${build.id}` }, Build);
  }
  if (build === undefined) {
    const message = `Cloud Build cannot find the project ${project}, or the account ${account}`;
    throw new PermanentError(message, "Check the deployment with `rootlast doctor`.");
  }
  if (build.status === "SUCCESS") return build;
  const reason = build.failureInfo?.detail ?? build.statusDetail ?? build.status;
  throw new PermanentError(`Cloud Build could not ${purpose}: ${reason}`, `Read ${build.logUrl}`);
}

/**
 * Starts the worker as Dataproc would, but without network access, so that the image's code cannot
 * obtain the build's credentials. The response is compressed: a step's output is limited to 50 KB.
 */
const RUN_WORKER_SCRIPT = `
docker run --rm --interactive --network=none --user=1099:1099 --entrypoint=sh "$1" \\
  -c 'exec "\${PYSPARK_PYTHON:?the image does not set it}" -m rootlast_worker "$0"' "$2" \\
  <<<"$3" >response.json || { cat response.json; exit 1; }
gzip <response.json >"$BUILDER_OUTPUT/output"`;

/** Runs the worker's `inspect` and `probe` commands in `image`, and returns their responses. */
export async function probeImage(
  image: string,
  deployment: Deployment,
  observer: BuildObserver,
): Promise<{ description: WorkerDescription; probe: ProbeResult }> {
  const steps = [
    createStep(RUN_WORKER_SCRIPT, [image, "inspect", JSON.stringify({ files: [], plugins: [] })]),
    createStep(RUN_WORKER_SCRIPT, [image, "probe", "{}"]),
  ];
  const { results, logUrl } = await runBuild("run the image", { steps }, deployment, observer);
  try {
    const [inspection, probe] = (results?.buildStepOutputs ?? []).map((output): unknown =>
      JSON.parse(gunzipSync(Buffer.from(output, "base64")).toString()),
    );
    return {
      description: Inspection.parse(inspection).description,
      probe: ProbeResult.parse(probe),
    };
  } catch (error) {
    throw new PermanentError(
      `The worker in ${image} returned a response that this version of rootlast cannot parse`,
      `Build the image from this version of rootlast. The log is at ${logUrl}`,
      { cause: error },
    );
  }
}

/** The Dockerfile comes from the base image, so it always matches that image. */
const ADD_REQUIREMENTS_SCRIPT = `
base=$1 tagged=$2
docker run --rm --network=none --entrypoint=cat "$base" /opt/rootlast/worker/image/requirements.Dockerfile >Dockerfile
docker build --build-arg="BASE=$base" --tag="$tagged" .
docker push "$tagged"`;

export interface RequirementsBuild {
  readonly base: string;
  readonly tagged: string;
  /** The gs:// URI of a zip archive whose `requirements/` has requirements.txt and its files. */
  readonly sourceUri: string;
}

/** Pushes `base` with the requirements installed, as `tagged`. */
export async function addRequirements(
  { base, tagged, sourceUri }: RequirementsBuild,
  deployment: Deployment,
  observer: BuildObserver,
): Promise<void> {
  const [bucket, ...segments] = sourceUri.slice("gs://".length).split("/");
  const source = { storageSource: { bucket, object: segments.join("/") } };
  const steps = [createStep(ADD_REQUIREMENTS_SCRIPT, [base, tagged])];
  await runBuild("install the requirements", { steps, source }, deployment, observer);
}
