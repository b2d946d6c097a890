import * as z from "zod";
import topology from "../../../functions/topology.json" with { type: "json" };
import type { ServiceContext } from "../../extension/context.ts";
import type { Deployment } from "../../schema/deployment.ts";
import {
  type CheckResult,
  createErrorResult,
  createOkResult,
  type HealthChecks,
} from "../../schema/health-check.ts";
import { CONTRACT_VERSION } from "../../schema/plan.ts";
import { Time } from "../../schema/values.ts";
import { getQualifiedImageUri, QualifiedImage } from "../../schema/worker.ts";
import { tryParseJson } from "../../util/json.ts";
import { Grpc, hasCode } from "./calls.ts";
import { createEventChecks, REDEPLOY_REMEDY } from "./doctor-events.ts";
import { getTopicPath } from "./pubsub.ts";
import { findImage } from "./registry.ts";
import { callRestApi } from "./rest.ts";

/** A sweep starts every minute, but one that publishes a large run can take ten minutes. */
const MAX_SWEEP_INTERVAL_MINUTES = 12;
const SUBMITTER_REMEDY = "Add the caller to `submitters` in the deployment's Terraform.";

async function checkApis(project: string): Promise<CheckResult> {
  const query = new URLSearchParams({ fields: "services(name,state)" });
  for (const api of topology.apis) query.append("names", `projects/${project}/services/${api}`);
  const path = `v1/projects/${project}/services:batchGet?${query.toString()}`;
  const response = await callRestApi(
    { service: "serviceusage", path, role: "roles/serviceusage.serviceUsageViewer" },
    z.object({ services: z.array(z.object({ name: z.string(), state: z.string() })) }),
  );
  if (response === undefined)
    return createErrorResult(`There is no project ${project}`, REDEPLOY_REMEDY);
  const disabledApis = topology.apis.filter(
    (api) =>
      !response.services.some(({ name, state }) => name.endsWith(`/${api}`) && state === "ENABLED"),
  );
  return disabledApis.length === 0
    ? createOkResult(`All ${topology.apis.length} are enabled`)
    : createErrorResult(
        `Not enabled: ${disabledApis.join(", ")}`,
        `gcloud services enable ${disabledApis.join(" ")} --project=${project}`,
      );
}

/** Lists objects, which unlike reading the bucket's metadata needs only an object role. */
async function checkBucket(bucket: string): Promise<CheckResult> {
  const path = `storage/v1/b/${bucket}/o?maxResults=1`;
  const listing = await callRestApi(
    { service: "storage", path, role: "roles/storage.objectViewer" },
    z.object({}),
  );
  return listing
    ? createOkResult(`gs://${bucket} exists`)
    : createErrorResult(
        `gs://${bucket} does not exist`,
        `Create it, if the deployment does not manage it. Otherwise: ${REDEPLOY_REMEDY}`,
      );
}

const GrantedPermissions = z.object({ permissions: z.array(z.string()).default([]) });

function checkPermissions(
  required: readonly string[],
  granted: z.infer<typeof GrantedPermissions> | undefined,
  resource: string,
): CheckResult {
  if (granted === undefined)
    throw new Error(`Testing the permissions on ${resource} returned status 404`);
  const missing = required.filter((permission) => !granted.permissions.includes(permission));
  return missing.length === 0
    ? createOkResult(resource)
    : createErrorResult(
        `The caller does not have ${missing.join(", ")} on ${resource}`,
        SUBMITTER_REMEDY,
      );
}

async function checkUploadAccess(bucket: string): Promise<CheckResult> {
  const required = ["storage.objects.create", "storage.objects.get"];
  const query = required.map((permission) => `permissions=${permission}`).join("&");
  const path = `storage/v1/b/${bucket}/iam/testPermissions?${query}`;
  const granted = await callRestApi(
    { service: "storage", path, role: "roles/storage.objectUser" },
    GrantedPermissions,
  );
  return checkPermissions(required, granted, `gs://${bucket}`);
}

async function checkPublishAccess(topic: string): Promise<CheckResult> {
  const body = { permissions: ["pubsub.topics.publish"] };
  const path = `v1/${topic}:testIamPermissions`;
  const granted = await callRestApi(
    { service: "pubsub", path, body, role: "roles/pubsub.publisher" },
    GrantedPermissions,
  );
  return checkPermissions(body.permissions, granted, topic);
}

