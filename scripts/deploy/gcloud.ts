import { captureOutput, DeployError } from "./command.ts";

const REQUEST_TIMEOUT_MS = 30_000;

/** Runs a read-only gcloud command without prompts, and parses its JSON output. */
export function queryGcloud<Result>(project: string, ...args: string[]): Result {
  const options = [`--project=${project}`, "--format=json", "--quiet"];
  return JSON.parse(captureOutput("gcloud", [...args, ...options])) as Result;
}

/** Returns a token of the Application Default Credentials, which Terraform and the CLI use. */
export function getAccessToken(): string {
  return captureOutput("gcloud", ["auth", "application-default", "print-access-token", "--quiet"]);
}

/** Calls a REST method that has no stable gcloud command, at the endpoint that gcloud would use. */
export async function callApi<Result>(
  service: string,
  path: string,
  { body, quotaProject }: { body?: object; quotaProject?: string },
): Promise<Result> {
  const override = captureOutput("gcloud", ["config", "get", `api_endpoint_overrides/${service}`]);
  const url = new URL(path, override || `https://${service}.googleapis.com/`);
  const response = await fetch(url, {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: {
      authorization: `Bearer ${getAccessToken()}`,
      "content-type": "application/json",
      ...(quotaProject && { "x-goog-user-project": quotaProject }),
    },
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
  });
  if (response.ok) return (await response.json()) as Result;
  throw new DeployError(`${url.href} returned ${response.status}: ${await response.text()}`);
}

export function listBucketNames(project: string): string[] {
  const buckets = queryGcloud<{ name: string }[]>(project, "storage", "buckets", "list");
  return buckets.map(({ name }) => name);
}

export function listDatabaseNames(project: string): string[] {
  const databases = queryGcloud<{ name: string }[]>(project, "firestore", "databases", "list");
  return databases.map(({ name }) => name);
}

export function listEnabledApis(project: string): string[] {
  type Service = { config: { name: string } };
  const services = queryGcloud<Service[]>(project, "services", "list", "--enabled");
  return services.map(({ config }) => config.name);
}
