import * as z from "zod";
import { Count, Sha256 } from "./values.ts";

/** The lists of files in a `Program`. */
export const FILE_LIST_KEYS = ["jars", "files", "py_files", "archives"] as const;

/** Counted after globs are expanded. The run document stores an entry for each. */
export const MAX_PROGRAM_FILES = 1000;
/** The client holds a file from its own disk in memory while it stages it. */
export const MAX_LOCAL_PROGRAM_FILE_BYTES = 1024 ** 3;

/** A pinned file of a job. */
export const ProgramFile = z.object({
  key: z.enum(["main", ...FILE_LIST_KEYS]),
  /** The config's path, URI or glob that it replaces. Null for a file that is appended to `key`. */
  entry: z.string().nullable(),
  name: z.string(),
  /** The name in the working directory of an archive that has no `entry`. */
  alias: z.string().optional(),
  size: Count,
  crc32c: Count,
  /** Of a local file, or of an object that is small enough to download. */
  sha256: Sha256.optional(),
  /** Of any other object. */
  generation: z.string().optional(),
});
export type ProgramFile = z.infer<typeof ProgramFile>;

/** Lists the files from the client's disk that were uploaded with a job's config. */
export const ProgramManifest = z.object({
  version: z.literal(1),
  files: z.array(ProgramFile.extend({ name: z.string().regex(/^[^/]+$/) })).max(MAX_PROGRAM_FILES),
});

/** In `uri#name`, Spark uses the fragment as the file's local name. */
export function splitFragment(entry: string): [location: string, fragment: string] {
  const index = entry.includes("#") ? entry.indexOf("#") : entry.length;
  return [entry.slice(0, index), entry.slice(index)];
}
