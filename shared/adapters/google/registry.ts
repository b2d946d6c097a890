import * as z from "zod";
import { PermanentError } from "../../util/errors.ts";
import { callRestApi } from "./rest.ts";

const API = { service: "artifactregistry", role: "roles/artifactregistry.reader" };

const REFERENCE =
  /^(?<location>[a-z0-9-]+)-docker\.pkg\.dev\/(?<project>[a-z0-9-]+)\/(?<repository>[a-z0-9._-]+)(?:\/(?<name>[a-z0-9][a-z0-9._/-]*)(?::(?<tag>\w[\w.-]{0,127})|@(?<digest>sha256:[0-9a-f]{64})))?$/;

/** Parses a repository or image reference into the parts of its API resource name. */
function parseReference(reference: string) {
  const { location, project, repository, name, tag, digest } =
    REFERENCE.exec(reference)?.groups ?? {};
  if (location === undefined) return undefined;
  const parent = `v1/projects/${project}/locations/${location}/repositories/${repository}`;
  return { parent, name: encodeURIComponent(name ?? ""), tag, digest };
}

/** Whether `reference` names an Artifact Registry image by tag or digest. */
export function isImage(reference: string): boolean {
  return Boolean(parseReference(reference)?.name);
}

/** Resolves `reference` to its digest form. Undefined if the registry has no such image. */
export async function findImage(reference: string): Promise<string | undefined> {
  const { parent, name, tag, digest } = parseReference(reference) ?? {};
  if (digest !== undefined) {
    const path = `${parent}/dockerImages/${name}@${digest}`;
    return (await callRestApi({ ...API, path }, z.object({}))) && reference;
  }
  if (tag === undefined) throw createNotInRegistryError(reference);
  const path = `${parent}/packages/${name}/tags/${tag}`;
  const response = await callRestApi({ ...API, path }, z.object({ version: z.string() }));
  return response && `${reference.slice(0, -tag.length - 1)}@${response.version.split("/").at(-1)}`;
}

const ImagePage = z.object({
  dockerImages: z
    .array(
      z.object({ uri: z.string(), tags: z.array(z.string()).default([]), uploadTime: z.string() }),
    )
    .default([]),
  nextPageToken: z.string().default(""),
});

export async function listImages(
  repository: string,
): Promise<z.infer<typeof ImagePage>["dockerImages"]> {
  const parent = parseReference(repository)?.parent;
  if (parent === undefined) throw createNotInRegistryError(repository);
  const images = [];
  let pageToken = "";
  do {
    const query = new URLSearchParams({ pageSize: "1000", pageToken }).toString();
    const page = await callRestApi({ ...API, path: `${parent}/dockerImages?${query}` }, ImagePage);
    if (page === undefined) throw createNotInRegistryError(repository);
    images.push(...page.dockerImages);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return images;
}

function createNotInRegistryError(reference: string): PermanentError {
  return new PermanentError(
    `${reference} is not in Artifact Registry`,
    "Check its name, which has the form REGION-docker.pkg.dev/PROJECT/REPOSITORY.",
  );
}
