import * as z from "zod";
import { sha256 } from "../util/hash.ts";
import { Sha256 } from "./values.ts";

/** The name of the lock among a run's staged files. */
export const LOCK_FILE_NAME = "requirements.lock";
/** Bounds the distributions that are staged with a lock, which submission holds in memory. */
export const MAX_LOCK_FILES_BYTES = 256 * 2 ** 20;

const LockedPackage = z.object({
  name: z.string(),
  version: z.string(),
  /** The archive or Git commit, for a package that is not from an index. */
  url: z.string().optional(),
  /** The SHA-256 of each distribution that may be installed. */
  hashes: z.array(Sha256),
  /** The distribution that is staged beside the lock. */
  file: z.object({ name: z.string(), sha256: Sha256 }).optional(),
  /** A local file or project, relative to the requirements' directory, and its content's digest. */
  local: z.object({ path: z.string(), sha256: Sha256 }).optional(),
});
export type LockedPackage = z.infer<typeof LockedPackage>;

/** The user's requirements and the worker's, resolved for one Python. It has no credentials. */
export const Lock = z.object({
  version: z.literal(1),
  /** The digest of the requirement inputs that were resolved. */
  inputs_sha256: Sha256,
  /** A minor version, such as `3.14`. */
  python: z.string(),
  /** Node's platform and architecture, such as `linux-x64`. Null if uv did not resolve the lock. */
  platform: z.string().nullable(),
  /** The lines of a requirements file that say where to find the packages. */
  options: z.array(z.string()),
  /** The direct requirements, from which another platform selects its subset of `packages`. */
  requirements: z.array(z.string()),
  packages: z.array(LockedPackage),
});
export type Lock = z.infer<typeof Lock>;

/** What the run document and the root record about a lock. */
export const LockSummary = z.object({
  /** Covers the Python version, and each package's version and source. */
  sha256: Sha256,
  inputs_sha256: Sha256,
  python: z.string(),
  /** Version by normalised name. */
  packages: z.record(z.string(), z.string()),
});
export type LockSummary = z.infer<typeof LockSummary>;

export function summarizeLock({ inputs_sha256, python, packages }: Lock): LockSummary {
  const pins = packages.map(({ name, version, url, local }) => [name, version, url, local?.sha256]);
  return {
    sha256: sha256(JSON.stringify([python, pins])),
    inputs_sha256,
    python,
    packages: Object.fromEntries(packages.map(({ name, version }) => [name, version])),
  };
}

/** Formats `lock` as a requirements file, for a directory that also contains its staged files. */
export function formatLock({ options, packages }: Lock): string {
  // pip requires a hash for every requirement or for none.
  const hasAllHashes = packages.every(({ hashes }) => hashes.length > 0);
  const lines = packages.map(({ name, version, url, file, hashes }) => {
    const pin = file ? `./${file.name}` : url ? `${name} @ ${url}` : `${name}==${version}`;
    return [pin, ...(hasAllHashes ? hashes : []).map((hash) => `--hash=sha256:${hash}`)].join(" ");
  });
  return [...options, ...lines, ""].join("\n");
}

/** A qualified image that has a lock's packages installed. */
export const LockedImage = z.object({
  version: z.literal(1),
  image: z.string(),
  /** The default image that it was built on. */
  base: z.string(),
  lock: Lock,
});
export type LockedImage = z.infer<typeof LockedImage>;

/** `key` is the digest of the requirement inputs, or of a lock and its base image. */
export function getLockedImageUri(imagesUri: string, key: string): string {
  return `${imagesUri}/requirements/${key}.json`;
}

export function getLockedFileUri(imagesUri: string, fileSha256: string): string {
  return `${imagesUri}/requirements/files/${fileSha256}`;
}

/** What validation needs to know about requirement inputs, without the files that they include. */
export const RequirementsSummary = z.object({
  /** Ignores comments, line endings and credentials. */
  sha256: Sha256,
  /** The SHA-256 of the file that the config names. */
  entrySha256: Sha256,
  /** The inputs as one requirements file without credentials. */
  text: z.string(),
  /** Whether the inputs are one requirements file that references no other file. */
  isStandalone: z.boolean(),
  /** The key of the `LockedImage` that the CLI selected. */
  imageKey: Sha256.optional(),
});
export type RequirementsSummary = z.infer<typeof RequirementsSummary>;

/** The CLI uploads a `RequirementsSummary` beside the file that declares the requirements. */
export function getRequirementsSummaryUri(entryUri: string): string {
  return `${entryUri}.rootlast-requirements`;
}
