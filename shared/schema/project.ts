import * as z from "zod";
import { Sha256, Uri } from "./values.ts";

/** Submission holds these files in memory, and the run document lists them. */
export const MAX_PROJECT_FILES = 1000;
export const MAX_PROJECT_BYTES = 100 * 1024 * 1024;
export const MAX_INCLUDE_PATTERNS = 200;

/** Where the staged files of a run came from. It is not part of the code's hash. */
export const Project = z.object({
  /** The config's directory, if the workers can read it. */
  directory: Uri.nullable(),
  /** The base name of the config's directory, which may be a Python package. */
  directory_name: z.string(),
  /** The directories from which local modules are imported, relative to the config. */
  import_paths: z.array(z.string()),
  /** Directories whose files are never inputs. */
  ignored_paths: z.array(z.string()),
});
export type Project = z.infer<typeof Project>;

/** Paths are relative to the config, or to the script for the worker's `modules` command. */
export const LocalModules = z.object({
  modules: z.array(z.string()),
  import_paths: z.array(z.string()),
});
export type LocalModules = z.infer<typeof LocalModules>;

export const ProjectInspection = LocalModules.extend({
  /** The other files that the code was seen to read. A listed directory ends with `/`. */
  data_files: z.array(z.string()),
});
export type ProjectInspection = z.infer<typeof ProjectInspection>;

/** What the client found for one run of a config, since the functions cannot run Python. */
const UploadedProject = Project.pick({ directory_name: true, import_paths: true }).extend({
  files: z.array(z.object({ name: z.string(), sha256: Sha256 })).max(MAX_PROJECT_FILES),
});

/** Uploaded with a config. `runs` has the config's own run and its follow-ups, by their plugins. */
export const ProjectManifest = z.object({
  version: z.literal(1),
  runs: z.record(z.string(), UploadedProject),
});
export type ProjectManifest = z.infer<typeof ProjectManifest>;

/** A worker's record in `<scratch_uri>/observations/<code hash>/`. The first writer wins. */
export const Observation = z.union([
  z.object({ version: z.literal(1), path: z.string(), sha256: Sha256 }),
  z.object({ version: z.literal(1), repeatable: z.boolean() }),
]);
