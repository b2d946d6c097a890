import { type WorkerDescription } from "../../../shared/schema/worker.ts";
import type { MemoryDeployment } from "../../simulation/memory-ports.ts";
import { ANNOTATE, buildDataprocConfig, GENERATE, JOB } from "../fixtures.ts";

export interface RejectionCase {
  config: string | object | Uint8Array;
  /** Matches the one problem, as `path: cause Fix: fix`. */
  expected: RegExp;
  /** Files in the config's directory. */
  files?: Record<string, string | Uint8Array>;
  image?: Partial<WorkerDescription>;
  policy?: object;
  /** Sent in a message, not uploaded to the bucket. */
  inline?: true;
  arrange?(memory: MemoryDeployment): void;
}

export const createCase = (
  config: RejectionCase["config"],
  expected: RegExp,
  rest: Partial<RejectionCase> = {},
): RejectionCase => ({
  config,
  expected,
  ...rest,
});
export const buildOutputConfig = (path: string) => ({ ...GENERATE, storage: { path } });
export const buildJobConfig = (keys: object) => ({ ...JOB, job: { ...JOB.job, ...keys } });
export const buildAnnotationConfig = (keys: object) => ({
  annotation: { ...ANNOTATE.annotation, ...keys },
});
export const buildPackagesConfig = (...extra_packages: string[]) =>
  buildDataprocConfig({ extra_packages });
export const buildPropertiesConfig = (keys: object) => buildDataprocConfig({ properties: keys });
export const buildProjectionConfig = (keys: object, base: object = GENERATE, name?: string) =>
  buildDataprocConfig(
    { observation_contract_version: 1, ...keys },
    { ...base, projections: ["iq"] },
    name,
  );
