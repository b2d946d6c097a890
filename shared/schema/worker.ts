import * as z from "zod";
import { ProjectInspection } from "./project.ts";
import { PluginSpec } from "./spec.ts";
import { Count, Sha256 } from "./values.ts";

export const PluginKind = z.enum(["generators", "transforms", "projections", "annotators"]);
export type PluginKind = z.infer<typeof PluginKind>;

export const PluginUse = PluginSpec.extend({ kind: PluginKind });
export type PluginUse = z.infer<typeof PluginUse>;

/** A worker's versions, packages and plugins. */
export const WorkerDescription = z.object({
  version: z.literal(1),
  worker_version: z.string(),
  /** A hash of the worker's own source. */
  worker_build: z.string(),
  contract_versions: z.array(z.int()),
  observation_contract_versions: z.array(z.int()),
  python_version: z.string(),
  /** Installed distributions, by normalized name. */
  packages: z.record(z.string(), z.string()),
  plugins: z.array(
    z.object({
      kind: PluginKind,
      name: z.string(),
      /** JSON Schema of its settings; null when they have no type, or it was not loaded. */
      schema: z.record(z.string(), z.unknown()).nullable(),
      /** Null for a `module` file, whose hash is in the plan, or if it was not loaded. */
      source_sha256: Sha256.nullable(),
    }),
  ),
});
export type WorkerDescription = z.infer<typeof WorkerDescription>;

/** The response to `inspect`, which loads the requested plugins and validates their settings. */
export const Inspection = z.object({
  description: WorkerDescription,
  problems: z.array(
    z.object({
      /** The index in the request's `plugins`. */
      plugin: Count,
      /** The key within its settings; null when the plugin failed to load. */
      path: z.array(z.union([z.string(), z.int()])).nullable(),
      code: z.enum(["import_failed", "load_failed", "invalid_setting"]),
      cause: z.string(),
      fix: z.string(),
    }),
  ),
  /** The installed files that the response depends on. It is valid until one of them changes. */
  source_files: z.array(z.string()),
  /** Null unless the request names a directory, and a plugin is not built in. */
  project: ProjectInspection.nullish(),
});
export type Inspection = z.infer<typeof Inspection>;

/** Stored at `<images_uri>/<digest's hex>.json`, and copied to `default.json` for the default image. */
export const QualifiedImage = z.object({
  version: z.literal(1),
  /** With its digest. */
  image: z.string(),
  qualified_at: z.string(),
  description: WorkerDescription,
});
export type QualifiedImage = z.infer<typeof QualifiedImage>;

/** The URI of the record of `image`, which includes a digest, or of the default image's record. */
export function getQualifiedImageUri(imagesUri: string, image?: string): string {
  return `${imagesUri}/${image?.split("@sha256:")[1] ?? "default"}.json`;
}
