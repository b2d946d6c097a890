import { getOutputIdentity, listIndexRanges } from "../../config/output.ts";
import type { Task } from "../../extension/task.ts";
import type { JobSpec } from "../../schema/spec.ts";
import { createJobSchema, parseJobConfig } from "./config.ts";

/** Runs the user's Spark program, which may accept work IDs and write receipts. */
export const sparkJobTask: Task<JobSpec> = {
  program: "spark",
  idempotent: false,
  acceptsUnknownKeys: false,
  outputKey: "storage.path",
  getConfigSchema: createJobSchema,
  matchesConfig: (tree) => "job" in tree,
  parseConfig: parseJobConfig,

  getIdentity: ({ seed, program: { kind, main, ...lists } }, output) => ({
    job: { [kind]: main, ...lists },
    ...getOutputIdentity(output, seed),
  }),
  listShards: listIndexRanges,
  getProgram: ({ program }) => program,
  describeRun: ({ seed, program }) => ({ seed, program: program.main }),
};
