import { type BatchFailure, NO_WORKER_CODE } from "../../schema/batch.ts";

interface FailureRule {
  readonly pattern: RegExp;
  readonly kind: BatchFailure["kind"];
  /** A function receives the first capture group of `pattern`. */
  readonly remedy: string | ((capture: string) => string);
}

const MAX_MESSAGE_LENGTH = 2000;

/** A message with this prefix quotes the program's error, which `SERVICE_RULES` must not match. */
const PROGRAM_FAILED = /Job failed with message|Dataproc Agent reports job failure/;

const formatMemoryRemedy = (property: string): string =>
  `Raise ${property} in executor.dataproc.properties, and pass the changed config to resume.`;

/** In both rule lists, the first match applies. */
const PROGRAM_RULES: readonly FailureRule[] = [
  {
    pattern: new RegExp(`\\[${NO_WORKER_CODE}\\]`),
    kind: "permanent",
    remedy:
      "Use an image built from worker/Dockerfile, or install the worker on every node of the cluster. Another image needs resume with --new-code.",
  },
  {
    pattern: /Driver received SIGTERM\/SIGKILL|driver.{0,40}out of memory/i,
    kind: "memory",
    remedy: formatMemoryRemedy(
      "spark.driver.memory (for a Python driver, spark.driver.memoryOverhead)",
    ),
  },
  {
    pattern:
      /exceeding (physical )?memory limits|exit(ed with)? (code|status):? 137|\bMemoryError/i,
    kind: "memory",
    remedy: formatMemoryRemedy("spark.executor.memoryOverhead"),
  },
  {
    pattern: /(Lost task|ExecutorLostFailure)[^]*(OutOfMemoryError|exit(ed with)? code:? 52\b)/,
    kind: "memory",
    remedy: formatMemoryRemedy("spark.executor.memory"),
  },
  {
    pattern: /OutOfMemoryError/,
    kind: "memory",
    remedy: formatMemoryRemedy("spark.driver.memory"),
  },
];

const SERVICE_RULES: readonly FailureRule[] = [
  {
    pattern: /Insufficient '\w+' quota|Quota '?\w*'? ?exceeded/i,
    kind: "capacity",
    remedy:
      "Raise that quota (the smallest batch takes 12 vCPUs), or request fewer resources with executor.dataproc.properties or fewer live batches.",
  },
  {
    pattern: /does not have enough resources|ZONE_RESOURCE_POOL_EXHAUSTED/,
    kind: "capacity",
    remedy: "Wait for capacity in the region, or pass resume a config with another region.",
  },
  {
    pattern: /The resource .* is not ready/,
    kind: "capacity",
    remedy: "Wait: a subnet is not ready for some minutes after it is created or changed.",
  },
  {
    pattern: /GetNamespacedTagKey/,
    kind: "permanent",
    remedy: "Run `gcloud services enable cloudresourcemanager.googleapis.com` in the project.",
  },
  // Precedes the API rule, since a denial can also name a dataprocrm.googleapis.com resource.
  {
    pattern: /\b(dataprocrm\.(?!googleapis\.)\w+\.\w+)/,
    kind: "permanent",
    remedy: (permission) =>
      `Runtime 3.0 needs the permission ${permission}. Grant a role that includes it to the principal that the error names: by default, the batch's service account.`,
  },
  {
    pattern: /dataprocrm\.googleapis\.com/,
    kind: "permanent",
    remedy: "Runtime 3.0 needs `gcloud services enable dataprocrm.googleapis.com` in the project.",
  },
  {
    pattern: /API has not been used in project|SERVICE_DISABLED/,
    kind: "permanent",
    remedy: "Enable that API, as in `gcloud services enable dataproc.googleapis.com`.",
  },
  {
    pattern: /act as service account|iam\.serviceAccounts\.actAs/,
    kind: "permanent",
    remedy:
      "Grant the submitter (in a deployment, its control account) roles/iam.serviceAccountUser on the batch's service account.",
  },
  // Google documents no text for this. It may also be reported as a driver node initialization failure.
  {
    pattern: /pull(ing)? (the )?(container )?image|ImagePull|repositories\.downloadArtifacts/i,
    kind: "permanent",
    remedy:
      "Check that the image exists, and grant roles/artifactregistry.reader on its repository to the batch's service account (on runtime 3, to Dataproc's node agent: see docs/jobs.md).",
  },
  {
    pattern: /Private Google Access/,
    kind: "permanent",
    remedy:
      "Run `gcloud compute networks subnets update SUBNET --region REGION --enable-private-ip-google-access`.",
  },
  {
    pattern: /Not found: Cluster|in state \w+ and cannot accept jobs/,
    kind: "permanent",
    remedy: "Start the cluster, or name a running one in executor.dataproc.cluster.",
  },
  {
    pattern: /Permission '?dataproc\./,
    kind: "permanent",
    remedy:
      "Grant the submitter (in a deployment, its control account) roles/dataproc.editor on the project.",
  },
  {
    pattern:
      /(?:[Pp]ermissions?(?:\(s\))?:?|Required|does not have) \[?['"]?([a-z]+\.[a-z]\w*\.[a-z]\w*)/,
    kind: "permanent",
    remedy: (permission) =>
      `Grant a role that includes the permission ${permission} to the principal that the error names: the batch's service account, or the submitter (in a deployment, its control account).`,
  },
  {
    pattern: /Driver compute node failed to initialize/,
    kind: "startup",
    remedy:
      "Check that the service account has the worker's role and may pull the image, and that the subnet has Private Google Access and allows internal traffic between its VMs. `rootlast doctor` checks a deployment.",
  },
  {
    pattern: /Task was not acquired/,
    kind: "startup",
    remedy: "If the error recurs, check the driver's memory and the firewall.",
  },
];

/** Classifies a Dataproc error message. Returns undefined if no rule matches. */
export function findKnownFailure(text: string): BatchFailure | undefined {
  const rules = PROGRAM_FAILED.test(text) ? PROGRAM_RULES : [...SERVICE_RULES, ...PROGRAM_RULES];
  const message = text.slice(0, MAX_MESSAGE_LENGTH);
  for (const { pattern, kind, remedy } of rules) {
    const match = pattern.exec(text);
    if (match)
      return {
        kind,
        message,
        remedy: typeof remedy === "string" ? remedy : remedy(match[1] ?? ""),
      };
  }
  return undefined;
}

/** Classifies a failed batch's state message. `started` is true if the batch reached RUNNING. */
export function classifyFailure(text: string, started: boolean): BatchFailure {
  const known = findKnownFailure(text);
  // `capacity` guarantees that the program never ran, which makes even a user's job safe to retry.
  if (known && !(started && known.kind === "capacity")) return known;
  return {
    kind: started || PROGRAM_FAILED.test(text) ? "program" : "startup",
    message: text.slice(0, MAX_MESSAGE_LENGTH) || "Dataproc reported no error message.",
    remedy: known?.remedy ?? null,
  };
}

export function createTtlFailure(message: string): BatchFailure {
  return {
    kind: "ttl",
    message,
    remedy: "Raise executor.dataproc.ttl or max_executors, and pass the changed config to resume.",
  };
}
