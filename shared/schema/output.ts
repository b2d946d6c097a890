import * as z from "zod";
import { Code, Revision, RunVersions } from "./spec.ts";
import { LockSummary } from "./requirements-lock.ts";
import { JsonText, RunId, Sha256, Uri } from "./values.ts";

/** `_rootlast/claim.json`: the run that owns the output, and the data needed to adopt its shards. */
export const Claim = z.object({
  version: z.literal(1),
  run_id: RunId,
  run_key: z.string(),
  settings: JsonText,
  staging_uri: Uri,
  codes: z.array(Code).min(1),
  ...RunVersions.shape,
  revision: Revision.optional(),
  /** Set by `--fresh` until the swap is complete. The hash is of the root that may be overwritten. */
  replaces: z.object({ root_sha256: Sha256.nullable() }).optional(),
});
export type Claim = z.infer<typeof Claim>;

/** `_rootlast/obsolete/<sha256>.json`: the files to delete once the replacement is published. */
export const ObsoletePaths = z.object({ version: z.literal(1), paths: z.array(z.string()) });
export type ObsoletePaths = z.infer<typeof ObsoletePaths>;

const CodeProvenance = z.object({
  code_sha256: Sha256,
  image: z.string().nullable(),
  worker_version: z.string().nullable(),
  lock: LockSummary.optional(),
});

/** `metadata.rootlast` in a root. It contains no floats, which Python would serialize differently. */
export const Provenance = z.looseObject({
  ...CodeProvenance.shape,
  version: z.literal(1),
  run_id: RunId,
  run_key: z.string(),
  settings_sha256: Sha256,
  /** A hash of the committed attempts. It identifies the snapshot and the checksum pages. */
  winners: z.string().regex(/^[0-9a-f]+$/),
  /** Present when several code versions generated shards; the keys above describe the newest. */
  codes: z.array(CodeProvenance.extend({ work_ids: z.string() })).optional(),
  /** The unstaged files that the code read, by their paths relative to the config. */
  data_files: z.record(z.string(), Sha256).optional(),
  /** False if generating a sample again gave other values. */
  repeatable: z.boolean().optional(),
});
export type Provenance = z.infer<typeof Provenance>;

/** `_rootlast/checksums/<winners>-<page>.json`: CRC32C by path, since manifests have no checksums. */
export const Checksums = z.object({ version: z.literal(1), crc32c: z.record(z.string(), z.int()) });
export type Checksums = z.infer<typeof Checksums>;
