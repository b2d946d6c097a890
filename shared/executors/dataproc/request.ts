import type { protos } from "@google-cloud/dataproc";
import type { BatchRef, BatchSpec } from "../../schema/batch.ts";
import type { DataprocSpec, Program } from "../../schema/spec.ts";
import { sanitizeLabels } from "./labels.ts";
import { buildSparkProperties, type Properties } from "./properties.ts";

type IBatch = protos.google.cloud.dataproc.v1.IBatch;
type IJob = protos.google.cloud.dataproc.v1.IJob;
type IExecutionConfig = protos.google.cloud.dataproc.v1.IExecutionConfig;
type Scenario = protos.google.cloud.dataproc.v1.AutotuningConfig.Scenario;
type IPeripheralsConfig = protos.google.cloud.dataproc.v1.IPeripheralsConfig;

export interface BatchRequest {
  readonly parent: string;
  readonly batchId: string;
  readonly requestId: string;
  readonly batch: Omit<IBatch, "environmentConfig"> & {
    readonly environmentConfig: {
      readonly executionConfig: Omit<IExecutionConfig, "ttl"> & { readonly ttl: string };
      readonly peripheralsConfig?: IPeripheralsConfig;
    };
  };
}

export interface JobRequest {
  readonly projectId: string;
  readonly region: string;
  readonly requestId: string;
  readonly job: IJob;
}

export type DataprocRequest = BatchRequest | JobRequest;

/** Holds `BatchRef.owner_id`. */
export const OWNER_LABEL = "rootlast-owner";

/** The Jobs API has no TTL. This label holds `ttl_s`, which each status poll enforces. */
export const TTL_LABEL = "rootlast-ttl-seconds";

/**
 * Builds the create request in REST form. `secrets` holds the values of `secret_properties`;
 * without it, each value is a placeholder that names the secret version.
 */
export function buildDataprocRequest(spec: BatchSpec, secrets?: Properties): DataprocRequest {
  const executor = getDataprocSpec(spec);
  const properties = buildSparkProperties(
    spec,
    executor,
    secrets ?? buildSecretPlaceholders(executor),
  );
  return executor.name === "dataproc_cluster"
    ? buildJobRequest(spec, executor, properties)
    : buildBatchRequest(spec, executor, properties);
}

export function getDataprocSpec({ executor, ref }: BatchSpec): DataprocSpec {
  if (!("project" in executor))
    throw new Error(`Batch ${ref.id} has executor ${executor.name}, expected a Dataproc executor`);
  return executor;
}

export function getBatchLocation({ id, project, region }: BatchRef): {
  project: string;
  region: string;
} {
  if (project === null || region === null)
    throw new Error(
      `Batch ${id} has project=${project} and region=${region}, expected both to be set`,
    );
  return { project, region };
}

/** The Spark properties of a job of any type, in a request or a response. */
export function getJobProperties(job: IJob): Properties {
  return (job.pysparkJob ?? job.sparkJob ?? job.sparkSqlJob)?.properties ?? {};
}

function buildSystemLabels({ runKey, ref }: BatchSpec): Record<string, string> {
  return { "rootlast-run": runKey, ...(ref.owner_id && { [OWNER_LABEL]: ref.owner_id }) };
}

function buildSecretPlaceholders({ secret_properties }: DataprocSpec): Properties {
  return Object.fromEntries(
    Object.entries(secret_properties).map(([name, version]) => [name, `<secret ${version}>`]),
  );
}

