// The responses of Google's REST APIs to `doctor`'s requests, for a healthy deployment.
import topology from "../../functions/topology.json" with { type: "json" };
import type { Routes } from "../servers/google-apis.ts";
import { BUCKETS, DEPLOYMENT } from "./deployment.ts";

const PROJECT = `projects/${DEPLOYMENT.project}`;
export const STORAGE_AGENT = "service-1234@gs-project-accounts.iam.gserviceaccount.com";
export const PUBLISHER_POLICY = {
  bindings: [{ role: "roles/pubsub.publisher", members: [`serviceAccount:${STORAGE_AGENT}`] }],
};
const getTopicPath = (name: string) => `${PROJECT}/topics/rootlast-${name}`;
export const ROUTE_KEYS = {
  apis: `GET serviceusage/v1/${PROJECT}/services:batchGet`,
  bucket: (name: string) => `GET storage/storage/v1/b/${name}/o`,
  notifications: (name: string) => `GET storage/storage/v1/b/${name}/notificationConfigs`,
  topicPolicy: (name: string) => `GET pubsub/v1/${getTopicPath(name)}:getIamPolicy`,
  projectPolicy: `POST cloudresourcemanager/v1/${PROJECT}:getIamPolicy`,
  subscription: (name: string) => `GET pubsub/v1/${PROJECT}/subscriptions/rootlast-${name}`,
  uploads: `GET storage/storage/v1/b/${BUCKETS.configs}/iam/testPermissions`,
  requests: `POST pubsub/v1/${getTopicPath("requests")}:testIamPermissions`,
  subnet: `GET compute/compute/v1/${DEPLOYMENT.subnet}`,
};

export const createServicesHandler = (disabledApi?: string) => (query: URLSearchParams) => ({
  services: query.getAll("names").map((name: string) => ({
    name: name.replace(PROJECT, "projects/1234"),
    state: name.endsWith(`/${disabledApi}`) ? "DISABLED" : "ENABLED",
  })),
});

export const createNotification = (name: string, object_name_prefix?: string) => ({
  items: [
    {
      topic: `//pubsub.googleapis.com/${getTopicPath(name)}`,
      event_types: ["OBJECT_FINALIZE"],
      object_name_prefix,
    },
  ],
});

export const createSubscription = (name: string, overrides = {}) => ({
  topic: getTopicPath(name),
  pushConfig: {
    pushEndpoint: "https://function.example",
    oidcToken: { serviceAccountEmail: "invoker" },
  },
  expirationPolicy: {},
  deadLetterPolicy: { deadLetterTopic: getTopicPath("dead-letters") },
  ...overrides,
});

export function serveHealthyDeployment(routes: Routes) {
  routes.set(ROUTE_KEYS.apis, createServicesHandler());
  for (const name of Object.values(BUCKETS))
    routes.set(ROUTE_KEYS.bucket(name), { kind: "storage#objects" });
  routes.set(ROUTE_KEYS.notifications(BUCKETS.configs), createNotification("configs"));
  routes.set(
    ROUTE_KEYS.notifications(BUCKETS.staging),
    createNotification("receipts", "rootlast/receipts/"),
  );
  routes.set(`GET storage/storage/v1/${PROJECT}/serviceAccount`, { email_address: STORAGE_AGENT });
  for (const name of ["configs", "receipts"])
    routes.set(ROUTE_KEYS.topicPolicy(name), PUBLISHER_POLICY);
  routes.set(ROUTE_KEYS.projectPolicy, { etag: "none" });
  for (const { topic: name } of Object.values(topology.functions)) {
    routes.set(ROUTE_KEYS.subscription(name), createSubscription(name));
  }
  routes.set(ROUTE_KEYS.subscription("dead-letters"), {
    topic: getTopicPath("dead-letters"),
    pushConfig: {},
    expirationPolicy: {},
  });
  routes.set(ROUTE_KEYS.uploads, (query: URLSearchParams) => ({
    permissions: query.getAll("permissions"),
  }));
  routes.set(ROUTE_KEYS.requests, (_: URLSearchParams, body: unknown) => body);
  routes.set(ROUTE_KEYS.subnet, { privateIpGoogleAccess: true });
}
