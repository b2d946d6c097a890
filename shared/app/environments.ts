import { join } from "node:path";
import type { Environment } from "../extension/context.ts";
import type { Deployment } from "../schema/deployment.ts";
import { LIST_PRICES } from "../schema/prices.ts";

/** Everything runs on this machine. */
export function createLocalEnvironment(stateDirectory: string): Environment {
  return {
    deployment: undefined,
    stateDirectory,
    bucketDirectory: join(stateDirectory, "buckets"),
    runsBatchesLocally: true,
    reconcilesInProcess: true,
    deliversReceiptEvents: true,
    maxLiveBatches: Infinity,
    prices: LIST_PRICES,
  };
}

/** The services run on this machine, and call Google Cloud with the user's credentials. */
export function createDirectEnvironment(stateDirectory: string): Environment {
  return {
    deployment: undefined,
    stateDirectory,
    bucketDirectory: undefined,
    runsBatchesLocally: false,
    reconcilesInProcess: true,
    deliversReceiptEvents: false,
    maxLiveBatches: Infinity,
    prices: LIST_PRICES,
  };
}

export function createDeploymentEnvironment(deployment: Deployment): Environment {
  return {
    deployment,
    stateDirectory: undefined,
    bucketDirectory: undefined,
    runsBatchesLocally: false,
    reconcilesInProcess: false,
    deliversReceiptEvents: true,
    maxLiveBatches: deployment.max_live_batches,
    prices: deployment.prices,
  };
}
