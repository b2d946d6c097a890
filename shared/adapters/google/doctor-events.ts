// Checks event delivery: bucket notifications, topic permissions and push subscriptions.
import * as z from "zod";
import topology from "../../../functions/topology.json" with { type: "json" };
import type { Deployment } from "../../schema/deployment.ts";
import {
  type CheckResult,
  createErrorResult,
  createOkResult,
  type HealthChecks,
} from "../../schema/health-check.ts";
import { getTopicPath } from "./pubsub.ts";
import { callRestApi } from "./rest.ts";

export const REDEPLOY_REMEDY = "Apply the deployment's Terraform again: npm run deploy -- PROJECT";

const Notifications = z.object({
  items: z
    .array(
      z.object({
        topic: z.string(),
        event_types: z.array(z.string()).default(["OBJECT_FINALIZE"]),
        object_name_prefix: z.string().default(""),
      }),
    )
    .nullish(),
});

async function checkNotification(prefixUri: string, topic: string): Promise<CheckResult> {
  const [, , bucket, ...segments] = prefixUri.split("/");
  const path = `storage/v1/b/${bucket}/notificationConfigs`;
  const role = "roles/storage.bucketViewer";
  const response = await callRestApi({ service: "storage", path, role }, Notifications);
  const isConfigured = response?.items?.some(
    (item) =>
      item.topic.endsWith(topic) &&
      item.event_types.includes("OBJECT_FINALIZE") &&
      segments.join("/").startsWith(item.object_name_prefix),
  );
  return isConfigured
    ? createOkResult(`${prefixUri} notifies ${topic}`)
    : createErrorResult(`New objects in ${prefixUri} do not notify ${topic}`, REDEPLOY_REMEDY);
}

const IamPolicy = z.object({
  bindings: z.array(z.object({ role: z.string(), members: z.array(z.string()) })).default([]),
});
const PUBLISHER_ROLES = new Set(
  ["publisher", "editor", "admin"].map((role) => `roles/pubsub.${role}`),
);

async function checkStorageAgent(project: string, topic: string): Promise<CheckResult> {
  const role = "roles/iam.securityReviewer";
  const agent = await callRestApi(
    { service: "storage", path: `storage/v1/projects/${project}/serviceAccount`, role },
    z.object({ email_address: z.string() }),
  );
  if (agent === undefined)
    throw new Error(`Cloud Storage has no service agent for the project ${project}`);
  const member = `serviceAccount:${agent.email_address}`;
  const policies = [
    { service: "pubsub", path: `v1/${topic}:getIamPolicy`, role },
    {
      service: "cloudresourcemanager",
      path: `v1/projects/${project}:getIamPolicy`,
      body: {},
      role,
    },
  ];
  for (const request of policies) {
    const bindings = (await callRestApi(request, IamPolicy))?.bindings ?? [];
    if (
      bindings.some(
        (binding) => PUBLISHER_ROLES.has(binding.role) && binding.members.includes(member),
      )
    ) {
      return createOkResult(`Cloud Storage may publish to ${topic}`);
    }
  }
  return createErrorResult(
    `Neither ${topic} nor its project lets Cloud Storage publish to it`,
    `gcloud pubsub topics add-iam-policy-binding ${topic} --member=${member} --role=roles/pubsub.publisher`,
  );
}

const Subscription = z.object({
  topic: z.string(),
  detached: z.boolean().optional(),
  pushConfig: z.object({ oidcToken: z.object({}).optional() }).optional(),
  expirationPolicy: z.object({ ttl: z.string().optional() }).optional(),
  deadLetterPolicy: z.object({}).optional(),
});

async function checkSubscription(topic: string, isPush: boolean): Promise<CheckResult> {
  const name = topic.replace("/topics/", "/subscriptions/");
  const request = { service: "pubsub", path: `v1/${name}`, role: "roles/pubsub.viewer" };
  const subscription = await callRestApi(request, Subscription);
  if (subscription === undefined)
    return createErrorResult(`${name} does not exist`, REDEPLOY_REMEDY);
  const problems = [
    (subscription.detached || subscription.topic !== topic) && "is detached from its topic",
    // A subscription never expires only if its `expirationPolicy` is present and has no `ttl`.
    (!subscription.expirationPolicy || subscription.expirationPolicy.ttl) && "expires when idle",
    isPush && !subscription.pushConfig?.oidcToken && "has no authenticated push endpoint",
    isPush && !subscription.deadLetterPolicy && "has no dead-letter policy",
  ].filter(Boolean);
  return problems.length > 0
    ? createErrorResult(`${name} ${problems.join(", and ")}`, REDEPLOY_REMEDY)
    : createOkResult(name);
}

export function createEventChecks(deployment: Deployment): HealthChecks {
  const { functions, receipts_prefix, dead_letter_topic } = topology;
  const prefixByTopic = {
    [functions["on-config"].topic]: `gs://${deployment.config_bucket}/`,
    [functions["on-receipt"].topic]: `${deployment.staging_uri}/${receipts_prefix}`,
  };
  const checks: Record<string, () => Promise<CheckResult>> = {};
  for (const [name, prefixUri] of Object.entries(prefixByTopic)) {
    const topic = getTopicPath(deployment, name);
    checks[`notification ${name}`] = () => checkNotification(prefixUri, topic);
    checks[`storage agent ${name}`] = () => checkStorageAgent(deployment.project, topic);
  }
  for (const name of [...Object.values(functions).map(({ topic }) => topic), dead_letter_topic]) {
    checks[`subscription ${name}`] = () =>
      checkSubscription(getTopicPath(deployment, name), name !== dead_letter_topic);
  }
  return checks;
}
