// Runs callers under the IAM grants of a Terraform plan. A gateway's port identifies its caller.
import { createRequire } from "node:module";
import type { ServiceDefinition } from "@grpc/grpc-js";
import { fromJSON } from "@grpc/proto-loader";
import type { RunningServer } from "../grpc.ts";
import { type HttpCall, startGrpcGateway, startHttpGateway } from "./gateways.ts";
import { getObjectResource, mapGrpcCall, mapSecretCall, mapStorageCall } from "./permissions.ts";
import { type Access, compilePolicy, type PlannedResource } from "./policy.ts";

const require = createRequire(import.meta.url);

function loadServices(packageName: string, ...serviceNames: string[]): ServiceDefinition[] {
  const definitions = fromJSON(require(`@google-cloud/${packageName}/build/protos/protos.json`));
  return serviceNames.map((name) => definitions[name] as ServiceDefinition);
}

const GRPC_SERVICES = {
  FIRESTORE_EMULATOR_HOST: loadServices("firestore-api", "google.firestore.v1.Firestore"),
  PUBSUB_EMULATOR_HOST: loadServices(
    "pubsub",
    "google.pubsub.v1.Publisher",
    "google.pubsub.v1.Subscriber",
  ),
  DATAPROC_EMULATOR_HOST: loadServices(
    "dataproc",
    "google.cloud.dataproc.v1.BatchController",
    "google.cloud.dataproc.v1.JobController",
    "google.longrunning.Operations",
  ),
};
type GrpcVariable = keyof typeof GRPC_SERVICES;

export function createIamEnforcer(resources: readonly PlannedResource[]) {
  const gateways: RunningServer[] = [];
  const revokedPermissions = new Set<string>();
  const violations: string[] = [];

  async function registerGateway(pendingGateway: Promise<RunningServer>): Promise<string> {
    const gateway = await pendingGateway;
    gateways.push(gateway);
    return gateway.host;
  }

  /** Each `start` method returns the environment variables that send `principal` through its gateways. */
  function addPrincipal(principal: string, member: string) {
    const isGranted = compilePolicy(resources, member);
    const isAllowed = (access: Access) =>
      !revokedPermissions.has(`${principal} ${access[0]}`) && isGranted(access);
    const formatDenial = ([permission, resource]: Access) =>
      `Permission '${permission}' denied on resource '${resource}'`;

    function authorize(callName: string, accesses: Access[] | undefined): string | undefined {
      if (accesses === undefined) {
        violations.push(`${principal} called ${callName}, which permissions.ts does not map`);
        return violations.at(-1);
      }
      const denied = accesses.find((access) => !isAllowed(access));
      if (denied) violations.push(`${principal} does not have ${denied[0]} on ${denied[1]}`);
      return denied && formatDenial(denied);
    }

    async function authorizeStorageCall(call: HttpCall): Promise<string | undefined> {
      const callName = `${call.method} ${call.url.pathname}`;
      const { accesses, destination } = mapStorageCall(call) ?? {};
      const denial = authorize(callName, accesses);
      if (denial !== undefined || destination === undefined) return denial;
      const { bucket, name } = destination;
      const overwrite: Access = ["storage.objects.delete", getObjectResource(bucket, name)];
      if (isAllowed(overwrite)) return undefined;
      const objectUrl = `${call.url.origin}/storage/v1/b/${bucket}/o/${encodeURIComponent(name)}`;
      const response = await fetch(objectUrl);
      await response.arrayBuffer();
      if (!response.ok) return undefined;
      // Cloud Storage may check this permission before a create-only precondition. Callers must
      // handle that 403 as a 412, so it is not a violation.
      const isCreateOnly = call.url.searchParams.get("ifGenerationMatch") === "0";
      return isCreateOnly ? formatDenial(overwrite) : authorize(callName, [overwrite]);
    }

    return {
      async startHttpGateways(storageUrl: string, secretManagerHost: string) {
        const storageHost = await registerGateway(
          startHttpGateway(storageUrl, authorizeStorageCall),
        );
        const authorizeSecretCall = async (call: HttpCall) =>
          authorize(`${call.method} ${call.url.pathname}`, mapSecretCall(call));
        return {
          STORAGE_EMULATOR_HOST: `http://${storageHost}`,
          CLOUD_STORAGE_EMULATOR_ENDPOINT: `http://${storageHost}`,
          SECRET_MANAGER_EMULATOR_HOST: await registerGateway(
            startHttpGateway(`http://${secretManagerHost}`, authorizeSecretCall),
          ),
        };
      },

      async startGrpcGateways(upstreamHosts: Readonly<Record<GrpcVariable, string>>) {
        const env = {} as Record<GrpcVariable, string>;
        for (const variable of Object.keys(GRPC_SERVICES) as GrpcVariable[]) {
          env[variable] = await registerGateway(
            startGrpcGateway(upstreamHosts[variable], GRPC_SERVICES[variable], (name, request) =>
              authorize(name, mapGrpcCall(name, request)),
            ),
          );
        }
        return env;
      },
    };
  }

  return {
    addPrincipal,
    /** Each denied or unmapped call. A test that expects some must remove them. */
    violations,
    /** Denies `permission` to `principal` until the returned function is called. */
    revokePermission(principal: string, permission: string): () => void {
      revokedPermissions.add(`${principal} ${permission}`);
      return () => void revokedPermissions.delete(`${principal} ${permission}`);
    },
    close: () => Promise.all(gateways.map((gateway) => gateway.close())),
  };
}