function buildBatchRequest(
  spec: BatchSpec,
  executor: DataprocSpec,
  properties: Properties,
): BatchRequest {
  const { program } = spec;
  // Runtime 3 rejects a staging bucket, and a deployment supplies one by default.
  const supportsStagingBucket = Number.parseInt(executor.runtime_version, 10) < 3;
  const peripheralsConfig = omitEmptyFields({
    metastoreService: executor.metastore_service,
    sparkHistoryServerConfig: executor.history_server
      ? { dataprocCluster: executor.history_server }
      : null,
  });
  return {
    parent: `projects/${executor.project}/locations/${executor.region}`,
    batchId: spec.ref.id,
    requestId: spec.requestId,
    batch: {
      ...(program.kind === "pyspark"
        ? { pysparkBatch: buildPythonProgram(program) }
        : program.kind === "sql"
          ? {
              sparkSqlBatch: omitEmptyFields({
                ...buildSqlProgram(program),
                queryVariables: parseSqlVariables(program),
              }),
            }
          : { sparkBatch: buildJvmProgram(program) }),
      labels: sanitizeLabels(buildSystemLabels(spec), spec.labels),
      runtimeConfig: omitEmptyFields({
        version: executor.runtime_version,
        containerImage: spec.code.image,
        cohort: executor.cohort ?? null,
        autotuningConfig: omitEmptyFields({
          // The client accepts enum names, although its types allow only numbers in a list.
          // oxlint-disable-next-line typescript/no-unsafe-type-assertion
          scenarios: (executor.autotuning_scenarios ?? []) as unknown as Scenario[],
        }),
        repositoryConfig: executor.pypi_repository
          ? { pypiRepositoryConfig: { pypiRepository: executor.pypi_repository } }
          : null,
        properties,
      }),
      environmentConfig: {
        executionConfig: {
          ...omitEmptyFields({
            serviceAccount: executor.service_account,
            networkUri: executor.network ?? null,
            subnetworkUri: executor.subnet,
            networkTags: executor.network_tags,
            kmsKey: executor.kms_key,
            stagingBucket: supportsStagingBucket ? executor.staging_bucket : null,
          }),
          // Without this field, runtime 3 runs the batch with the submitter's own credentials.
          authenticationConfig: {
            userWorkloadAuthenticationType: executor.end_user_credentials
              ? "END_USER_CREDENTIALS"
              : "SERVICE_ACCOUNT",
          },
          ttl: `${executor.ttl_s}s`,
        },
        ...omitEmptyFields({ peripheralsConfig }),
      },
    },
  };
}

function buildJobRequest(
  spec: BatchSpec,
  executor: DataprocSpec,
  properties: Properties,
): JobRequest {
  const { program } = spec;
  const systemLabels = { ...buildSystemLabels(spec), [TTL_LABEL]: String(executor.ttl_s) };
  return {
    projectId: executor.project,
    region: executor.region,
    requestId: spec.requestId,
    job: {
      reference: { projectId: executor.project, jobId: spec.ref.id },
      placement: { clusterName: executor.cluster },
      ...(program.kind === "pyspark"
        ? { pysparkJob: { ...buildPythonProgram(program), properties } }
        : program.kind === "sql"
          ? {
              sparkSqlJob: omitEmptyFields({
                ...buildSqlProgram(program),
                scriptVariables: parseSqlVariables(program),
                properties,
              }),
            }
          : { sparkJob: { ...buildJvmProgram(program), properties } }),
      labels: sanitizeLabels(systemLabels, spec.labels),
    },
  };
}

function buildPythonProgram(program: Program): NonNullable<IBatch["pysparkBatch"]> {
  return omitEmptyFields({
    mainPythonFileUri: program.main,
    pythonFileUris: program.py_files,
    ...buildInputFields(program),
  });
}

function buildJvmProgram(program: Program): NonNullable<IBatch["sparkBatch"]> {
  const main = program.kind === "main_class" ? "mainClass" : "mainJarFileUri";
  return omitEmptyFields({ [main]: program.main, ...buildInputFields(program) });
}

function buildSqlProgram({ main, jars }: Program): { queryFileUri: string; jarFileUris: string[] } {
  return { queryFileUri: main, jarFileUris: jars };
}

function buildInputFields({ args, jars, files, archives }: Program): Record<string, string[]> {
  return { args, jarFileUris: jars, fileUris: files, archiveUris: archives };
}

/** A SQL job's arguments are its variables, each `name=value`. */
function parseSqlVariables({ args }: Program): Record<string, string> {
  return Object.fromEntries(
    args.map((arg) => {
      const [name = "", ...value] = arg.split("=");
      return [name, value.join("=")];
    }),
  );
}

/** Omits null and empty fields, as the REST form does. */
function omitEmptyFields<T extends object>(fields: T): Partial<T> {
  const result: Partial<T> = { ...fields };
  for (const key in result) {
    const value: unknown = result[key];
    const isEmpty = typeof value === "object" && Object.keys(value ?? {}).length === 0;
    if (isEmpty) delete result[key];
  }
  return result;
}
