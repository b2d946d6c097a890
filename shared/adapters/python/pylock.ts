// Converts the packages of a pylock.toml (PEP 751) to the entries of a lock.
import { basename, dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import type { LockRequest } from "../../ports/requirements-resolver.ts";
import { parseRequirement } from "../../schema/python-requirements.ts";
import type { LockedPackage } from "../../schema/requirements-lock.ts";
import { getErrorMessage, PermanentError } from "../../util/errors.ts";
import { sha256 } from "../../util/hash.ts";
import { removeUrlCredentials } from "../../util/url-credentials.ts";
import { getAuthorization } from "./index-credentials.ts";
import { readDistribution } from "./local-projects.ts";

const Artifact = z.object({
  url: z.string().optional(),
  path: z.string().optional(),
  hashes: z.object({ sha256: z.string().optional() }).optional(),
});
const ResolvedPackage = z.object({
  name: z.string(),
  version: z.string().default(""),
  wheels: z.array(Artifact).default([]),
  sdist: Artifact.optional(),
  archive: Artifact.optional(),
  directory: Artifact.optional(),
  vcs: z
    .object({ url: z.string(), "commit-id": z.string(), subdirectory: z.string().optional() })
    .optional(),
});
export type ResolvedPackage = z.infer<typeof ResolvedPackage>;
export const Pylock = z.object({ packages: z.array(ResolvedPackage).default([]) });

/** The absolute path of a package that is on this machine. `base` is pylock.toml's directory. */
export function findLocalPath(resolved: ResolvedPackage, base: string): string | undefined {
  const { directory, archive, wheels, sdist } = resolved;
  for (const artifact of [directory, archive, ...wheels, sdist]) {
    if (artifact?.path !== undefined) return resolve(base, artifact.path);
    if (artifact?.url?.startsWith("file:")) return fileURLToPath(artifact.url);
  }
  return undefined;
}

async function downloadFile(url: string, authorization: string): Promise<Uint8Array> {
  try {
    const response = await fetch(url, { headers: { authorization } });
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    return await response.bytes();
  } catch (error) {
    const cause = `Could not download ${url}: ${getErrorMessage(error)}`;
    throw new PermanentError(cause, "Check the index's credentials and the network.");
  }
}

interface PinContext {
  readonly request: LockRequest;
  readonly python: string;
  readonly directory: string;
  /** The hashes that the user's requirements give, by package name. */
  readonly userHashes: ReadonlyMap<string | undefined, string[]>;
}

/** Returns the lock's entry for `resolved`, and the distribution to stage with it, if any. */
export async function pinPackage(
  resolved: ResolvedPackage,
  { request: { inputs, image }, python, directory, userHashes }: PinContext,
): Promise<[LockedPackage, Uint8Array?]> {
  const { name, version, vcs, archive, wheels, sdist } = resolved;
  const artifacts = [archive, ...wheels, sdist].filter((artifact) => artifact !== undefined);
  const expectedHashes = userHashes.get(name);
  const pinFile = (fileName: string, bytes: Uint8Array): LockedPackage => {
    const file = { name: fileName, sha256: sha256(bytes) };
    if (expectedHashes?.includes(file.sha256) === false) {
      const cause = `${fileName} has the SHA-256 ${file.sha256}, expected ${expectedHashes.join(" or ")}`;
      throw new PermanentError(cause, "Restore the file, or correct its `--hash`.");
    }
    const fileVersion = version || (fileName.split("-")[1] ?? "");
    return { name, version: fileVersion, hashes: [file.sha256], file };
  };

  const path = findLocalPath(resolved, directory);
  if (path !== undefined) {
    const { name: fileName, bytes, contentSha256 } = await readDistribution(path, python);
    if (image && resolved.directory && !/-any\.whl$|linux.*x86_64\.whl$/.test(fileName)) {
      const cause = `${path} builds ${fileName}, but the image needs a wheel for x86-64 Linux`;
      throw new PermanentError(cause, "Build that wheel, and list it instead of the directory.");
    }
    const local = { path: relative(dirname(inputs.entryUri), path), sha256: contentSha256 };
    return [{ ...pinFile(fileName, bytes), local }, bytes];
  }
  if (vcs && image) {
    throw new PermanentError(
      `${name} is a Git requirement, and the image has no Git`,
      "List the URL of the commit's archive, or the path of a checkout.",
    );
  }
  if (vcs) {
    const fragment = vcs.subdirectory ? `#subdirectory=${vcs.subdirectory}` : "";
    const url = removeUrlCredentials(`git+${vcs.url}@${vcs["commit-id"]}${fragment}`);
    return [{ name, version, url, hashes: [] }];
  }
  const url = removeUrlCredentials(artifacts[0]?.url ?? "");
  const authorization = image && getAuthorization(url);
  if (authorization) {
    // Cloud Build stores its input, so it gets the distribution instead of the credentials.
    const bytes = await downloadFile(url, authorization);
    return [pinFile(decodeURIComponent(basename(new URL(url).pathname)), bytes), bytes];
  }
  const hashes = expectedHashes ?? artifacts.flatMap((artifact) => artifact.hashes?.sha256 ?? []);
  return [{ name, version, hashes, ...(archive && { url }) }];
}

export function listUserHashes(requirements: readonly string[]): PinContext["userHashes"] {
  const entries = requirements.map((line): [string | undefined, string[]] => {
    const hashes = line.match(/(?<=--hash[= ]sha256:)[\da-f]{64}/g) ?? [];
    return [parseRequirement(line)?.name, hashes];
  });
  return new Map(entries.filter(([, hashes]) => hashes.length > 0));
}
