import type { Environment } from "../../extension/context.ts";
import type { OutputLayout } from "../../extension/output-format.ts";
import type { Deployment } from "../../schema/deployment.ts";
import type { RunRef } from "../../schema/run.ts";
import type { CodeFile } from "../../schema/spec.ts";
import { trimTrailingSlash } from "../../util/uri.ts";

/** Contains the run's plans, code, driver, scratch space and staged root. */
export function getRunStagingUri({ spec, run_key }: RunRef): string {
  return `${spec.staging_uri}/runs/${run_key}`;
}

export function getStagedFileUri(run: RunRef, file: CodeFile): string {
  // The path of a project file may contain `..`, or characters that are special in a URI.
  const name = file.role === "project" ? "file" : file.name;
  return `${getRunStagingUri(run)}/code/${file.sha256}/${name}`;
}

export function getInputDocumentUri(run: RunRef, sha256: string): string {
  return `${getRunStagingUri(run)}/scratch/inputs/${sha256}.json`;
}

export function getStagedRootUri(run: RunRef, rootSha256: string): string {
  return `${getRunStagingUri(run)}/roots/${rootSha256}.json`;
}

/** Contains each batch's `BatchRef`, so that batches can be found without the run document. */
export function getBatchRefsUri(run: RunRef): string {
  return `${getRunStagingUri(run)}/batches`;
}

export function getReceiptsUri({ spec, run_key }: RunRef): string {
  return `${spec.staging_uri}/receipts/${run_key}`;
}

export function getReceiptUri(run: RunRef, workId: string, attempt: number): string {
  return `${getReceiptsUri(run)}/${workId}/${attempt}.json`;
}

/** Under the receipts prefix, so that the same bucket notification reports it. */
export function getEndMarkerUri(run: RunRef, batchNumber: number): string {
  return `${getReceiptsUri(run)}/end-${batchNumber}.json`;
}

type ReceiptName =
  | { readonly runKey: string; readonly index: number; readonly attempt: number }
  | { readonly runKey: string; readonly endOfBatch: number };

const RECEIPT_URI = /\/receipts\/([a-z0-9-]+)\/(?:(\d{8})\/(0|[1-9]\d{0,14})|end-(\d+))\.json$/;

export function parseReceiptUri(uri: string): ReceiptName | undefined {
  const [, runKey, workId, attempt, batchNumber] = RECEIPT_URI.exec(uri) ?? [];
  if (runKey === undefined) return undefined;
  return workId === undefined
    ? { runKey, endOfBatch: Number(batchNumber) }
    : { runKey, index: Number(workId), attempt: Number(attempt) };
}

export function parseWorkId(receiptUri: string): string | undefined {
  return /\/(\d{8})\/\d+\.json$/.exec(receiptUri)?.[1];
}

/** The prefix for one upload of a config and its code by the client. `id` is a UUID. */
export function getUploadUri({ config_bucket }: Deployment, id: string): string {
  return `gs://${config_bucket}/uploads/${id}`;
}

/** `configUri` is the URI of an uploaded config. */
export function getUploadManifestUri(configUri: string): string {
  return `${configUri}.manifest`;
}

/** The name has no extension, so a JSON or YAML data file is never taken for a config. */
export function getUploadedFileUri(configUri: string, fileSha256: string): string {
  return `${configUri}.files/${fileSha256}`;
}

/** The bucket of a URI that has the form of an upload's. */
export function parseUploadBucket(uri: string): string | undefined {
  return /^gs:\/\/([^/]+)\/uploads\/[0-9a-f-]{36}\//.exec(uri)?.[1];
}

export function isUpload(uri: string, { deployment }: Environment): boolean {
  return deployment !== undefined && parseUploadBucket(uri) === deployment.config_bucket;
}

/** Relative to the directory that a run claims. */
export const CLAIM_PATH = "_rootlast/claim.json";

export function getClaimUri({ output, claimPrefix }: OutputLayout): string {
  return `${output.uri}/${claimPrefix}${CLAIM_PATH}`;
}

export function getClaimedDirectory({ output, claimPrefix }: OutputLayout): string {
  return trimTrailingSlash(`${output.uri}/${claimPrefix}`);
}

export function getChecksumsPrefix(claimPrefix: string): string {
  return `${claimPrefix}_rootlast/checksums/`;
}

/** Whether a file manager writes a file of this name into any directory that it displays. */
export function isFileManagerMetadata(path: string): boolean {
  return /(?:^|\/)(?:\.DS_Store|\._[^/]*|\.directory|Thumbs\.db|desktop\.ini)$/.test(path);
}
