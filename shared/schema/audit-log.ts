/**
 * Audit log fields that may contain a batch ID or a cluster job ID. Google does not document which
 * are set, and an operation's last entry has no `request`.
 */
const ID_FIELDS = [
  "protoPayload.request.batchId",
  "protoPayload.request.job.reference.jobId",
  "protoPayload.response.reference.jobId",
  "protoPayload.response.name",
  "protoPayload.response.metadata.batch",
  "protoPayload.metadata.batch",
  "protoPayload.resourceName",
  "resource.labels.batch_id",
  "resource.labels.job_id",
];

/** Matches a bare ID, or the last segment of a batch or job resource name. */
const ID_PATTERN = /(?:^|\/batches\/|\/jobs\/)([\w-]{1,100})$/;

function getStringField(entry: unknown, fieldPath: string): string {
  let value = entry;
  for (const key of fieldPath.split(".")) value = Reflect.get(Object(value), key);
  return typeof value === "string" ? value : "";
}

/** Returns the ID of the batch or cluster job that a Dataproc LogEntry is about. */
export function findAuditedBatchId(entry: unknown): string | undefined {
  return ID_FIELDS.map((fieldPath) => ID_PATTERN.exec(getStringField(entry, fieldPath))?.[1]).find(
    Boolean,
  );
}
