// Evaluates the IAM grants of a Terraform plan.
import { runInNewContext } from "node:vm";

export interface PlannedResource {
  readonly type: string;
  // oxlint-disable-next-line typescript/no-explicit-any -- each resource type has its own attributes
  readonly values: Readonly<Record<string, any>>;
}

/** A permission, and the name of the resource that IAM checks it on. */
export type Access = readonly [permission: string, resource: string];

const qualifyPermissions = (collection: string, verbs: string) =>
  verbs.split(" ").map((verb) => `${collection}.${verb}`);
const OBJECT_USER = qualifyPermissions("storage.objects", "create delete get list move update");

/** From Google's role reference, limited to the permissions that a gateway can require. */
const PREDEFINED_ROLES: Readonly<Record<string, readonly string[]>> = {
  "roles/artifactregistry.reader": [],
  "roles/datastore.user": [
    "datastore.databases.get",
    ...qualifyPermissions("datastore.entities", "create delete get list update"),
  ],
  "roles/datastore.viewer": [
    "datastore.databases.get",
    ...qualifyPermissions("datastore.entities", "get list"),
  ],
  "roles/iam.serviceAccountUser": ["iam.serviceAccounts.actAs"],
  "roles/pubsub.publisher": ["pubsub.topics.publish"],
  "roles/secretmanager.secretAccessor": ["secretmanager.versions.access"],
  "roles/serviceusage.serviceUsageConsumer": [],
  "roles/storage.bucketViewer": ["storage.buckets.get"],
  "roles/storage.legacyBucketReader": ["storage.buckets.get", "storage.objects.list"],
  "roles/storage.objectAdmin": OBJECT_USER,
  "roles/storage.objectCreator": ["storage.objects.create"],
  "roles/storage.objectUser": OBJECT_USER,
  "roles/storage.objectViewer": qualifyPermissions("storage.objects", "get list"),
};

/** The resources that a grant applies to, with their descendants. */
function listScopes({ type, values }: PlannedResource): string[] {
  const { project, bucket, topic, secret_id, service_account_id } = values;
  switch (type) {
    case "google_project_iam_member":
      // Every bucket of the loopback deployment is in its project.
      return [`projects/${project}`, "projects/_/buckets"];
    case "google_storage_bucket_iam_member":
      return [`projects/_/buckets/${bucket}`];
    case "google_pubsub_topic_iam_member":
      return [`projects/${project}/topics/${topic}`];
    case "google_secret_manager_secret_iam_member":
      return [`projects/${project}/secrets/${secret_id}`];
    case "google_service_account_iam_member":
      return [service_account_id];
    default:
      return [];
  }
}

/** The module's CEL conditions are also valid JavaScript, given `extract("prefix{name}")`. */
function compileCondition(expression: string): (resource: { name: string }) => boolean {
  return runInNewContext(`String.prototype.extract = function (template) {
    const prefix = template.split("{")[0];
    return this.includes(prefix) ? this.slice(this.indexOf(prefix) + prefix.length) : "";
  };
  (resource) => ${expression}`);
}

function listRolePermissions(
  role: string,
  resources: readonly PlannedResource[],
): readonly string[] {
  const customRole = resources.find(
    ({ type, values }) =>
      type === "google_project_iam_custom_role" &&
      role === `projects/${values.project}/roles/${values.role_id}`,
  );
  const permissions = customRole?.values.permissions ?? PREDEFINED_ROLES[role];
  if (permissions === undefined) throw new Error(`PREDEFINED_ROLES has no entry for ${role}`);
  return permissions;
}

/** Returns a predicate for whether `resources` grant an access to `member`. */
export function compilePolicy(resources: readonly PlannedResource[], member: string) {
  const grants = resources
    .filter((resource) => resource.values.member === member && listScopes(resource).length > 0)
    .map((resource) => ({
      scopes: listScopes(resource),
      permissions: listRolePermissions(resource.values.role, resources),
      matchesCondition: compileCondition(resource.values.condition[0]?.expression ?? "true"),
    }));
  return ([permission, name]: Access): boolean =>
    grants.some(
      ({ scopes, permissions, matchesCondition }) =>
        permissions.includes(permission) &&
        scopes.some((scope) => `${name}/`.startsWith(`${scope}/`)) &&
        matchesCondition({ name }),
    );
}
