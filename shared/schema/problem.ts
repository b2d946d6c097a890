import * as z from "zod";

/** One reason to reject an input. It never quotes a credential. */
export const Problem = z.object({
  /** The invalid key, such as `run.shard_size`; empty for the input as a whole. */
  path: z.string(),
  cause: z.string(),
  fix: z.string(),
  file: z.string().optional(),
  line: z.int().optional(),
  /** The cause is a missing file, which may still be uploading. */
  missing_file: z.boolean().optional(),
  /** `unreadable`: the cause is that storage could not be read, so the config may be valid. */
  code: z.literal("unreadable").optional(),
});
export type Problem = z.infer<typeof Problem>;

export interface Rejection {
  readonly problems: readonly Problem[];
}

export function createRejection(path: string, cause: string, fix: string): Rejection {
  return { problems: [{ path, cause, fix }] };
}

export function hasOnlyMissingFiles({ problems }: Rejection): boolean {
  return problems.length > 0 && problems.every(({ missing_file }) => missing_file);
}

export function formatProblem({ file, line, path, cause, fix }: Problem): string {
  const location = file === undefined || line === undefined ? file : `${file}:${line}`;
  return `${[location, path, cause].filter(Boolean).join(": ")}\n  Fix: ${fix}`;
}
