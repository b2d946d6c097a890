// Maps each API call to the permissions that Google documents for it. Undefined means unmapped.
import type { protos } from "@google-cloud/firestore-api";
import type { BatchRequest, JobRequest } from "../../../shared/executors/dataproc/request.ts";
import type { HttpCall } from "./gateways.ts";
import type { Access } from "./policy.ts";

type GrpcMapper = (request: never) => Access[];

const mapNamedRequest =
  (...permissions: string[]) =>
  ({ name }: { name: string }): Access[] =>
    permissions.map((permission) => [permission, name]);

const mapJobRequest =
  (...permissions: string[]) =>
  ({ projectId }: JobRequest): Access[] =>
    permissions.map((permission) => [permission, `projects/${projectId}`]);

const mapDatabaseRequest =
  (permission: string) =>
  ({ database }: { database: string }): Access[] => [[permission, database]];

function listWriteVerbs({ update, currentDocument }: protos.google.firestore.v1.IWrite): string[] {
  if (!update) return ["delete"];
  if (!currentDocument) return ["create", "update"];
  return [currentDocument.exists === false ? "create" : "update"];
}

const GRPC_MAPPERS: Readonly<Record<string, GrpcMapper>> = {
  BatchGetDocuments: mapDatabaseRequest("datastore.entities.get"),
  BeginTransaction: mapDatabaseRequest("datastore.databases.get"),
  Rollback: mapDatabaseRequest("datastore.databases.get"),
  RunQuery: ({ parent }: { parent: string }) =>
    ["get", "list"].map((verb) => [`datastore.entities.${verb}`, parent.split("/", 4).join("/")]),
  Commit: ({ database, writes }: protos.google.firestore.v1.ICommitRequest) =>
    (writes ?? []).flatMap(listWriteVerbs).map((verb) => [`datastore.entities.${verb}`, database!]),

  Publish: ({ topic }: { topic: string }) => [["pubsub.topics.publish", topic]],
  CreateSubscription: ({ name, topic }: { name: string; topic: string }) => [
    ["pubsub.subscriptions.create", name.split("/", 2).join("/")],
    ["pubsub.topics.attachSubscription", topic],
  ],

  CreateBatch: ({ parent, batch }: BatchRequest) => [
    ["dataproc.batches.create", parent],
    [
      "iam.serviceAccounts.actAs",
      `projects/-/serviceAccounts/${batch.environmentConfig.executionConfig.serviceAccount}`,
    ],
  ],
  GetBatch: mapNamedRequest("dataproc.batches.get"),
  DeleteBatch: mapNamedRequest("dataproc.batches.delete"),
  CancelOperation: mapNamedRequest("dataproc.operations.cancel", "dataproc.batches.cancel"),
  SubmitJob: mapJobRequest("dataproc.jobs.create", "dataproc.clusters.use"),
  GetJob: mapJobRequest("dataproc.jobs.get"),
  CancelJob: mapJobRequest("dataproc.jobs.cancel"),
  DeleteJob: mapJobRequest("dataproc.jobs.delete"),
};

export function mapGrpcCall(methodName: string, request: never): Access[] | undefined {
  return GRPC_MAPPERS[methodName]?.(request);
}

export function mapSecretCall({ method, url }: HttpCall): Access[] | undefined {
  const name = /^\/v1\/(.+):access$/.exec(url.pathname)?.[1];
  return method === "GET" && name ? [["secretmanager.versions.access", name]] : undefined;
}

export interface StorageCall {
  readonly accesses: Access[];
  /** The object that the call writes. Replacing one also needs `storage.objects.delete`. */
  readonly destination?: { readonly bucket: string; readonly name: string };
}

export const getObjectResource = (bucket: string, name: string) =>
  `projects/_/buckets/${bucket}/objects/${name}`;

/** A multipart or resumable upload can name its object in the JSON metadata that starts its body. */
function findUploadName({ url, body }: HttpCall): string | undefined {
  const literal = /"name": ?("(?:[^"\\]|\\.)*")/.exec(body.toString("utf8", 0, 8192))?.[1];
  return url.searchParams.get("name") ?? (literal && JSON.parse(literal));
}

/** Covers the JSON API. */
export function mapStorageCall(call: HttpCall): StorageCall | undefined {
  const path = call.url.pathname.replace(/^(?:\/upload|\/download)?(?:\/storage\/v1)?\//, "");
  const [root, bucket = "", collection, name, verb, ...target] = path
    .split("/")
    .map(decodeURIComponent);
  if (root !== "b" || (collection !== undefined && collection !== "o")) return undefined;
  const bucketResource = `projects/_/buckets/${bucket}`;
  const mapObjectAccess = (objectVerb: string): Access => [
    `storage.objects.${objectVerb}`,
    getObjectResource(bucket, name ?? ""),
  ];
  const mapWrite = (toBucket = "", toName = "", ...sourceAccesses: Access[]): StorageCall => ({
    accesses: [...sourceAccesses, ["storage.objects.create", getObjectResource(toBucket, toName)]],
    destination: { bucket: toBucket, name: toName },
  });

  switch (`${call.method} ${verb ?? (name ? "object" : collection ? "objects" : "bucket")}`) {
    case "GET bucket":
      return { accesses: [["storage.buckets.get", bucketResource]] };
    case "GET objects":
      return { accesses: [["storage.objects.list", bucketResource]] };
    case "GET object":
      return { accesses: [mapObjectAccess("get")] };
    case "DELETE object":
      return { accesses: [mapObjectAccess("delete")] };
    case "POST objects":
      return mapWrite(bucket, findUploadName(call));
    case "POST copyTo":
    case "POST rewriteTo":
      return mapWrite(target[1], target[3], mapObjectAccess("get"));
    // Google accepts `move`, or `get` with `delete`. The predefined roles have all three or only `get`.
    case "POST moveTo":
      return mapWrite(bucket, target[1], mapObjectAccess("move"));
    default:
      return undefined;
  }
}