/** Runs a query, because a role granted on one database is not visible at project level. */
async function checkReadAccess(
  database: string,
  { documents }: ServiceContext,
): Promise<CheckResult> {
  try {
    await documents.query({ collection: "runs", limit: 1 });
    return createOkResult(`The database ${database}`);
  } catch (error) {
    if (!(error instanceof Error && hasCode(error.cause, Grpc.PERMISSION_DENIED))) throw error;
    return createErrorResult(error.message, SUBMITTER_REMEDY);
  }
}

async function checkDefaultImage(
  deployment: Deployment,
  { objects }: ServiceContext,
): Promise<CheckResult> {
  const fix = "Run `npm run deploy -- PROJECT`, or `rootlast image qualify IMAGE --default`.";
  const stored = await objects.read(getQualifiedImageUri(deployment.images_uri));
  const defaultImage = stored && tryParseJson(QualifiedImage, stored.bytes);
  if (defaultImage === undefined)
    return createErrorResult("No qualified image is the default", fix);
  const { image, description } = defaultImage;
  if (!description.contract_versions.includes(CONTRACT_VERSION)) {
    const versions = description.contract_versions.join(", ");
    return createErrorResult(
      `${image} implements contract ${versions}, not ${CONTRACT_VERSION}`,
      fix,
    );
  }
  return (await findImage(image))
    ? createOkResult(image)
    : createErrorResult(`${image} has been deleted`, fix);
}

async function checkSubnet(subnet: string): Promise<CheckResult> {
  const response = await callRestApi(
    { service: "compute", path: `compute/v1/${subnet}`, role: "roles/compute.networkViewer" },
    z.object({ privateIpGoogleAccess: z.boolean().optional() }),
  );
  if (response === undefined) return createErrorResult(`${subnet} does not exist`, REDEPLOY_REMEDY);
  if (response.privateIpGoogleAccess) return createOkResult(`${subnet} has Private Google Access`);
  const [, project, , region, , name] = subnet.split("/");
  return createErrorResult(
    `${subnet} has no Private Google Access`,
    `gcloud compute networks subnets update ${name} --project=${project} --region=${region} --enable-private-ip-google-access`,
  );
}

async function checkSweep(
  { project, region, prefix }: Deployment,
  { documents, clock }: ServiceContext,
): Promise<CheckResult> {
  const fix =
    `Resume the Scheduler job ${prefix}-sweep if it is paused. Otherwise read the function's log: ` +
    `gcloud functions logs read ${prefix}-sweep --project=${project} --region=${region}`;
  const [stored] = await documents.get(["system/sweep"]);
  if (stored === undefined) return createErrorResult("The sweep has never run", fix);
  const ranAt = Time.parse(stored.fields.ran_at);
  const isRecent = clock.now() - Date.parse(ranAt) <= MAX_SWEEP_INTERVAL_MINUTES * 60_000;
  return isRecent
    ? createOkResult(`The sweep last ran at ${ranAt}`)
    : createErrorResult(`The sweep has not run since ${ranAt}`, fix);
}

/** Every check is read-only. */
export function createDeploymentChecks(
  deployment: Deployment,
  context: ServiceContext,
): HealthChecks {
  const { config_bucket, staging_bucket, staging_uri, images_uri, policy } = deployment;
  const uris = [staging_uri, images_uri, ...policy.write_prefixes];
  const buckets = [config_bucket, staging_bucket, ...uris.map((uri) => uri.split("/")[2] ?? "")];
  const requests = getTopicPath(deployment, topology.functions["on-request"].topic);
  return {
    APIs: () => checkApis(deployment.project),
    ...Object.fromEntries(buckets.map((name) => [`bucket ${name}`, () => checkBucket(name)])),
    ...createEventChecks(deployment),
    "you can upload configs": () => checkUploadAccess(config_bucket),
    "you can send requests": () => checkPublishAccess(requests),
    "you can read runs": () => checkReadAccess(deployment.database, context),
    "default image": () => checkDefaultImage(deployment, context),
    subnet: () => checkSubnet(deployment.subnet),
    sweep: () => checkSweep(deployment, context),
  };
}
