import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { getQualifiedImageUri } from "../../shared/schema/worker.ts";
import { formatTime } from "../../shared/util/time.ts";
import { ErrorResponse } from "../servers/google-apis.ts";
import { startAdminEnvironment } from "./admin-environment.ts";
import { BUCKETS, DEPLOYMENT } from "./deployment.ts";
import {
  createNotification,
  createServicesHandler,
  createSubscription,
  PUBLISHER_POLICY,
  ROUTE_KEYS,
  serveHealthyDeployment,
  STORAGE_AGENT,
} from "./healthy-apis.ts";

let admin, routes, image;

function setSweepAgeMinutes(minutes) {
  const set = { version: 1, ran_at: formatTime(Date.now() - minutes * 60_000) };
  return admin.context.documents.commit([{ path: "system/sweep", set }]);
}

async function setDefaultImage(name, contract_versions = [1, 2]) {
  const { objects } = admin.context;
  const uri = getQualifiedImageUri(DEPLOYMENT.images_uri);
  const description = {
    version: 1,
    worker_version: "0.1.0",
    worker_build: "build",
    contract_versions,
    observation_contract_versions: [1],
    python_version: "3.11.0",
    packages: {},
    plugins: [],
  };
  const record = JSON.stringify({
    version: 1,
    image: name,
    qualified_at: formatTime(0),
    description,
  });
  await objects.write(uri, Buffer.from(record), (await objects.stat(uri))?.generation ?? null);
}

/** `problems` has the failed or unknown deployment checks, by name. Local checks are excluded. */
async function runDoctor(env) {
  const { code, stdout } = await admin.runCli(["doctor", "--json"], env);
  const checks = JSON.parse(stdout).checks.filter(
    ({ name }) => !/^(Python|disk|state database)/.test(name),
  );
  const notOk = checks.filter(({ status }) => status !== "ok");
  return { code, checks, problems: Object.fromEntries(notOk.map((check) => [check.name, check])) };
}

const matchFailure = (fix) =>
  expect.objectContaining({ status: "fault", fix: expect.stringContaining(fix) });

beforeAll(async () => {
  admin = await startAdminEnvironment();
  routes = admin.apis.routes;
  image = admin.pushImage(`${DEPLOYMENT.image_repository}/worker:first`);
});

beforeEach(async () => {
  serveHealthyDeployment(routes);
  await Promise.all([setSweepAgeMinutes(1), setDefaultImage(image)]);
});

afterAll(() => admin.close());

test("a healthy deployment passes every check, with read-only requests", async () => {
  const { problems, checks } = await runDoctor();
  expect(problems).toEqual({});
  expect(checks).toHaveLength(23);
  const posts = admin.apis.requests.filter((key) => !key.startsWith("GET"));
  expect(posts).toEqual([ROUTE_KEYS.requests]);
});

test("each failed check is reported with its fix", async () => {
  routes.set(ROUTE_KEYS.apis, createServicesHandler("dataproc.googleapis.com"));
  routes.delete(ROUTE_KEYS.bucket(BUCKETS.datasets));
  routes.set(ROUTE_KEYS.notifications(BUCKETS.configs), { kind: "storage#notifications" });
  routes.set(
    ROUTE_KEYS.notifications(BUCKETS.staging),
    createNotification("receipts", "receipts/"),
  );
  routes.set(ROUTE_KEYS.topicPolicy("receipts"), { etag: "none" });
  routes.delete(ROUTE_KEYS.subscription("sweep"));
  routes.set(
    ROUTE_KEYS.subscription("configs"),
    createSubscription("configs", { topic: "_deleted-topic_" }),
  );
  routes.set(
    ROUTE_KEYS.subscription("publish"),
    createSubscription("publish", { expirationPolicy: { ttl: "2678400s" } }),
  );
  routes.set(ROUTE_KEYS.subscription("batches"), createSubscription("batches", { pushConfig: {} }));
  routes.set(ROUTE_KEYS.uploads, { permissions: ["storage.objects.get"] });
  routes.set(ROUTE_KEYS.requests, {});
  routes.set(ROUTE_KEYS.subnet, { privateIpGoogleAccess: false });
  await Promise.all([setSweepAgeMinutes(60), setDefaultImage(image.replace(/.{8}$/, "00000000"))]);

  const { code, problems } = await runDoctor();
  expect(code).toBe(1);
  expect(problems).toEqual({
    APIs: matchFailure("gcloud services enable dataproc.googleapis.com --project"),
    "bucket datasets": matchFailure("Terraform"),
    "notification configs": matchFailure("Terraform"),
    "notification receipts": matchFailure("Terraform"),
    "storage agent receipts": matchFailure(`--member=serviceAccount:${STORAGE_AGENT}`),
    "subscription sweep": matchFailure("Terraform"),
    "subscription configs": matchFailure("Terraform"),
    "subscription publish": matchFailure("Terraform"),
    "subscription batches": matchFailure("Terraform"),
    "you can upload configs": matchFailure("submitters"),
    "you can send requests": matchFailure("submitters"),
    "default image": matchFailure("image qualify"),
    subnet: matchFailure("--enable-private-ip-google-access"),
    sweep: matchFailure("rootlast-sweep"),
  });
});

test("accepts a project-level role for the storage agent, and reports an outdated default image", async () => {
  routes.set(ROUTE_KEYS.topicPolicy("receipts"), { etag: "none" });
  routes.set(ROUTE_KEYS.projectPolicy, PUBLISHER_POLICY);
  await setDefaultImage(image, [0]);
  expect((await runDoctor()).problems).toEqual({ "default image": matchFailure("image qualify") });
});

test("a check that is denied access is unknown, names the required role, and fails the command", async () => {
  routes.set(
    ROUTE_KEYS.subnet,
    new ErrorResponse(403, "Required 'compute.subnetworks.get' permission"),
  );
  const { code, problems } = await runDoctor();
  expect(code).toBe(1);
  expect(Object.keys(problems)).toEqual(["subnet"]);
  expect(problems.subnet).toMatchObject({
    status: "unknown",
    fix: expect.stringContaining("networkViewer"),
  });
});
